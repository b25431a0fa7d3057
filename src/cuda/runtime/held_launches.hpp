// Holds back the small kernels of a plan, so that a run of them that recurs is one CUDA graph.
//
// The plan still makes every call, with the addresses and the random streams that it has this time.
// So a graph holds no memory, and only the nodes whose arguments differ are changed.
#pragma once

#include <list>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "cuda/runtime/launch_graph.hpp"

namespace leangrad::detail::gpu {

/// Those of one stream. Any thread may flush them, with the GPU's context current.
class HeldLaunches {
 public:
  HeldLaunches(const Driver& api, CUstream stream) : api_(api), stream_(stream) {}

  /// It leaves the call to the caller, unless it is better held.
  bool try_to_hold(KernelCall& call);

  /// Gives the stream all that is held, and returns the stream.
  CUstream flush() noexcept;

  /// The first failure of a held launch since this was last asked.
  CUresult take_failure() noexcept;

 private:
  bool try_as_graph() noexcept;
  void launch_all() noexcept;

  const Driver& api_;
  CUstream stream_;
  std::mutex mutex_;
  std::vector<KernelCall> calls_;
  std::unordered_set<CUfunction> tried_kernels_;
  std::list<LaunchGraph> graphs_;  // The one that was used last comes first.
  CUresult failure_ = CUDA_SUCCESS;
};

}  // namespace leangrad::detail::gpu
