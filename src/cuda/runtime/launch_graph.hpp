// A run of kernels that the driver launches in one call, as a CUDA graph.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cuda/runtime/api.hpp"

namespace leangrad::detail::gpu {

/// The members here need the GPU's context to be current.
struct KernelCall {
  CUfunction kernel;
  unsigned blocks, threads;
  std::vector<std::byte> arguments;

  CUresult launch(const Driver& api, CUstream stream) const noexcept;
  bool operator==(const KernelCall&) const = default;
};

/// It is built node by node. Capturing a stream instead would make other threads' waits fail.
class LaunchGraph {
 public:
  LaunchGraph(const Driver& api, std::span<const KernelCall> calls)
      : api_(api), calls_(calls.begin(), calls.end()), nodes_(calls.size()) {}
  ~LaunchGraph();
  LaunchGraph(const LaunchGraph&) = delete;
  LaunchGraph& operator=(const LaunchGraph&) = delete;

  bool has_kernels_of(std::span<const KernelCall> calls) const noexcept;

  /// Runs calls of those kernels in order. After a failure none has run, and the graph is useless.
  CUresult launch(std::span<const KernelCall> calls, CUstream stream) noexcept;

 private:
  CUresult instantiate() noexcept;

  const Driver& api_;
  std::vector<KernelCall> calls_;  // As its nodes have them.
  std::vector<CUgraphNode> nodes_;
  CUgraph graph_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

}  // namespace leangrad::detail::gpu
