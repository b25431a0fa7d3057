// Turns the work of a function into the steps of a script. compile and vmap each finish it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/script/script.hpp"
#include "compiler/tiles/tiling.hpp"

namespace leangrad::detail {

/// Work on none of its own stand-ins goes to the recorder outside it, or else is done at once.
class ScriptRecorder : public StepRecorder {
 public:
  using StepRecorder::record;
  void record(const Launch& launch) override;
  void record(const Primitive& primitive, Views reads, Views writes) override;
  void keep(std::span<const std::byte> object) override;
  void expect_parts(const View& whole) override;
  void fence() override;

  /// Adds a sequence. Each port is the view for index 0.
  virtual void record(ScriptLoop sequence, std::span<const Tensor> ports);

  /// Every recorder is one of these.
  static ScriptRecorder* current() { return static_cast<ScriptRecorder*>(StepRecorder::current()); }

  /// The most that the saved states of a sequence should take, if the steps end up in a plan.
  virtual std::optional<std::size_t> room_for_states() const;

  /// Of the plan that the steps end up in, or else the default.
  virtual TileSize tile_size() const;

 protected:
  /// The function's local variables lie below `stack_top`.
  ScriptRecorder(const char* name, std::uint64_t script, const void* stack_top)
      : StepRecorder(script),
        name_(name),
        stack_top_(reinterpret_cast<std::uintptr_t>(stack_top)) {}
  ~ScriptRecorder() = default;

  /// The buffer for storage that no step so far has written.
  virtual Buffer captured(const Storage& storage) = 0;
  /// An opaque call would keep a reference to a local variable of the function.
  [[noreturn]] virtual void abandon() = 0;

  /// An adopted buffer is copied if it has up to `most_copied` bytes, or may be the function's own.
  Tensor kept_for_later(const Storage& storage, std::size_t most_copied) const;
  /// A stand-in with the layout of `view`, for an argument.
  Tensor stand_in(const View& view, std::size_t argument);

  bool owns(const View* view) const;
  void add_symbol(const Storage& storage, Buffer buffer);
  Window window_on(const View& view);
  Window written(const View& view, bool updates);

  /// Gives the steps so far, and starts a new script.
  Script take_script();

  Script script_;
  std::unordered_map<std::size_t, std::int64_t> origins_;  // Of each argument within its stand-in.

  struct Computed {
    std::weak_ptr<const Symbol> symbol;
    std::size_t buffer;
    const Storage* storage;  // It lives as long as its symbol does.
  };
  std::vector<Computed> computed_;

 private:
  bool has_buffer(const Storage& storage) const;
  std::size_t add(Buffer buffer);
  std::size_t buffer_of(const Storage& storage);
  void pass_on(const char* operation, Views writes, const std::function<void()>& work);

  const char* name_;
  std::uintptr_t stack_top_;
  std::unordered_map<const Storage*, std::size_t> captured_;
  std::vector<Tensor> pinned_;  // So that no other storage gets one of those addresses.
};

}  // namespace leangrad::detail
