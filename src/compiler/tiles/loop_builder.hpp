// Writes one run as a loop: its body for any size of tile, and the steps around it.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "compiler/tiles/tile_runs.hpp"

namespace leangrad::detail {

class LoopBuilder {
 public:
  /// It adds the buffers that it needs to the indexed script, and changes nothing else there.
  LoopBuilder(const IndexedScript& index, const StepGroup& group, const TileRuns& runs,
              const TileRun& run)
      : script_(index.script), group_(group), runs_(runs), run_(run) {}

  /// Its buffers are not yet assigned.
  Script body(std::int64_t tile);

  // These need one call of body().

  /// A tile must be a multiple of this, since bits are stored in bytes and draws made in pairs.
  std::int64_t granule() const { return granule_; }
  /// The loop, after the steps that start its totals and before those that finish them.
  std::vector<Step> steps_around(ScriptLoop loop) &&;

 private:
  void add_step(std::size_t index, bool is_repeat);
  void add_with_contiguous_writes(Step step);
  void add_product_to_totals(const Step& product, const Window& totals, const char* name);
  void add_to_totals(const Window& totals, const Window& part, Fold fold, const char* name);

  Window in_tile(Window window, int axis, bool is_written);
  Window transient(Window window, int axis);
  Window through_port(Window window, ScriptLoop::Port port, bool is_written);
  Window totals_for(const Step& step, const Window& write);
  Window temporary(const Shape& shape, DType dtype, Device device);

  Script& script_;
  const StepGroup& group_;
  const TileRuns& runs_;
  const TileRun& run_;

  Step loop_step_ = {.kind = Step::Kind::loop, .names = {"compile"}};
  std::vector<ScriptLoop::Port> ports_;
  std::map<std::pair<std::size_t, std::int64_t>, std::size_t> port_of_;  // By buffer and stride.
  std::map<std::pair<std::size_t, std::int64_t>, Window> totals_;        // By buffer and offset.
  std::vector<Step> before_, after_;
  std::int64_t granule_ = 1;

  std::int64_t tile_ = 0;
  Script body_;
  std::map<std::size_t, std::size_t> transients_;  // Its buffers, by ours.
};

}  // namespace leangrad::detail
