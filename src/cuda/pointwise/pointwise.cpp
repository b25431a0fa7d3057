// A launch takes one pass for each set of axes that its outputs are folded over, or more if there
// are many such outputs. If several blocks share a total, each stores its part, and one more launch
// folds those.
#include "cuda/pointwise/pointwise.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <mutex>
#include <optional>

#include "cuda/pointwise/printer.hpp"
#include "cuda/pointwise/tiling.hpp"
#include "cuda/runtime/queue.hpp"

namespace leangrad::detail::gpu {

// The kernels of one program.
struct Kernels {
  struct Entry {
    Device device;
    Variant variant;
    CUfunction kernel;
  };

  explicit Kernels(const Graph& graph) {
    for (const Instruction& each : graph.code) {
      if (each.opcode() == Opcode::constant && !is_literal(each))
        constants.push_back(each.constant);
    }
  }

  CUfunction find(const Queue& queue, const Graph& graph, const Variant& variant) const {
    const std::lock_guard lock(mutex);
    for (const Entry& each : entries) {
      if (each.device == queue.gpu.device && each.variant == variant) return each.kernel;
    }
    return entries
        .emplace_back(
            Entry{queue.gpu.device, variant, queue.kernel_for(print_kernel(graph, variant))})
        .kernel;
  }

  std::vector<Scalar> constants;
  mutable std::mutex mutex;
  mutable std::list<Entry> entries;
};

namespace {

// Unrolling keeps more loads in flight. A long program hides their latency anyway.
constexpr int unrolled_elements = 4;
constexpr std::size_t longest_unrolled = 128;
constexpr std::size_t most_unrolled_inputs = 16;

// Each total takes two registers throughout the loop.
constexpr std::size_t most_totals = 32;

// The words before the sizes, as print_kernel() lists them.
constexpr std::size_t leading_words = 7;

const Program& identity_for(std::size_t count) {
  static constinit std::array<std::atomic<const Program*>, most_totals + 1> programs = {};
  return define_once(programs.at(count), "sum", count,
                     [](std::span<const Expr> x) { return std::vector(x.begin(), x.end()); });
}

class Pass {
 public:
  struct Job {
    AxisSet folded = 0;
    std::size_t first_total = 0;  // So many outputs with those axes belong to earlier passes.
    bool is_last = false;  // Only that one stores and checks, as a store may overwrite an input.
    bool may_split = true;
  };

  Pass(const Queue& queue, const Launch& launch, const Job& job)
      : queue_(queue), launch_(launch), tiling_(launch, job.folded, job.may_split) {
    operands_.reserve(launch.inputs.size() + launch.outputs.size());
    for (const Argument& input : launch.inputs) {
      const bool varies = tiling_.varies(operands_.size());
      add(input.view, input.view == nullptr ? Role::number : varies ? Role::varying : Role::fixed);
    }
    std::size_t totals = 0;
    const auto takes_next_total = [&] {
      return ++totals > job.first_total && totals <= job.first_total + most_totals;
    };
    for (const View* output : launch.outputs) {
      const AxisSet own = folded_axes(*output, launch.space);
      if (own == 0 ? !job.is_last : own != job.folded || !takes_next_total()) {
        add(nullptr, Role::skipped);
      } else if (own == 0) {
        for (std::size_t p = 0; p < launch.inputs.size(); ++p) {
          if (views_[p] != nullptr && views_[p]->data == output->data)
            operands_[p].overwritten_by = operands_.size();
        }
        add(output, Role::stored);
      } else {
        add(tiling_.splits > 1 ? &parts_for(*output) : output, Role::folded);
      }
    }
    checks_ = job.is_last && !launch.program->graph().checks.empty();
  }

  void run() const {
    const Graph& graph = launch_.program->graph();
    const auto& kernels = launch_.program->derived<Kernels>({}, [&] { return Kernels(graph); });
    const Variant chosen = variant();
    CUfunction kernel = kernels.find(queue_, graph, chosen);
    for (std::size_t p = graph.inputs; p < operands_.size(); ++p) {
      if (operands_[p].dtype == packed_bits) queue_.clear(*views_[p]);
    }
    launch_with(kernel, arguments(chosen, kernels.constants));
    if (!parts_.empty()) fold_parts();
  }

 private:
  using Role = Variant::Role;

  DType total_dtype() const { return launch_.dtype == i64 ? i64 : f64; }

  void add(const View* view, Role role) {
    views_.push_back(view);
    operands_.push_back({role, view != nullptr ? view->dtype : f64});
  }

  void launch_with(CUfunction kernel, std::vector<Index> words) const {
    std::optional<Queue::Scratch<Index>> rest;
    if (words.size() > most_argument_words) {
      const std::span<const Index> excess = std::span(words).subspan(most_argument_words - 1);
      rest.emplace(queue_, std::ssize(excess));
      for (Index first = 0; first < std::ssize(excess); first += StoreWords::most) {
        const Index count = std::min(std::ssize(excess) - first, StoreWords::most);
        StoreWords some{rest->data() + first, {}};
        std::copy_n(excess.begin() + first, count, some.words.begin());
        queue_.for_each(count, some);
      }
      words[most_argument_words - 1] = static_cast<Index>(address_of(rest->data()));
      words.resize(most_argument_words);
    }
    queue_.launch(kernel, tiling_.blocks(), tiling_.lanes * tiling_.width,
                  std::as_bytes(std::span(words)));
  }

  const View& parts_for(const View& output) {
    totals_.push_back(make_view(output, output.numel, 1));
    return *Access::view(parts_.emplace_back(
        allocate(launch_.operation, {tiling_.splits, output.numel}, total_dtype(), output.device)));
  }

  void fold_parts() const {
    SmallVector<Argument> inputs;
    SmallVector<const View*> outputs;
    for (const Tensor& part : parts_) inputs.push_back(Argument::of(part));
    for (const Tensor& total : totals_) outputs.push_back(Access::view(total));
    const Launch parts{launch_.operation, &identity_for(parts_.size()),
                       total_dtype(),     parts_[0].shape(),
                       parts_[0].numel(), span_of(inputs),
                       span_of(outputs),  launch_.fold};
    Pass(queue_, parts, {.folded = 1, .is_last = true, .may_split = false}).run();
  }

  Variant variant() const {
    bool is_flat = tiling_.swept.size() == 1;
    std::size_t loaded = 0;
    for (std::size_t p = 0; p < operands_.size(); ++p) {
      is_flat = is_flat && (!operands_[p].moves() || tiling_.swept[0].strides[p] == 1);
      loaded += operands_[p].role == Role::varying ? 1 : 0;
    }
    const bool unrolls =
        tiling_.swept_count >= unrolled_elements * tiling_.splits * tiling_.width &&
        launch_.program->graph().code.size() <= longest_unrolled && loaded <= most_unrolled_inputs;
    return {launch_.dtype,
            launch_.fold,
            tiling_.kept.size(),
            tiling_.swept.size(),
            unrolls ? unrolled_elements : 1,
            is_flat,
            tiling_.is_wide,
            checks_,
            operands_};
  }

  // In the order that print_kernel() gives.
  std::vector<Index> arguments(const Variant& variant, std::span<const Scalar> constants) const {
    std::vector<Index> words = {tiling_.kept_count,
                                tiling_.swept_count,
                                tiling_.lanes,
                                tiling_.width,
                                tiling_.step,
                                tiling_.splits,
                                static_cast<Index>(queue_.failure_flag())};
    words.reserve(64);
    const auto add_number = [&](const Scalar& number) {
      if (launch_.dtype == f32)
        return words.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(number.real())));
      if (launch_.dtype != i64) return words.push_back(std::bit_cast<Index>(number.real()));
      words.push_back(number.dtype == f64 ? static_cast<Index>(number.real()) : number.bits);
    };
    for (const Loops* loops : {&tiling_.kept, &tiling_.swept}) {
      for (const Loop& loop : *loops) words.push_back(loop.size);
    }
    for (std::size_t p = 0; p < operands_.size(); ++p) {
      if (operands_[p].role == Role::number) add_number(launch_.inputs[p].number);
      if (!operands_[p].is_array()) continue;
      words.push_back(static_cast<Index>(address_of(views_[p]->data)));
      for (const Loop& loop : tiling_.kept) words.push_back(loop.strides[p]);
      if (!operands_[p].moves() || variant.is_flat) continue;
      for (const Loop& loop : tiling_.swept) words.push_back(loop.strides[p]);
    }
    std::ranges::for_each(constants, add_number);
    return words;
  }

  const Queue& queue_;
  const Launch& launch_;
  Tiling tiling_;
  std::vector<Variant::Operand> operands_;
  SmallVector<const View*, 16> views_;
  SmallVector<Tensor> parts_, totals_;
  bool checks_ = false;
};

}  // namespace

std::size_t pointwise_workspace(const Launch& launch) {
  std::size_t bytes = 0;
  for (const View* output : launch.outputs) {
    const AxisSet folded = folded_axes(*output, launch.space);
    const std::int64_t splits = folded == 0 ? 1 : Tiling(launch, folded, true).splits;
    if (splits > 1) bytes += bytes_for(splits * output->numel, f64);
  }
  // The arguments that may not fit. There are fewer if axes merge, or constants are literals.
  const std::size_t rank = std::max(launch.space.rank(), 1);
  const std::size_t words =
      leading_words + rank + (launch.inputs.size() + launch.outputs.size()) * (1 + rank) +
      std::ranges::count(launch.program->graph().code, Opcode::constant, &Instruction::opcode);
  if (words > most_argument_words) bytes += (words - most_argument_words + 1) * sizeof(Index);
  return bytes;
}

void run_passes(const Queue& queue, const Launch& launch) {
  std::vector<AxisSet> totals;
  std::vector<Pass::Job> jobs;
  for (const View* output : launch.outputs) {
    const AxisSet folded = folded_axes(*output, launch.space);
    if (folded == 0) continue;
    const std::size_t earlier = std::ranges::count(totals, folded);
    if (earlier % most_totals == 0) jobs.push_back({.folded = folded, .first_total = earlier});
    totals.push_back(folded);
  }
  if (jobs.empty()) jobs.emplace_back();
  jobs.back().is_last = true;
  for (const Pass::Job& job : jobs) Pass(queue, launch, job).run();
}

}  // namespace leangrad::detail::gpu
