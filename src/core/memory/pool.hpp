// Per-thread free lists for small host blocks: views, tiny tensors and tape entries.
// A block may be freed on any thread.
#pragma once

#include <array>
#include <cstddef>
#include <new>

#include "core/memory/heap.hpp"
#include "core/memory/sanitizer.hpp"

namespace leangrad::detail {

class Pool {
 public:
  static void* allocate(std::size_t bytes) {
    const std::size_t size_class = class_of(bytes);
    if (size_class >= classes || lists_.heads[size_class] == nullptr) {
      return allocate_fresh(size_class * granule);
    }
    Block* block = lists_.heads[size_class];
    lists_.heads[size_class] = block->next;
    lists_.room += size_class * granule;
    return block;
  }

  static void free(void* memory, std::size_t bytes) noexcept {
    const std::size_t size_class = class_of(bytes);
    if (size_class >= classes || lists_.room < size_class * granule) {
      ::operator delete(memory);
      return;
    }
    lists_.heads[size_class] = new (memory) Block{lists_.heads[size_class]};
    lists_.room -= size_class * granule;
  }

  /// What a block takes from the heap.
  static constexpr std::size_t footprint(std::size_t bytes) {
    return malloc_bytes(class_of(bytes) * granule);
  }

  /// Returns the calling thread's free blocks to the system.
  static void release() noexcept;

 private:
  static constexpr std::size_t granule = recycle_small_blocks ? 32 : 1;
  static constexpr std::size_t classes = 17;

  struct Block {
    Block* next;
  };
  struct Lists {
    std::array<Block*, classes> heads;
    std::size_t room;  // Zero until the thread's first allocation, and again after it ends.
  };

  static constexpr std::size_t class_of(std::size_t bytes) {
    return (bytes + granule - 1) / granule;
  }
  static void* allocate_fresh(std::size_t bytes);

  static inline constinit thread_local Lists lists_{};
};

}  // namespace leangrad::detail
