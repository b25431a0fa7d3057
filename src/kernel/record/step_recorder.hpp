// The hook that compile() and vmap() record through. All work on elements passes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/memory/storage.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

struct BatchRegion;

std::uint64_t new_script_id() noexcept;

class StepRecorder {
 public:
  static StepRecorder* current() { return this_thread_recorder; }

  /// This thread's recorder of a script, even while it is paused, or else null.
  static StepRecorder* of_script(std::uint64_t script);

  /// Makes a recorder, or none, the current one while it lives.
  class Scope {
   public:
    explicit Scope(StepRecorder* recorder)
        : outer_(std::exchange(this_thread_recorder, recorder)) {}
    ~Scope() { this_thread_recorder = outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    StepRecorder* outer_;
  };

  // Work that depends on no argument is done at once, unless it is deferred.
  virtual void record(const Launch& launch) = 0;
  virtual void record(const Primitive& primitive, Views reads, Views writes) = 0;
  virtual std::vector<Tensor> record(
      const char* name, const std::vector<Tensor>& inputs,
      std::function<std::vector<Tensor>(const std::vector<Tensor>&)> opaque) = 0;

  /// Says that an opaque call will own a copy of this object.
  virtual void keep(std::span<const std::byte> object) = 0;
  /// Says that a fresh buffer will be written in parts, not all of which are constant.
  virtual void expect_parts(const View& whole) = 0;
  /// Keeps later work from sharing results with earlier work, which would undo a checkpoint.
  virtual void fence() = 0;
  /// Whether work that writes these becomes a step even if it depends on no argument.
  virtual bool defers(Views /*writes*/) { return false; }
  /// Gives one of its symbols elements, if it is a deferred constant.
  virtual bool fold(const Storage& /*storage*/) { return false; }

  const std::uint64_t id;
  StepRecorder* const outer = current();
  const BatchRegion* region = nullptr;  // It is null for compile().
  bool has_refused = false;             // Something, which the function may have caught.

 protected:
  explicit StepRecorder(std::uint64_t script) : id(script) {}
  ~StepRecorder() { newest_ = older_; }

 private:
  static inline constinit thread_local StepRecorder* newest_ = nullptr;
  StepRecorder* const older_ = std::exchange(newest_, this);
};

/// Whether a budget leaves no room to fill this buffer now. If so, recorded steps must fill it.
bool is_deferred(const View& fresh);

inline void fence() {
  if (StepRecorder* recorder = StepRecorder::current()) recorder->fence();
}

}  // namespace leangrad::detail
