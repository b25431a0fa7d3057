// The hook that compile() records through. All work on elements passes it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/memory/storage.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

class StepRecorder {
 public:
  static StepRecorder* current() { return current_; }

  /// Makes a recorder, or none, the current one while it lives.
  class Scope {
   public:
    explicit Scope(StepRecorder* recorder)
        : outer_(std::exchange(current_, recorder)),
          outer_script_(
              std::exchange(this_thread_script, recorder != nullptr ? recorder->id_ : 0)) {}
    ~Scope() {
      current_ = outer_;
      this_thread_script = outer_script_;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    StepRecorder* outer_;
    std::uint64_t outer_script_;
  };

  // Work that depends on no argument is done at once.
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

 protected:
  StepRecorder() = default;
  ~StepRecorder() = default;

  std::uint64_t id_ = ++last_id_;

 private:
  static inline constinit thread_local StepRecorder* current_ = nullptr;
  static inline std::atomic<std::uint64_t> last_id_ = 0;
};

inline void fence() {
  if (StepRecorder* recorder = StepRecorder::current()) recorder->fence();
}

}  // namespace leangrad::detail
