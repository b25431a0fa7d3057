#include "compiler/regions/fused_indexing.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/sequences.hpp"
#include "compiler/regions/indexed_kernel.hpp"
#include "compiler/regions/regions.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

// A region writes out fewer terms one by one, with no table.
constexpr std::int64_t least_fused_terms = 52;

// A row that is a multiple of this many sums is moved in whole vectors.
constexpr std::int64_t row_granule = 4;

// Few places get many terms each, so their table has copies, as long as those stay in cache.
constexpr std::int64_t copies_of_table = 4;
constexpr std::int64_t most_copied_sums = 2048;

// With this many terms for each place, a scatter without a table is left to make its own copies.
constexpr std::int64_t least_crowd = 8;

bool has_lookup(const Step& kernel) {
  return std::ranges::count(kernel.code().code, Opcode::lookup, &Instruction::opcode) > 0;
}

bool may_index(const Step& step) {
  return step.is_kernel() && step.is_fused && !step.is_exact && is_floating_point(step.dtype) &&
         numel_of(step.space) > 1;
}

bool has_indexing(const Script& script) {
  return std::ranges::any_of(script.steps, [](const Step& step) {
    if (step.loop != nullptr)
      return !step.is_verbatim && (has_indexing(step.loop->body) || has_indexing(step.loop->rest));
    return step.is<primitive::ScatterAdd>() || (may_index(step) && has_lookup(step));
  });
}

template <std::size_t Copies>
const Program& sum_of_copies() {
  return static_program("scatter_add", 1 + Copies, [](std::span<const Expr> in) {
    return in[0] + std::accumulate(in.begin() + 2, in.end(), in[1]);
  });
}

class IndexingFuser {
 public:
  IndexingFuser(Script& script, bool has_threads, std::size_t& built)
      : script_(script),
        has_threads_(has_threads),
        built_(built),
        uses_(uses_of(script)),
        readers_(uses_.size()) {}

  void run() && {
    find_scatters();
    for (std::size_t i = 0; i < script_.steps.size() && code_ < most_code_in_script; ++i) {
      const Step& step = script_.steps[i];
      if (may_index(step) && (scatters_.contains(i) || has_lookup(step))) try_to_fuse(i);
    }
    for (const Scatter& each : all_scatters_) {
      if (!replacements_.contains(each.step)) try_to_add_in_place(each);
    }
    std::vector<Step> steps;
    for (std::size_t i = 0; i < script_.steps.size(); ++i) {
      if (const auto found = replacements_.find(i); found != replacements_.end()) {
        std::ranges::move(found->second, std::back_inserter(steps));
      } else {
        steps.push_back(std::move(script_.steps[i]));
      }
    }
    script_.steps = std::move(steps);
  }

 private:
  struct Scatter {
    std::size_t step;
    Window terms;
    std::size_t widening = nowhere;  // The step that copies them to f64, as one in a tile does.
    std::size_t previous = nowhere;  // The last step before it that touched its target.
  };

  std::size_t only_writer_of(const Window& window) const {
    const bool has_one = !window.is_number() && script_.buffers[window.buffer].is_computed() &&
                         uses_[window.buffer].writers == 1;
    return has_one ? uses_[window.buffer].last_write : nowhere;
  }

  bool only_widens(std::size_t index, const Window& terms) const {
    const Step& step = script_.steps[index];
    return step.kind == Step::Kind::pinned_kernel && step.program.get() == &identity_program() &&
           step.writes[0].has_elements_of(terms) && step.reads[0].shape == terms.shape &&
           step.dtype == f32 && only_writer_of(step.reads[0]) < index &&
           script_.buffers[terms.buffer].dtype == f64 && readers_[terms.buffer] == 1;
  }

  void find_scatters() {
    for (const Window& result : script_.results) ++readers_[result.buffer];
    for (const Step& step : script_.steps) {
      for (const Window& read : step.reads) {
        if (!read.is_number()) ++readers_[read.buffer];
      }
    }
    std::vector<std::size_t> last_touch(uses_.size(), nowhere);
    for (std::size_t i = 0; i < script_.steps.size(); ++i) {
      const Step& step = script_.steps[i];
      if (step.is<primitive::ScatterAdd>() && !step.is_exact)
        note({.step = i, .terms = step.reads[0], .previous = last_touch[step.writes[0].buffer]});
      for (std::size_t k = 0; k < step.operands(); ++k) {
        if (!step.operand(k).is_number()) last_touch[step.operand(k).buffer] = i;
      }
    }
  }

  void note(Scatter scatter) {
    std::size_t writer = only_writer_of(scatter.terms);
    if (writer != nowhere && only_widens(writer, scatter.terms)) {
      scatter.terms = script_.steps[scatter.widening = writer].reads[0];
      writer = only_writer_of(scatter.terms);
    }
    const Window& indices = script_.steps[scatter.step].reads[1];
    if (numel_of(indices.shape) < least_fused_terms) return;
    if (writer < scatter.step && uses_[indices.buffer].is_settled_before(writer))
      scatters_[writer].push_back(scatter);
    all_scatters_.push_back(std::move(scatter));
  }

  // A larger table than the terms would take longer to fill and add than they take to store.
  std::optional<SumTable> table_for(const Step& scatter) {
    const int axis = std::get<primitive::ScatterAdd>(scatter.primitive).axis;
    const Window& indices = scatter.reads[1];
    const Shape& shape = scatter.writes[0].shape;
    Shape row = shape;
    row[axis] = 1;
    Strides strides = contiguous_strides(row);
    strides[axis] = numel_of(row);
    if (strides[axis] > 2) strides[axis] = divide_up(strides[axis], row_granule) * row_granule;
    std::int64_t size = shape[axis] * strides[axis];
    for (int other = 0; other < shape.rank(); ++other) {
      if (row[other] == 1 || indices.strides[other] == 0) continue;
      strides = contiguous_strides(shape);  // No row shares an index.
      size = numel_of(shape);
    }
    const std::int64_t terms = numel_of(indices.shape);
    if (size > terms) return std::nullopt;
    const bool has_copies = copies_of_table * size <= std::min(most_copied_sums, terms / 2);
    const std::int64_t copies = has_copies ? copies_of_table : 1;
    const std::size_t buffer = add_buffer(script_, copies * size, f64, cpu()).buffer;
    return SumTable{{buffer, 0, shape, strides}, {0, strides[axis], shape[axis] - 1, copies, size}};
  }

  // Adding -0 changes nothing, not even the sign of a zero.
  Step start_of(const SumTable& table, const char* name) const {
    return copy_step(script_, {name, "(start of totals)"}, {.number = Scalar::of(-0.0)},
                     whole_of(script_, table.first_copy.buffer));
  }

  Step addition_of(const SumTable& table, const Step& scatter) const {
    const Window& target = scatter.writes[0];
    Step step = copy_step(script_, {scatter.names[0], "(add to totals)"}, target, target);
    for (std::int64_t i = 0; i < table.access.copies; ++i)
      step.reads.emplace_back(table.first_copy).offset = i * table.access.copy_stride;
    step.program = {std::shared_ptr<void>(), table.access.copies == 1
                                                 ? &sum_of_copies<1>()
                                                 : &sum_of_copies<copies_of_table>()};
    step.dtype = f64;
    step.is_repeat = scatter.is_repeat;
    return step;
  }

  static bool have_one_target(const Step& a, const Step& b) {
    return a.primitive == b.primitive && a.writes[0].has_elements_of(b.writes[0]);
  }

  void try_to_fuse(std::size_t index) {
    const std::size_t known_buffers = script_.buffers.size();
    IndexedKernel kernel(script_, script_.steps[index]);
    std::map<std::size_t, SumTable> tables;  // By scatter.
    std::map<std::size_t, std::vector<Step>> replaced;
    std::map<std::size_t, std::size_t> fused_readers;
    for (const auto& [at, terms, widening, previous] : scatters_[index]) {
      const Step& scatter = script_.steps[at];
      if (!kernel.can_scatter(terms)) continue;
      const bool shares =
          tables.contains(previous) && have_one_target(scatter, script_.steps[previous]);
      const std::optional<SumTable> table = shares ? tables.at(previous) : table_for(scatter);
      if (!table) continue;
      tables.emplace(at, *table);
      kernel.add_scatter(scatter, terms, *table);
      if (++fused_readers[terms.buffer] == readers_[terms.buffer]) kernel.drop_write(terms.buffer);
      if (widening != nowhere) replaced[widening] = {};
      replaced[at] = {};
      if (shares) continue;
      replaced[index].push_back(start_of(*table, scatter.names[0]));
      replaced[at].push_back(addition_of(*table, scatter));
    }
    if (!kernel.has_accesses()) return;

    const Step& fused = replaced[index].emplace_back(std::move(kernel).closed(built_));
    if (suits_region(fused)) {
      replacements_.merge(replaced);
    } else {
      script_.buffers.resize(known_buffers);
    }
  }

  // A scatter with too many places for a table still moves its rows faster as a kernel of its own.
  void try_to_add_in_place(const Scatter& found) {
    const Step& scatter = script_.steps[found.step];
    const int axis = std::get<primitive::ScatterAdd>(scatter.primitive).axis;
    Window target = scatter.writes[0];
    const Buffer& buffer = script_.buffers[target.buffer];
    if (buffer.dtype != f64 || target.shape[axis] * least_crowd <= found.terms.shape[axis] ||
        code_ >= most_code_in_script)
      return;
    Step kernel{.kind = Step::Kind::kernel,
                .names = scatter.names,
                .reads = {found.terms, scatter.reads[1]},
                .program = {std::shared_ptr<void>(), &identity_program()},
                .dtype = script_.buffers[found.terms.buffer].dtype,
                .space = found.terms.shape,
                .accesses = {{1, target.strides[axis], target.shape[axis] - 1}},
                .is_fused = true,
                .is_repeat = scatter.is_repeat};
    target.shape[axis] = 1;
    target.strides[axis] = 0;
    target.access = 1;
    kernel.writes.push_back(std::move(target));
    if (!suits_region(kernel)) return;
    replacements_[found.step].push_back(std::move(kernel));
    if (found.widening != nowhere) replacements_[found.widening] = {};
  }

  bool suits_region(const Step& kernel) {
    const std::optional<std::int64_t> code = region_code_for(script_, kernel, has_threads_);
    code_ += code.value_or(0);
    return code.has_value();
  }

  Script& script_;
  bool has_threads_;
  std::size_t& built_;
  std::vector<Uses> uses_;
  std::vector<std::size_t> readers_;  // How many each buffer has.
  std::vector<Scatter> all_scatters_;
  std::map<std::size_t, std::vector<Scatter>> scatters_;   // By the kernel that makes their terms.
  std::map<std::size_t, std::vector<Step>> replacements_;  // By step.
  std::int64_t code_ = 0;
};

// It leaves the buffers of the script itself to be assigned.
void fuse_indexing_in(Script& script, bool has_threads, std::size_t& built) {
  for (Step& step : script.steps) {
    if (step.loop == nullptr || step.is_verbatim ||
        !(has_indexing(step.loop->body) || has_indexing(step.loop->rest)))
      continue;
    const auto fuse_in_bodies = [&](ScriptLoop& loop) {
      for (Script* body : {&loop.body, &loop.rest})
        fuse_indexing_in(*body, has_threads && loop.most_in_flight == 1, built);
    };
    if (is_sequence(step)) {
      edit_sequence(step, fuse_in_bodies);
      continue;
    }
    step.loop = std::make_shared<ScriptLoop>(*step.loop);
    fuse_in_bodies(*step.loop);
    assign_buffers(step.loop->body, ScratchUse::all);
    assign_buffers(step.loop->rest, ScratchUse::all);
  }
  forget_assignment(script);
  IndexingFuser(script, has_threads, built).run();
}

}  // namespace

std::size_t fuse_indexing(Script& script) {
  if (!has_indexing(script) || cpu_backend().region_compiler() == nullptr) return 0;
  std::size_t built = 0;
  fuse_indexing_in(script, true, built);
  assign_buffers(script);
  return built;
}

}  // namespace leangrad::detail
