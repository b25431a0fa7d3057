#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

// It bounds the bases of one function, and the memory that making it takes.
constexpr std::size_t most_region_steps = 512;

// Up to this many elements, scalar code always wins. With more it must be short, and all of it
// together must stay in cache.
constexpr std::int64_t always_scalar = 16;
constexpr std::int64_t most_work_in_kernel = 2048;
constexpr std::int64_t most_work_in_script = 16384;

bool may_be_scalar(const ScalarCompiler& compiler, const Script& script, const Step& step) {
  if (!step.is_kernel() || step.device != cpu() ||
      numel_of(step.space) > ScalarCompiler::most_elements)
    return false;
  // Logic on flags gives the same in any type.
  const auto is_plain = [&](const Window& window) {
    if (window.is_number()) return is_floating_point(step.dtype) || window.number.dtype == boolean;
    const Buffer& buffer = script.buffers[window.buffer];
    const bool is_real = is_floating_point(buffer.dtype) && is_floating_point(step.dtype);
    return (is_real || unpacked(buffer.dtype) == boolean) && buffer.bytes() <= INT32_MAX;
  };
  return std::ranges::all_of(step.reads, is_plain) && std::ranges::all_of(step.writes, is_plain) &&
         compiler.work_for_each(*step.program).has_value();
}

// Vector code must first spread a broadcast operand over a block. In f32 it is twice as wide, and
// soon wins.
std::int64_t most_work_for(const Step& step) {
  if (step.dtype == f32) return 0;
  const bool broadcasts = std::ranges::any_of(step.reads, [&](const Window& read) {
    return numel_of(read.shape) > 1 && read.shape != step.space;
  });
  return most_work_in_kernel * (broadcasts ? 2 : 1);
}

std::vector<bool> scalar_steps(const ScalarCompiler& compiler, const Script& script) {
  std::vector<bool> is_tiny;
  std::vector<bool> is_small;
  std::int64_t total = 0;
  for (const Step& step : script.steps) {
    const bool may = may_be_scalar(compiler, script, step);
    const std::int64_t count = numel_of(step.space);
    const std::int64_t work = may && count > always_scalar
                                  ? count * compiler.work_for_each(*step.program).value_or(0)
                                  : 0;
    is_tiny.push_back(may && work == 0);
    is_small.push_back(may && work <= most_work_for(step));
    total += is_small.back() ? work : 0;
  }
  return total <= most_work_in_script ? is_small : is_tiny;
}

class RegionBuilder {
 public:
  RegionBuilder(const Script& script, ScalarCompiler& compiler)
      : script_(script), compiler_(compiler), uses_(uses_of(script)) {}

  ScalarRegion make(std::size_t begin, std::size_t end) {
    ScalarRegion made{begin, end, {}};
    for (std::size_t i = begin; i < end; ++i) {
      const Step& step = script_.steps[i];
      const std::vector<SmallArray> reads = arrays_of(step.reads, made);
      compiler_.add(*step.program, step.dtype == f32 ? f32 : f64, step.space, step.fold, reads,
                    arrays_of(step.writes, made));
    }
    compiler_.end_function();
    return made;
  }

 private:
  std::vector<SmallArray> arrays_of(const std::vector<Window>& windows,
                                    ScalarRegion& region) const {
    std::vector<SmallArray> arrays;
    for (const Window& window : windows) {
      SmallArray& array = arrays.emplace_back(SmallArray{.number = window.number.real()});
      if (window.is_number()) continue;
      const Buffer& buffer = script_.buffers[window.buffer];
      array = {.dtype = buffer.dtype,
               .strides = &window.strides,
               .buffer = window.buffer,
               .offset = window.offset,
               .is_used_later = uses_[window.buffer].last_read >= region.end};
      if (buffer.origin == Buffer::Origin::constant) {
        array.constant = Access::view(buffer.constant)->data;
      } else if (buffer.scratch_offset != nowhere) {
        array.base = 1;
        array.base_bytes = static_cast<std::int64_t>(buffer.scratch_offset);
      } else {
        const auto position =
            std::ranges::find(region.buffers, window.buffer) - region.buffers.begin();
        if (position == std::ssize(region.buffers)) region.buffers.push_back(window.buffer);
        array.base = static_cast<std::uint16_t>(2 + position);
      }
    }
    return arrays;
  }

  const Script& script_;
  ScalarCompiler& compiler_;
  std::vector<Uses> uses_;
};

}  // namespace

void add_scalar_regions(Script& script) {
  const auto compiler = cpu_backend().scalar_compiler();
  if (compiler == nullptr) return;
  const std::vector<bool> is_scalar = scalar_steps(*compiler, script);
  RegionBuilder maker(script, *compiler);
  std::vector<ScalarRegion> regions;
  for (std::size_t begin = 0, end = 0; begin < script.steps.size();
       begin = end = std::max(end, begin + 1)) {
    while (end < std::min(script.steps.size(), begin + most_region_steps) && is_scalar[end]) {
      if (!script.steps[end++].frees.empty()) break;
    }
    if (end > begin) regions.push_back(maker.make(begin, end));
  }
  if (regions.empty()) return;
  script.scalar_code = compiler->finish();
  // What one function hands from step to step never reaches the scratch block.
  if (regions[0].end - regions[0].begin == script.steps.size()) script.scratch_bytes = 0;
  script.regions = std::move(regions);
}

}  // namespace leangrad::detail
