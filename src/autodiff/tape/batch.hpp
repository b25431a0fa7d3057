// How vmap meets the tapes.
//
// The function runs once, on stand-ins for one member of the batch, and tapes record it as they do
// any other code. Its steps then run for all members together, and each stand-in that a tape has
// saved is bound to the values of all of them. A sweep that comes to such entries treats their
// pullbacks in the same way: it records them once, and runs that for all members. So no rule knows
// of batches, every order of derivative follows, and the function is never called again.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {

struct BatchRegion;
struct Entry;
struct Holding;
struct Node;

/// The members of one call of vmap. "Stacked" tensors have them along a new first axis.
class MappedBatch : public std::enable_shared_from_this<MappedBatch> {
 public:
  struct Result {
    Tensor member;
    bool is_summed = false;  // Over the members, in place of being stacked.
  };
  using Body = std::function<std::vector<Result>()>;

  explicit MappedBatch(std::int64_t members) : size(members) {}
  virtual ~MappedBatch() = default;
  MappedBatch(const MappedBatch&) = delete;
  MappedBatch& operator=(const MappedBatch&) = delete;

  /// Records `body`, and runs it for all members. It may use the stand-ins of earlier bodies.
  std::vector<Tensor> map(const Body& body);

  /// Within a body, what stands for one member of a stacked tensor.
  Tensor member_of(const Tensor& stacked) const;

  const std::int64_t size;
  const std::uint64_t id = new_script_id();

 private:
  /// map() on untracked tensors.
  virtual std::vector<Tensor> record_and_run(const BatchRegion& region, const Body& body) = 0;
};

/// One call of MappedBatch::map. The entries that a tape gets during it are neighbours, and point
/// to it.
struct BatchRegion {
  mutable std::atomic<std::int64_t> references{1};
  std::shared_ptr<MappedBatch> batch;
  Shared<BatchRegion> outer;
  std::uint32_t depth;  // It is 1 for the outermost.
};

inline void destroy(const BatchRegion* region) noexcept { delete region; }

inline const BatchRegion* current_region() {
  const StepRecorder* recorder = StepRecorder::current();
  return recorder != nullptr ? recorder->region : nullptr;
}

/// The innermost region from `region` outwards that passes the test, or null.
template <class Test>
const BatchRegion* find_region(const BatchRegion* region, Test test) {
  while (region != nullptr && !test(*region)) region = region->outer.get();
  return region;
}

/// How many members' values `view` stands for, at most. It is 1 for an ordinary tensor.
std::int64_t members_behind(const View& view);

/// Counts a call whose pullback must see one real cotangent at a time: that of a user's rule, which
/// may read or keep it, or of a scan, which has a budget.
void note_unbatchable_call() noexcept;

/// Entry::depth for a new entry: that of the innermost open region on whose members it depends.
/// Throws TapeError if one of its inputs has escaped from a region that has ended.
std::uint32_t depth_for(const char* name, std::span<Node* const> edges,
                        std::span<const Tensor> outputs, const Holding* saved);

/// Throws that TapeError for one node, which may be null.
void require_open_regions(const char* name, const Node* node);

/// Whether the node has a cotangent for each member. Outside of a body, that is stacked.
bool varies_in(const MappedBatch& batch, const Node& node);

/// Whether the entry's pullback runs once for each member of a region that it lies in.
bool runs_in(const BatchRegion& region, const Entry& entry);

/// The outermost region that the entry runs in, and whose batch is not being mapped now; or null.
const BatchRegion* region_to_open(const Entry& entry);

}  // namespace leangrad::detail
