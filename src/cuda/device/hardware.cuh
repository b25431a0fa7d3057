// All the device code that only a GPU can run. The simulator has its own version of each name.
#pragma once

#include <cstdint>

#define USING_LEANGRAD using namespace leangrad::detail::gpu;

#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

#define BOUNDED_KERNEL(Arguments, ...)                                            \
  static_assert(sizeof(Arguments) <= leangrad::detail::gpu::most_argument_bytes); \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) run(const IN_PLACE Arguments a)

/// Starts the one kernel of a module.
#define KERNEL(Arguments) BOUNDED_KERNEL(Arguments, 256)
/// The same, but the assembler must use every register before it spills to fit more blocks.
#define CROWDED_KERNEL(Arguments) BOUNDED_KERNEL(Arguments, 256, 1)

template <class T>
T load(const T* address) {
  return *address;
}

/// An element that this kernel never stores. The assembler may load it ahead of any store.
template <class T>
T load_unchanged(const T* address) {
  return __ldg(address);
}

template <class T>
T* own_array(T* address, long long /*count*/) {
  return address;
}

template <class T, class Value>
void store(T* address, Value value) {
  *address = value;
}

/// Computes `flags` here, lest the compiler put off a chain of ORs and hold all their operands.
inline void settle(int* flags) { asm volatile("" : "+r"(*flags)); }

/// Sets one bit of an array that starts as zeros, counted from the start of a 4-byte word. The
/// threads that share a word write it together.
inline void store_bit(unsigned char* bytes, long long at, bool is_set) {
  unsigned bits = unsigned{is_set} << (at & 31);
#if __CUDA_ARCH__ >= 800
  const unsigned sharers = __match_any_sync(__activemask(), at >> 5);
  bits = __reduce_or_sync(sharers, bits);
  if (threadIdx.x % 32 != __ffs(sharers) - 1) return;
#endif
  if (bits != 0) atomicOr(reinterpret_cast<unsigned*>(bytes) + (at >> 5), bits);
}

/// Folds the totals of each `width` threads that are `step` apart, in a fixed order. Both are
/// powers of two. It returns true in the one thread that then holds the result. The whole block
/// must call it.
template <class T>
bool block_fold(T* total, T (*fold)(T, T), unsigned width, unsigned step) {
  __shared__ T totals[256];  // All calls share it.
  const bool is_first = (threadIdx.x & (width - 1) * step) == 0;

  // Those within a warp need no barrier.
  const unsigned warp = blockDim.x < 32 ? (1U << blockDim.x) - 1 : ~0U;
  unsigned apart = step;
#pragma unroll 1
  for (; apart < width * step && apart < 32; apart *= 2)
    *total = fold(*total, __shfl_down_sync(warp, *total, apart));
  if (apart == width * step) return is_first;

  __syncthreads();
  totals[threadIdx.x] = *total;
  __syncthreads();
#pragma unroll 1
  for (unsigned other = apart; is_first && other < width * step; other += apart)
    *total = fold(*total, totals[threadIdx.x + other]);
  return is_first;
}
