// The hook that compile() records through. All work on elements passes it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/memory/storage.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

using Views = std::span<const View* const>;

/// Two effects of one kind, other than `host`, do the same if their attributes and reads are equal.
enum class Primitive : std::uint8_t {
  host,
  transfer,
  matmul,
  factor,
  solve,
  scan,
  order,
  gather,
  scatter_add,
  recode,
  random,
  sample,
  search
};

/// Work that is not a pointwise program. An array that it updates is among both reads and writes.
struct Effect {
  const char* name;
  Primitive primitive;
  Views reads;
  Views writes;
  std::int64_t attributes = 0;
  RandomStream stream = {};
};

/// It may run long afterwards, on other arrays of the same layouts, so it must own all that it
/// uses.
using Action = std::function<void(Views reads, Views writes, RandomStream stream)>;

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
  virtual void record(const Effect& effect, Action action) = 0;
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
  StepRecorder();
  ~StepRecorder() = default;

  std::uint64_t id_;

 private:
  static inline constinit thread_local StepRecorder* current_ = nullptr;
};

/// Does the work, or records it.
template <class Work>
void perform(const Effect& effect, const Work& work) {
  if (!effect.writes.empty() && effect.primitive != Primitive::transfer) {
    for (const View* view : effect.reads)
      require_same_device(effect.name, view->device, effect.writes[0]->device);
  }
  if (StepRecorder* recorder = StepRecorder::current()) return recorder->record(effect, work);
  for (const View* view : effect.reads) require_elements(effect.name, *view);
  work(effect.reads, effect.writes, effect.stream);
}

/// Calls `check(x)`, which reads elements and may throw, now or in each replay.
template <class Check>
void check_on_host(const char* name, const Tensor& x, Check check) {
  perform({name, Primitive::host, std::array{Access::view(x)}, {}},
          [check](Views reads, Views /*writes*/, RandomStream /*stream*/) {
            check(Access::share(reads[0]));
          });
}

/// The same for `fill(x, result)`, which writes every element of a new tensor. Both are on the CPU.
template <class Fill>
Tensor compute_on_host(const char* name, const Tensor& x, const Shape& shape, DType dtype,
                       Fill fill) {
  Tensor result = allocate(name, shape, dtype, cpu());
  perform({name, Primitive::host, std::array{Access::view(x)}, std::array{Access::view(result)}},
          [fill](Views reads, Views writes, RandomStream /*stream*/) {
            fill(Access::share(reads[0]), Access::share(writes[0]));
          });
  return result;
}

inline void fence() {
  if (StepRecorder* recorder = StepRecorder::current()) recorder->fence();
}

}  // namespace leangrad::detail
