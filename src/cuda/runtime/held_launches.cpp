#include "cuda/runtime/held_launches.hpp"

#include <algorithm>
#include <new>
#include <utility>

namespace leangrad::detail::gpu {
namespace {

// A larger kernel outlasts its launch, so a graph would gain it nothing.
constexpr unsigned most_held_blocks = 1024;
// The GPU runs one short graph while the host prepares the next.
constexpr std::size_t most_nodes = 8;
constexpr std::size_t least_nodes = 3;
constexpr std::size_t most_graphs = 64;

}  // namespace

bool HeldLaunches::try_to_hold(KernelCall& call) {
  // A kernel's first launch may need memory, and only the caller can make room.
  if (tried_kernels_.insert(call.kernel).second || call.blocks > most_held_blocks) return false;
  const std::lock_guard lock(mutex_);
  calls_.push_back(std::move(call));
  if (calls_.size() >= most_nodes) launch_all();
  return true;
}

CUstream HeldLaunches::flush() noexcept {
  const std::lock_guard lock(mutex_);
  launch_all();
  return stream_;
}

CUresult HeldLaunches::take_failure() noexcept {
  const std::lock_guard lock(mutex_);
  return std::exchange(failure_, CUDA_SUCCESS);
}

// After a failure no kernel is launched, since it might read addresses that were never written.
void HeldLaunches::launch_all() noexcept {
  if (failure_ != CUDA_SUCCESS || calls_.size() < least_nodes || !try_as_graph()) {
    for (const KernelCall& call : calls_) {
      if (failure_ == CUDA_SUCCESS) failure_ = call.launch(api_, stream_);
    }
  }
  calls_.clear();
}

// A run is only noted when it first comes, since a graph costs more to make than to launch.
bool HeldLaunches::try_as_graph() noexcept try {
  const auto known = std::ranges::find_if(
      graphs_, [&](const LaunchGraph& each) { return each.has_kernels_of(calls_); });
  if (known == graphs_.end()) {
    if (graphs_.size() == most_graphs) graphs_.pop_back();
    graphs_.emplace_front(api_, calls_);
    return false;
  }
  graphs_.splice(graphs_.begin(), graphs_, known);
  const CUresult result = known->launch(calls_, stream_);
  if (result == CUDA_SUCCESS) return true;
  graphs_.erase(known);
  // Without room for a graph, the kernels can still go one by one.
  if (result != CUDA_ERROR_OUT_OF_MEMORY) failure_ = result;
  return false;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace leangrad::detail::gpu
