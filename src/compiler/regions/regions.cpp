#include "compiler/regions/regions.hpp"

#include <algorithm>
#include <map>

#include "core/layout.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {
namespace {

// It bounds the bases of one function, and the memory that making it takes.
constexpr std::size_t most_region_steps = 512;

// In instructions.
constexpr std::int64_t code_of_launch = 400;

// A shorter row does not fill a bundle of vectors twice.
constexpr std::int64_t least_row_length = 64;

// How a script is run.
struct Setting {
  bool has_plain_products;
  const ScriptLoop* loop = nullptr;  // That it is a body of.
  int direction = 0;                 // In which that takes its indices, if it is a sequence.
  bool has_threads = true;           // For its steps, which they are not if they take whole tiles.
};

class RegionFinder {
 public:
  RegionFinder(const Script& script, const Setting& setting, RegionCompiler& compiler)
      : script_(script), setting_(setting), compiler_(compiler) {}

  std::optional<std::int64_t> code_for(const Step& step) const {
    if (!may_be_rewritten(step) || !has_plain_types(step)) return std::nullopt;
    StepRegion unused{};
    return compiler_.code_for(described(step, unused), setting_.has_threads);
  }

  std::vector<StepRegion> run() && {
    const std::vector<bool> suits = suitable_steps();
    const std::vector<Uses> uses = uses_of(script_);
    const std::vector<Step>& steps = script_.steps;
    for (std::size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
      const auto continues = [&] {
        return suits[end] && end - begin < most_region_steps && steps[end - 1].frees.empty() &&
               takes_turns(steps[end]) == takes_turns(steps[begin]);
      };
      for (++end; suits[begin] && end < steps.size() && continues();) ++end;
      suits[begin] ? add_region(begin, end, uses) : try_region_of_rows(begin);
    }
    return std::move(regions_);
  }

 private:
  // Threads wait for each other only at the steps that add to totals.
  bool takes_turns(const Step& step) const {
    return setting_.loop != nullptr && std::ranges::any_of(step.writes, [&](const Window& write) {
             const Buffer& buffer = script_.buffers[write.buffer];
             return buffer.is_argument() && setting_.loop->ports[buffer.slot].accumulates;
           });
  }

  bool counts_flags(const Step& step) const {
    return step.program->graph().code.size() == 1 && step.reads.size() == 1 &&
           !step.reads[0].is_number() &&
           unpacked(script_.buffers[step.reads[0].buffer].dtype) == boolean;
  }

  // Logic on flags gives the same in any type.
  bool has_plain_types(const Step& step) const {
    const bool is_real = !step.is_launch() || is_floating_point(step.dtype) || counts_flags(step);
    for (std::size_t i = 0; i < step.operands(); ++i) {
      const Window& window = step.operand(i);
      if (window.is_number() && (is_real || window.number.dtype == boolean)) continue;
      if (window.is_number()) return false;
      const Buffer& buffer = script_.buffers[window.buffer];
      const bool is_number =
          step.is_launch() || i < step.reads.size() || is_floating_point(buffer.dtype);
      if (buffer.device != cpu() || buffer.bytes() > INT32_MAX / 2 ||
          !(unpacked(buffer.dtype) == boolean ? step.is_launch() : is_real && is_number))
        return false;
    }
    return script_.scratch_bytes <= INT32_MAX / 2;
  }

  // A region takes the terms of a sum in an order of its own.
  static bool may_be_rewritten(const Step& step) {
    if (step.kind == Step::Kind::primitive) return !step.is_exact;
    return step.is_launch() && !step.is_exact && (step.is_kernel() || !depends_on_order(step));
  }

  std::vector<bool> suitable_steps() const {
    std::vector<std::optional<std::int64_t>> code;
    std::int64_t total = 0;
    for (const Step& step : script_.steps) {
      code.push_back(code_for(step));
      total += code.back().value_or(0);
    }
    std::vector<bool> suits;
    for (std::size_t i = 0; i < code.size(); ++i) {
      const bool is_short = code[i] <= code_of_launch || numel_of(script_.steps[i].space) == 1;
      suits.push_back(!script_.steps[i].accesses.empty() ||
                      (code[i].has_value() && (total <= most_code_in_script || is_short)));
    }
    return suits;
  }

  void add_region(std::size_t begin, std::size_t end, const std::vector<Uses>& uses) {
    StepRegion& region = regions_.emplace_back(StepRegion{begin, end, {}});
    region.repeats = setting_.direction != 0 && end - begin == script_.steps.size();
    std::vector<RegionStep> steps;
    for (std::size_t i = begin; i < end; ++i) steps.push_back(described(script_.steps[i], region));
    for (RegionStep& step : steps) {
      for (RegionArray& each : step.writes)
        each.is_used_later =
            !script_.buffers[each.buffer].is_computed() || uses[each.buffer].last_read >= end;
    }
    compiler_.add_function(steps, region.repeats);
  }

  // A launch would copy each operand whose rows have gaps, as those of a padded array do.
  bool is_slow_by_itself(const Step& step) const {
    const auto has_gaps = [&](const Window& each) {
      return each.shape == step.space && each.strides[-1] == 1 &&
             !is_contiguous(each.shape, each.strides);
    };
    const auto is_total = [&](const Window& write) { return step.is_total(write); };
    return step.is_kernel() && step.space.rank() > 1 && step.space[-1] >= least_row_length &&
           numel_of(step.space) >= least_elements_per_task &&
           std::ranges::none_of(step.writes, is_total) &&
           (std::ranges::any_of(step.reads, has_gaps) ||
            std::ranges::any_of(step.writes, has_gaps));
  }

  void try_region_of_rows(std::size_t index) {
    const Step& step = script_.steps[index];
    if (!is_slow_by_itself(step) || !may_be_rewritten(step) || !has_plain_types(step)) return;
    StepRegion region{.begin = index, .end = index + 1, .buffers = {}, .rows = step.space[0]};
    RegionStep row = described(step, region);
    row.space.erase(0);
    std::map<int, std::int64_t> row_bytes{{0, 0}};
    for (auto* arrays : {&row.reads, &row.writes}) {
      for (RegionArray& each : *arrays) {
        if (each.number) continue;
        each.step_bytes = bytes_of_offset(each.strides[0], each.dtype);
        each.shape.erase(0);
        each.strides.erase(0);
        if (row_bytes.try_emplace(each.base, each.step_bytes).first->second != each.step_bytes ||
            each.dtype == packed_bits)
          return;
      }
    }
    if (!compiler_.code_for(row, false)) return;
    for (const auto& [base, bytes] : row_bytes) {
      if (base > 0) region.row_bytes.push_back(bytes);
    }
    compiler_.add_function({&row, 1}, true);
    regions_.push_back(std::move(region));
  }

  RegionStep described(const Step& step, StepRegion& region) const {
    RegionStep made{.dtype = step.dtype == f32 ? f32 : f64, .space = step.space, .fold = step.fold};
    made.has_plain_products = setting_.has_plain_products;
    if (step.is_launch()) {
      made.program = step.program.get();
    } else {
      made.primitive = &step.primitive;
    }
    for (const Window& read : step.reads) made.reads.push_back(array_of(step, read, region));
    for (const Window& write : step.writes) {
      made.writes.push_back(array_of(step, write, region));
      made.overwrites = made.overwrites || std::ranges::any_of(step.reads, [&](const Window& read) {
                          return !read.is_number() && share_elements(read.buffer, write.buffer);
                        });
    }
    return made;
  }

  bool share_elements(std::size_t first, std::size_t second) const {
    const Buffer &a = script_.buffers[first], &b = script_.buffers[second];
    return a.origin == b.origin && a.scratch_offset == b.scratch_offset &&
           (a.scratch_offset != nowhere || a.slot == b.slot);
  }

  RegionArray array_of(const Step& step, const Window& window, StepRegion& region) const {
    if (window.is_number()) return {.number = window.number.real()};
    const Buffer& buffer = script_.buffers[window.buffer];
    RegionArray array{.dtype = buffer.dtype,
                      .shape = window.shape,
                      .strides = window.strides,
                      .buffer = window.buffer,
                      .offset = window.offset};
    if (window.access > 0) array.access = step.accesses[window.access - 1];
    if (buffer.scratch_offset != nowhere) {
      array.base_bytes = static_cast<std::int64_t>(buffer.scratch_offset);
      return array;
    }
    const auto position = std::ranges::find(region.buffers, window.buffer) - region.buffers.begin();
    if (position == std::ssize(region.buffers)) region.buffers.push_back(window.buffer);
    array.base = static_cast<int>(1 + position);
    if (region.repeats && buffer.is_argument()) {
      const std::int64_t stride = setting_.loop->ports[buffer.slot].stride;
      array.step_bytes = setting_.direction * bytes_of_offset(stride, buffer.dtype);
    }
    return array;
  }

  const Script& script_;
  const Setting& setting_;
  RegionCompiler& compiler_;
  std::vector<StepRegion> regions_;
};

void add_regions_in(Script& script, const Setting& setting) {
  const auto compiler = cpu_backend().region_compiler();
  // A loop that is repeated for a budget is met twice.
  if (compiler == nullptr || !script.regions.empty()) return;
  script.regions = RegionFinder(script, setting, *compiler).run();
  if (!script.regions.empty()) script.region_code = compiler->finish();
  for (const Step& step : script.steps) {
    if (step.loop == nullptr || step.is_verbatim) continue;
    ScriptLoop& loop = *step.loop;
    const int forward = loop.is_sequence() ? 1 : 0;
    const bool has_threads = setting.has_threads && loop.most_in_flight == 1;
    add_regions_in(loop.body,
                   {setting.has_plain_products, &loop,
                    loop.order == ScriptLoop::Order::descending ? -1 : forward, has_threads});
    add_regions_in(loop.rest, {setting.has_plain_products, &loop, forward, has_threads});
  }
}

// Its loops become copies too.
void drop_regions(Script& script) {
  script.regions.clear();
  for (Step& step : script.steps) {
    if (step.loop == nullptr) continue;
    step.loop = std::make_shared<ScriptLoop>(*step.loop);
    drop_regions(step.loop->body);
    drop_regions(step.loop->rest);
  }
}

}  // namespace

std::optional<std::int64_t> region_code_for(const Script& script, const Step& step,
                                            bool has_threads) {
  const auto compiler = cpu_backend().region_compiler();
  if (compiler == nullptr) return std::nullopt;
  const Setting setting{.has_plain_products = false, .has_threads = has_threads};
  return RegionFinder(script, setting, *compiler).code_for(step);
}

void add_regions(Script& script, bool has_plain_products) {
  add_regions_in(script, {has_plain_products});
}

bool has_regions(const Script& script) {
  return !script.regions.empty() || std::ranges::any_of(script.steps, [](const Step& step) {
    return step.loop != nullptr && (has_regions(step.loop->body) || has_regions(step.loop->rest));
  });
}

Script with_absorbing_products(Script script) {
  drop_regions(script);
  add_regions(script, false);
  return script;
}

}  // namespace leangrad::detail
