// Runs the backend's own kernel source on the host, one thread after another.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace simulator {

struct Kernel {
  std::function<void(const void* arguments, unsigned blocks, unsigned threads)> run;
  std::size_t argument_bytes = 0;
};

/// A kernel that is written by hand is compiled into the simulator, and a printed one by TinyCC.
/// It has nothing to run after a fault.
Kernel load_kernel(const std::string& source);

}  // namespace simulator
