// What the runners of tiles and of sequences share.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/run/script_runner.hpp"

namespace leangrad::detail {

class LoopRunner {
 public:
  virtual ~LoopRunner() = default;

  /// `ports` are the step's reads, and `outer` the inputs of the script that it is in.
  virtual void run(Views ports, const Inputs& outer) = 0;

  /// As in ScriptRunner, for a sequence.
  virtual void add_position(std::vector<std::int64_t>& /*position*/) const {}

  /// The heap that it keeps between calls.
  virtual std::size_t record_bytes() const = 0;
};

std::unique_ptr<LoopRunner> make_loop_runner(const ScriptLoop& loop);

/// The arguments of a loop's body.
class MovingPorts {
 public:
  explicit MovingPorts(const ScriptLoop& loop);

  void start(Views ports) { ports_ = ports; }
  void move_to(std::int64_t index);

  std::span<const Tensor* const> tensors() const { return addresses_; }
  std::size_t record_bytes() const;

 private:
  const ScriptLoop& loop_;
  Views ports_;
  std::vector<View> views_;
  std::vector<Tensor> tensors_;
  std::vector<const Tensor*> addresses_;
};

}  // namespace leangrad::detail
