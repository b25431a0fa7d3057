// Runs the backend's own kernel source on the host, one thread after another.
#pragma once

#include <functional>
#include <string>

namespace simulator {

using Kernel = std::function<void(const void* arguments, unsigned blocks, unsigned threads)>;

/// A kernel that is written by hand is compiled into the simulator, and a printed one by TinyCC.
/// It is empty after a fault.
Kernel load_kernel(const std::string& source);

}  // namespace simulator
