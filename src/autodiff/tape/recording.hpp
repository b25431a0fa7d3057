// The entries of one tape, in order, and how they come and go.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "autodiff/report/call_stacks.hpp"
#include "autodiff/report/timeline.hpp"
#include "autodiff/tape/entry.hpp"
#include "autodiff/tape/ledger.hpp"
#include "autodiff/tape/saved_formula.hpp"
#include "autodiff/tape/tape_ref.hpp"
#include "core/memory/pool.hpp"

namespace leangrad::detail {

class Recording {
 public:
  Recording(std::shared_ptr<Timeline> timeline, std::unique_ptr<CallStacks> call_stacks)
      : slot_(&TapeSlot::occupy(*this)),
        id_(slot_->tape_id),
        timeline_(std::move(timeline)),
        call_stacks_(std::move(call_stacks)) {}
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  std::uint64_t id() const { return id_; }
  Entry* newest() const { return newest_; }
  bool is_open() const { return slot_ != nullptr; }
  bool has_formulas() const { return ledger_.has_formulas(); }
  const Timeline* timeline() const { return timeline_.get(); }
  CallStacks* call_stacks() const { return call_stacks_.get(); }

  /// Tells the timeline, if there is one, that an operation or a pullback has run.
  void note_step() noexcept {
    if (timeline_ != nullptr) timeline_->step(*this);
  }

  /// Throws TapeError on any thread but the tape's own.
  void require_own_thread(const char* operation) const;

  /// Stops recording, unless a newer tape is open. Its tensors are constants from now on.
  void close(const char* operation);

  /// A new reference for one of its nodes.
  Shared<TapeRef> ref_to(Node& node, Shared<TapeRef> older) {
    Shared<TapeRef> ref(new (Pool::allocate(sizeof(TapeRef))) TapeRef{
        .slot = slot_, .tape_id = id_, .node = &node, .older = std::move(older)});
    ++node.entry->references;
    return ref;
  }

  /// Drops one reference. An entry that has none goes at once, and so may its ancestors.
  void release(Entry& entry) noexcept;

  /// Frees an entry of a closed tape, whose references no longer count.
  void erase(Entry& entry) noexcept;

 private:
  friend class Recorder;

  void unlink(Entry& entry) noexcept;
  void free(Entry& entry) noexcept;

  TapeSlot* slot_;
  std::uint64_t id_;
  std::uint64_t thread_ = this_thread_number;
  Entry* newest_ = nullptr;
  Entry* dying_ = nullptr;  // A stack, linked through `older`, in place of recursion.
  bool is_releasing_ = false;
  bool has_regions_ = false;  // Of vmap. Without them, no entry needs a depth.
  Ledger ledger_;
  std::shared_ptr<Timeline> timeline_;
  std::unique_ptr<CallStacks> call_stacks_;
};

/// An entry in the making. It gives up what was saved unless it is committed.
class Recorder : public Capture {
 public:
  Recorder(Recording& recording, const char* name, std::span<Node* const> edges)
      : recording_(recording), name_(name), edges_(edges) {}
  ~Recorder() {
    if (holdings_ != nullptr) recording_.ledger_.release(holdings_);
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Saves a tensor that only older tapes track.
  Tensor& hold(Tensor x, Packing packing) {
    return recording_.ledger_.hold(name_, std::move(x), packing, holdings_).tensor;
  }

  /// The same, but as a formula if that is better. It then has its elements only until commit().
  Holding& save(Tensor x, Packing packing) {
    return recording_.ledger_.save(name_, std::move(x), packing, holdings_);
  }
  void drop_formula_elements() noexcept {
    if (recording_.has_formulas()) drop_rebuilt(holdings_);
  }

  std::span<Node* const> edges() const { return edges_; }
  void set_outputs(std::span<Tensor> outputs) { outputs_ = outputs; }

  /// Appends the entry, puts the floating-point outputs on the tape, and returns the closure's
  /// room.
  void* commit(Invoke invoke, std::size_t closure_bytes);

 private:
  friend class leangrad::Capture;

  Tensor seen_from_outside(const Tensor& x) const {
    return Access::share(&view_of(name_, x), older_than(Access::tape_ref(x), recording_.id()));
  }

  Recording& recording_;
  const char* name_;
  std::span<Node* const> edges_;
  std::span<Tensor> outputs_;
  Holding* holdings_ = nullptr;
  std::unique_ptr<KeptObject> kept_objects_;
};

/// `input`, if a rule with `inputs` of them has it.
std::size_t checked_input(const char* operation, std::size_t input, std::size_t inputs);

}  // namespace leangrad::detail
