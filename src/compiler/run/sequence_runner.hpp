// Runs the indices of a sequence in their order.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/run/loop_runner.hpp"

namespace leangrad::detail {

class SequenceRunner final : public LoopRunner {
 public:
  explicit SequenceRunner(const ScriptLoop& loop);

  void run(Views ports, const Inputs& outer) override;
  void add_position(std::vector<std::int64_t>& position) const override;
  std::size_t record_bytes() const override;

 private:
  void run_range(const Script& script, std::int64_t first, std::int64_t count, int direction);
  void move_to(std::int64_t index);
  void go_back_over_checkpoints(Views ports);

  const ScriptLoop& loop_;
  ScriptRunner body_, advance_;
  MovingPorts ports_;
  std::int64_t index_ = 0;
  std::vector<Generator> first_generators_, generators_;
  std::vector<Generator*> addresses_;
};

}  // namespace leangrad::detail
