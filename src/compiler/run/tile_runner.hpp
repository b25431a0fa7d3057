// Runs the tiles of a loop, on threads if it may.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/run/loop_runner.hpp"

namespace leangrad::detail {

class TileRunner final : public LoopRunner {
 public:
  explicit TileRunner(const ScriptLoop& loop);
  ~TileRunner() override;

  void run(Views ports, const Inputs& outer) override;
  std::size_t record_bytes() const override;

 private:
  class Worker;

  // The ports whose turn a tile must have before one step, and passes on after it.
  struct Turns {
    std::vector<std::size_t> awaited, passed;
  };

  std::vector<Turns> turns_in(const Script& body) const;
  std::int64_t hire_workers(Views ports, const Inputs& outer);
  void await_turn(std::size_t port, std::int64_t tile) const;
  void pass_turn(std::size_t port);

  const ScriptLoop& loop_;
  std::vector<Turns> turns_in_body_, turns_in_rest_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::atomic<std::int64_t> next_tile_ = 0;
  std::vector<std::atomic<std::int64_t>> turns_;  // For each port, the tile that may add to it.
};

}  // namespace leangrad::detail
