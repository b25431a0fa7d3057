#include "compiler/passes/optimise.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "compiler/analysis/held_bytes.hpp"
#include "compiler/analysis/liveness.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/sequences.hpp"
#include "compiler/regions/fused_indexing.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t least_tile_bytes = 64;
constexpr int most_stalls = 2;
constexpr std::size_t most_named_holders = 4;

bool tile_and_order(Script& script, const TileSize& size) {
  if (!tile_steps(script, size)) return false;
  remove_dead_code(script);
  order_steps(script);
  return true;
}

// For a script whose roundings have been pinned.
void fuse(Script& script, const TileSize& size, std::size_t budget) {
  for (Step& step : script.steps) {
    if (!is_sequence(step) || step.is_verbatim) continue;
    edit_sequence(step, [&](ScriptLoop& loop) {
      for (Script* body : {&loop.body, &loop.rest}) {
        merge_common_steps(*body);
        fuse(*body, size, budget);
        tile_and_order(*body, size);
      }
    });
  }
  turn_sums_into_stencils(script);
  compute_parts_in_place(script);
  open_kernels(script);
  turn_gathers_into_lookups(
      script, {.least_tiled_bytes = size.least_tiled_bytes(), .constant_bytes = budget / 8});
  remove_dead_code(script);
  hoist_small_steps(script);
  fuse_kernels(script);
  remove_dead_code(script);
  recompute_values(script);
  remove_dead_code(script);
  hoist_within_kernels(script, budget / 8);
  remove_dead_code(script);
  put_short_axes_first(script);
  order_steps(script);
}

Script fused(Script script, const TileSize& size, std::size_t budget) {
  hoist_out_of_sequences(script);
  merge_common_steps(script);
  pin_rounding(script);
  fuse(script, size, budget);
  return script;
}

// Each further tile in flight takes as much as the first.
void cap_tiles_in_flight(const Script& script, const Step& step, std::size_t spare_bytes) {
  if (step.loop == nullptr) return;
  const std::size_t each = std::max<std::size_t>(own_bytes_of(script, step, Workspace::counted), 1);
  ScriptLoop& loop = *step.loop;
  if (spare_bytes / each < static_cast<std::size_t>(loop.most_in_flight))
    loop.most_in_flight = 1 + static_cast<std::int64_t>(spare_bytes / each);
  // Only one level of loops has threads at a time.
  for (const Script* body : {&loop.body, &loop.rest}) {
    for (const Step& inner : body->steps) cap_tiles_in_flight(*body, inner, spare_bytes);
  }
}

// A fused kernel does not know which of its operations made which result.
std::string source_of(const Step& step) {
  if (step.loop != nullptr) return "a loop";
  if (!step.is_fused || step.names.size() == 1) return step.names.front();
  return text_of(step.names.front(), "...", step.names.back());
}

// What is held at the peak, the most first: "196608 in 3 x f64 [64, 128] from matmul, ...".
std::string holders_at_peak(const Script& script, std::size_t constant_bytes) {
  if (script.steps.empty()) return text_of(constant_bytes, " in constants");
  const std::vector<std::size_t> held = held_bytes(script, Workspace::counted);
  const auto peak = static_cast<std::size_t>(std::ranges::max_element(held) - held.begin());
  std::map<std::size_t, std::pair<const Buffer*, const Step*>> in_slot;  // With its last writer.
  for (std::size_t i = 0; i <= peak; ++i) {
    for (const Window& write : script.steps[i].writes) {
      const Buffer& buffer = script.buffers[write.buffer];
      if (buffer.scratch_offset == nowhere) in_slot[buffer.slot] = {&buffer, &script.steps[i]};
    }
    for (const std::size_t buffer : script.steps[i].frees) {
      if (i < peak) in_slot.erase(script.buffers[buffer].slot);
    }
  }
  std::map<std::string, std::pair<std::size_t, std::size_t>> alike;  // Their bytes and count.
  for (const auto& [slot, holder] : in_slot) {
    const auto [buffer, writer] = holder;
    auto& [bytes, count] =
        alike[text_of(unpacked(buffer->dtype), ' ', buffer->shape, " from ", source_of(*writer))];
    bytes += buffer->bytes();
    ++count;
  }
  const Step& step = script.steps[peak];
  std::vector<std::pair<std::size_t, std::string>> holders{
      {constant_bytes, "constants"},
      {script.scratch_bytes, "small arrays"},
      {own_bytes_of(script, step, Workspace::counted),
       step.loop != nullptr ? "a tile" : text_of("the workspace of ", step.names[0])}};
  for (const auto& [what, total] : alike)
    holders.emplace_back(total.first, total.second > 1 ? text_of(total.second, " x ", what) : what);
  std::ranges::sort(holders, std::greater());
  holders.resize(std::min(holders.size(), most_named_holders));

  std::string text;
  for (const auto& [bytes, what] : holders) {
    if (bytes > 0) text += text_of(text.empty() ? "" : ", ", bytes, " in ", what);
  }
  return text;
}

struct Candidate {
  Script script;
  std::size_t constant_bytes = 0;  // Those of the recording, and those that the passes have added.
  std::size_t peak = no_memory_limit;  // With them.
};

// Takes ever smaller tiles, and with each size repeats as much work as the budget needs.
class BudgetSearch {
 public:
  BudgetSearch(const Script& recorded, const TileSize& first, std::size_t constant_bytes)
      : recorded_(recorded), first_(first), constant_bytes_(constant_bytes) {}

  /// The first plan within the budget, or else the least of those that it tried.
  Candidate within(std::size_t budget) {
    Candidate least;
    bool has_tried_untiled = false;
    int stalls = 0;
    TileSize size = first_;
    do {
      Script script = fused(recorded_, size, budget);
      const std::size_t untiled = peak_bytes(footprints_of(script), bytes_of_buffers(script));
      const bool is_tiled = tile_and_order(script, size);
      if (is_tiled || !has_tried_untiled) {
        has_tried_untiled = has_tried_untiled || !is_tiled;
        Candidate next = candidate_from(script, budget);
        stalls = has_stalled(next, least, size) ? stalls + 1 : 0;
        if (next.peak < least.peak) least = std::move(next);
      }
      // Default tiles may be far larger than their nominal size.
      size = {size.is_forced ? size.bytes / 2 : std::bit_floor(std::min(untiled, least.peak) / 2),
              true};
    } while (least.peak > budget && stalls < most_stalls && size.bytes >= least_tile_bytes);
    return least;
  }

  std::size_t kernels_built = 0;

 private:
  // Tiles are already a small share of the peak, and halving them has spared next to nothing.
  static bool has_stalled(const Candidate& next, const Candidate& least, const TileSize& size) {
    return size.is_forced && size.bytes <= (next.peak - next.constant_bytes) / 16 &&
           next.peak >= least.peak - least.peak / 64;
  }

  Candidate candidate_from(const Script& tiled, std::size_t budget) {
    const std::size_t constants =
        constant_bytes_ + constant_bytes_from(tiled, recorded_.buffers.size());
    Script script = finished_within(tiled, budget - std::min(budget, constants));
    const std::size_t peak = constants + most_held_bytes(script, Workspace::counted);
    return {std::move(script), constants, peak};
  }

  // Rematerialising does not see workspace or packing, so it aims lower by what these add.
  Script finished_within(const Script& tiled, std::size_t budget) {
    constexpr int most_tries = 3;
    std::size_t margin = 0;
    for (int tries = 1;; ++tries) {
      Script script = tiled;
      rematerialise(script, budget - std::min(budget, margin));
      const std::size_t foreseen = peak_bytes(footprints_of(script), bytes_of_buffers(script));
      kernels_built += close_kernels(script);
      assign_buffers(script);
      const std::size_t peak = most_held_bytes(script, Workspace::counted);
      if (peak <= budget || foreseen + margin > budget || tries == most_tries) return script;
      margin = tries == 1 ? peak - foreseen : 2 * (peak - foreseen);
    }
  }

  const Script& recorded_;
  TileSize first_;
  std::size_t constant_bytes_;
};

Optimised within_budget(const Script& recorded, const TileSize& size, const PlanLimits& limits) {
  const std::size_t budget = limits.budget_bytes;
  BudgetSearch search(recorded, size, limits.constant_bytes);
  Candidate found = search.within(budget);
  // This search does not depend on the budget, so what it finds can be asked for again.
  if (found.peak > budget) found = search.within(0);
  if (found.peak > budget) {
    fail<OutOfMemory>("compile", "no plan keeps to the budget of ", budget,
                      " bytes; the least found holds ", found.peak,
                      " bytes: ", holders_at_peak(found.script, found.constant_bytes));
  }
  Script indexed = found.script;
  search.kernels_built += fuse_indexing(indexed);
  if (found.constant_bytes + most_held_bytes(indexed, Workspace::counted) <= budget)
    found.script = std::move(indexed);
  const std::vector<std::size_t> held = held_bytes(found.script, Workspace::counted);
  for (std::size_t i = 0; i < held.size(); ++i)
    cap_tiles_in_flight(found.script, found.script.steps[i],
                        budget - found.constant_bytes - held[i]);
  return {std::move(found.script), search.kernels_built};
}

}  // namespace

Optimised optimise(Script script, const PlanLimits& limits) {
  const TileSize size = limits.tile_size();
  Optimised made;
  if (limits.has_budget()) {
    made = within_budget(script, size, limits);
  } else {
    made.script = fused(std::move(script), size, no_memory_limit);
    tile_and_order(made.script, size);
    made.kernels_built = close_kernels(made.script);
    assign_buffers(made.script);
    made.kernels_built += fuse_indexing(made.script);
  }
  return made;
}

}  // namespace leangrad::detail
