#include "core/memory/pool.hpp"

#include "core/fail.hpp"

namespace leangrad::detail {

void* Pool::allocate_fresh(std::size_t bytes) {
  constexpr std::size_t bytes_per_thread = std::size_t{8} << 20;
  struct Lease {
    Lease() { lists_.room = recycle_small_blocks ? bytes_per_thread : 0; }
    ~Lease() {
      release();
      lists_.room = 0;
    }
  };

  void* memory = ::operator new(bytes, std::nothrow);
  if (memory == nullptr) fail<OutOfMemory>("allocate", "the system refused ", bytes, " bytes");
  // It comes second, since the C library ends the process if it has no room to note a destructor.
  static thread_local const Lease lease;
  return memory;
}

void Pool::release() noexcept {
  for (std::size_t size_class = 0; size_class < classes; ++size_class) {
    while (Block* block = lists_.heads[size_class]) {
      lists_.heads[size_class] = block->next;
      lists_.room += size_class * granule;
      ::operator delete(block);
    }
  }
}

}  // namespace leangrad::detail
