#include "leangrad/transforms/compile.hpp"

#include <algorithm>

#include "compiler/run/plan.hpp"
#include "compiler/run/within_budget.hpp"
#include "core/fail.hpp"
#include "core/small_vector.hpp"
#include "transforms/replay.hpp"

namespace leangrad::detail {
namespace {

// The inputs of a call, and everything about them that C++ code could have read.
struct Arguments final : TreeVisitor {
  explicit Arguments(const CompiledCall& call) {
    key.push_back(reinterpret_cast<std::intptr_t>(call.signature));
    add_type(f64, default_device());
    for (const auto& [tree, generator] : call.arguments)
      generator != nullptr ? add(generator) : tree.accept(*this);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i]->requires_grad()) continue;
      key.push_back(static_cast<std::int64_t>(i));
      ++tracked;
    }
  }

  Inputs inputs() const { return {span_of(tensors), span_of(generators)}; }

  SmallVector<std::int64_t, 128> key;
  std::size_t tracked = 0;    // The key ends with their positions.
  bool has_whole_key = true;  // If not, a plan could be stale.
  SmallVector<const Tensor*, 16> tensors;
  SmallVector<Generator*, 2> generators;

 private:
  void add_type(DType dtype, Device device) {
    key.push_back(static_cast<std::int64_t>(dtype) << 16U | std::bit_cast<std::uint16_t>(device));
  }

  void value(std::int64_t bits, const Path& /*path*/) override { key.push_back(bits); }
  void pointer(std::intptr_t /*address*/, const Path& path) override { opaque(path); }
  void opaque(const Path& /*path*/) override { has_whole_key = false; }

  void leaf(Tensor& x, const Path& path) override {
    if (x.defined() || !path.is_in_struct()) tensors.push_back(&x);  // As a Skeleton takes them.
    if (!x.defined()) return key.push_back(-1);
    const View& view = *Access::view(x);
    if (StepRecorder::current() == nullptr) require_elements("compile", view);
    add_type(view.dtype, view.device);
    key.push_back(view.shape.rank());
    for (const std::int64_t size : view.shape) key.push_back(size);
    for (const std::int64_t stride : view.strides) key.push_back(stride);
  }

  void add(Generator* generator) {
    const auto position = std::ranges::find(generators, generator) - generators.begin();
    if (position == std::ssize(generators)) generators.push_back(generator);
    key.push_back(position);
    add_type(generator->dtype(), generator->device());
  }
};

// The inputs of a call as a rule sees them, with copies of its generators.
struct OwnInputs {
  OwnInputs(const Tensors& given, std::vector<Generator> states) : copies(std::move(states)) {
    for (const Tensor& x : given) tensors.push_back(&x);
    for (Generator& generator : copies) generators.push_back(&generator);
  }
  operator Inputs() const { return {tensors, generators}; }

  std::vector<Generator> copies;
  std::vector<const Tensor*> tensors;
  std::vector<Generator*> generators;
};

// Its backward pass is another compiled function, which computes the forward pass again.
struct PlanCall {
  static constexpr auto name = "compile";
  std::shared_ptr<const Plan> plan;
  std::vector<Generator> generators;

  Tensors forward(const Tensors& inputs) const {
    Tensors results(plan->results());
    plan->run(OwnInputs(inputs, generators), results);
    return results;
  }

  PlanCall kept(const Tensors& /*inputs*/, const Tensors& /*results*/) const { return *this; }
  std::size_t owned_bytes() const { return heap_bytes_of(generators); }

  Tensors backward(const Reverse& reverse, const Tensors& given) const {
    std::vector<char> flags(reverse.needed.begin(), reverse.needed.end());
    flags.insert(flags.end(), reverse.seeded.begin(), reverse.seeded.end());
    std::vector arguments{CallArgument(flags), CallArgument(given)};
    const OwnInputs own(given, generators);
    for (Generator* generator : own.generators) arguments.emplace_back(*generator);

    const auto make_reverse = [&] {
      if (StepRecorder::current() == nullptr)
        plan->require_unchanged(
            {std::span(own.tensors).first(reverse.needed.size()), own.generators});
      return make_replay([reverse, function = plan->function](Frame& frame) {
        return reverse(
            [&](const Tensors& x) {
              return run_on(function, {x, frame.generators});
            },
            frame.tensors);
      });
    };
    Tensors found;
    run_compiled(plan->reverse_plans, {nullptr, arguments, std::cref(make_reverse)},
                 [&](const AnySkeleton& /*none*/, std::span<Tensor> results) {
                   found.assign(results.begin(), results.end());
                 });
    return found;
  }
};

// The function, with the arguments at these positions tracked, so that it finds them as they were.
Replay with_tracked(Replay function, std::span<const std::int64_t> positions) {
  return make_replay([function = std::move(function),
                      positions = std::vector(positions.begin(), positions.end())](Frame& frame) {
    Tape tape;
    for (const std::int64_t i : positions) {
      if (Tensor& x = frame.tensors[i]; !x.requires_grad()) x = tape.watch(x);
    }
    return function.run(frame);
  });
}

std::shared_ptr<const Plan> plan_for(PlanCache& cache, const Arguments& arguments,
                                     const CompiledCall& call) {
  const PlanCache::Key key = span_of(arguments.key);
  if (arguments.tracked == 0)
    return cache.find_or_record(key, arguments.inputs(), call.make_replay);
  const auto make_tracked = [&] {
    // A gradient must be that of the values which untracked calls give.
    if (const auto plain = cache.find(key.first(key.size() - arguments.tracked)))
      plain->require_unchanged(arguments.inputs());
    return with_tracked(call.make_replay(), key.last(arguments.tracked));
  };
  return cache.find_or_record(key, arguments.inputs(), std::cref(make_tracked));
}

Frame frame_of(const Arguments& arguments) {
  Frame frame{{}, copies_of(span_of(arguments.generators))};
  for (const Tensor* x : arguments.tensors) frame.tensors.push_back(*x);
  return frame;
}

// Without a plan. Inside another compiled function, its work is then part of that one's.
void run_inline(const Arguments& arguments, const CompiledCall& call, const ResultSink& sink) {
  Frame frame = frame_of(arguments);
  Tensors results = call.make_replay().run(frame);
  catch_up(span_of(arguments.generators), frame.generators);
  sink(frame.skeleton, results);
}

}  // namespace

std::shared_ptr<PlanCache> make_plan_cache(const CompileOptions& options) try {
  if (options.max_plans < 1)
    fail<DomainError>("compile", "max_plans must be at least 1, got ", options.max_plans);
  return std::make_shared<PlanCache>(options.max_plans,
                                     PlanLimits{options.budget_bytes, options.tile_bytes},
                                     std::make_shared<Counters>());
} catch (const std::bad_alloc&) {
  throw_out_of_memory("compile");
}

void run_compiled(PlanCache& cache, const CompiledCall& call, const ResultSink& sink) try {
  const Arguments arguments(call);
  if (StepRecorder::current() != nullptr) return run_inline(arguments, call, sink);

  const auto plan = arguments.has_whole_key ? plan_for(cache, arguments, call) : nullptr;
  if (plan == nullptr || !plan->is_replayable()) {
    if (!cache.limits.has_budget()) return run_inline(arguments, call, sink);
    throw_cannot_keep_budget(plan == nullptr ? "an argument has a member that cannot be compared"
                                             : refers_to_local);
  }
  if (arguments.tracked > 0) {
    const Frame frame = frame_of(arguments);
    Tensors results = apply_rerun(PlanCall{plan, frame.generators}, frame.tensors);
    sink(plan->skeleton(), results);
  } else {
    SmallVector<Tensor, 16> results(plan->results());
    plan->run(arguments.inputs(), span_of(results));
    sink(plan->skeleton(), span_of(results));
  }
  plan->advance(span_of(arguments.generators));
} catch (const std::bad_alloc&) {
  throw_out_of_memory("compile");
}

PlanReport report_plan(PlanCache& cache, const CompiledCall& call) try {
  const StepRecorder::Scope pause(nullptr);
  const Arguments arguments(call);
  if (!arguments.has_whole_key) return {{}, 0, 0, 0, false};
  return report_of(*plan_for(cache, arguments, call));
} catch (const std::bad_alloc&) {
  throw_out_of_memory("compile");
}

CacheStats stats_of(const PlanCache& cache) {
  const auto& [hits, recordings, evictions, kernels_built] = *cache.counters;
  return {hits, recordings, evictions, kernels_built};
}

}  // namespace leangrad::detail
