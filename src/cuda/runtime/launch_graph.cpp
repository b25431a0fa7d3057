#include "cuda/runtime/launch_graph.hpp"

#include <algorithm>

namespace leangrad::detail::gpu {
namespace {

// The driver copies the arguments before it returns.
template <class Use>
CUresult with_node_for(const KernelCall& call, Use use) {
  void* arguments = const_cast<std::byte*>(call.arguments.data());
  CUDA_KERNEL_NODE_PARAMS node = {};
  node.func = call.kernel;
  node.gridDimX = call.blocks;
  node.blockDimX = call.threads;
  node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
  node.kernelParams = &arguments;
  return use(&node);
}

}  // namespace

CUresult KernelCall::launch(const Driver& api, CUstream stream) const noexcept {
  void* list = const_cast<std::byte*>(arguments.data());
  return api.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, &list, nullptr);
}

// The driver lets a graph that is under way finish first.
LaunchGraph::~LaunchGraph() {
  if (executable_ != nullptr) api_.cuGraphExecDestroy(executable_);
  if (graph_ != nullptr) api_.cuGraphDestroy(graph_);
}

bool LaunchGraph::has_kernels_of(std::span<const KernelCall> calls) const noexcept {
  return std::ranges::equal(calls_, calls, {}, &KernelCall::kernel, &KernelCall::kernel);
}

CUresult LaunchGraph::instantiate() noexcept {
  CUresult result = api_.cuGraphCreate(&graph_, 0);
  for (std::size_t i = 0; i < calls_.size() && result == CUDA_SUCCESS; ++i) {
    result = with_node_for(calls_[i], [&](const auto* node) {
      return i == 0 ? api_.cuGraphAddKernelNode(nodes_.data(), graph_, nullptr, 0, node)
                    : api_.cuGraphAddKernelNode(&nodes_[i], graph_, &nodes_[i - 1], 1, node);
    });
  }
  return result != CUDA_SUCCESS ? result
                                : api_.cuGraphInstantiateWithFlags(&executable_, graph_, 0);
}

// A change to a node leaves the launches that are under way as they were.
CUresult LaunchGraph::launch(std::span<const KernelCall> calls, CUstream stream) noexcept {
  CUresult result = executable_ != nullptr ? CUDA_SUCCESS : instantiate();
  for (std::size_t i = 0; i < calls.size() && result == CUDA_SUCCESS; ++i) {
    if (calls[i] == calls_[i]) continue;
    calls_[i] = calls[i];  // A kernel's arguments have one size, so this does not allocate.
    result = with_node_for(calls[i], [&](const auto* node) {
      return api_.cuGraphExecKernelNodeSetParams(executable_, nodes_[i], node);
    });
  }
  return result != CUDA_SUCCESS ? result : api_.cuGraphLaunch(executable_, stream);
}

}  // namespace leangrad::detail::gpu
