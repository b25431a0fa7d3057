// Orders the streams of one GPU wherever they share a block of memory.
//
// A read must come after the last write, and a write or a free after every earlier use. One stream
// keeps that order by itself. Where another joins in, it waits for an event, and the host does not.
#pragma once

#include <mutex>
#include <unordered_map>

#include "core/small_vector.hpp"
#include "cuda/runtime/api.hpp"

namespace leangrad::detail::gpu {

class Stream;

/// Any thread may call it, with the GPU's context current. A block is named by its first address.
class Hazards {
 public:
  /// The stream that wrote a block last, and then the others that have read it since.
  using Users = SmallVector<Stream*, 4>;

  Hazards(const Driver& api, CUevent event) : api_(api), event_(event) {}

  /// A block is known from when it is allocated or borrowed, until each of those has ended.
  void add(const void* block);
  Users remove(const void* block);

  /// Each makes `stream` wait for the work that its use of the block must follow.
  CUresult before_read(const void* block, Stream& stream);
  CUresult before_write(const void* block, Stream& stream);

  Users users_of(const void* block);

  /// Makes `second` wait for all that `first` has been given so far.
  CUresult order(CUstream first, CUstream second);
  CUresult order(Stream& first, Stream& second);

 private:
  struct Block {
    Users users;
    int holders = 0;
  };

  const Driver& api_;
  std::recursive_mutex mutex_;
  CUevent event_;  // A wait keeps what the event held when it was asked for, so one serves all.
  std::unordered_map<const void*, Block> blocks_;
};

}  // namespace leangrad::detail::gpu
