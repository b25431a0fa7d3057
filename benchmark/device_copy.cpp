// Prints the bytes per second that a copy within the first GPU reads and writes together.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include <cuda_runtime_api.h>

namespace {

void require(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "error: %s\n", cudaGetErrorString(result));
  std::exit(1);
}

}  // namespace

int main() {
  constexpr std::size_t bytes = std::size_t{1} << 30U;  // Far more than any cache.
  constexpr int copies = 10;
  void* from = nullptr;
  void* to = nullptr;
  require(cudaMalloc(&from, bytes));
  require(cudaMalloc(&to, bytes));
  require(cudaMemset(from, 0x5B, bytes));
  double best = 0;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < copies; ++i)
      require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice));
    require(cudaDeviceSynchronize());
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * bytes * copies / taken.count());
  }
  std::printf("%.0f\n", best);
}
