#include "cuda/runtime/hazards.hpp"

#include <algorithm>

#include "cuda/runtime/stream.hpp"

namespace leangrad::detail::gpu {

void Hazards::add(const void* block) {
  const std::lock_guard lock(mutex_);
  ++blocks_[block].holders;
}

Hazards::Users Hazards::remove(const void* block) {
  const std::lock_guard lock(mutex_);
  Block& known = blocks_.at(block);
  return --known.holders > 0 ? known.users : std::move(blocks_.extract(block).mapped().users);
}

CUresult Hazards::before_read(const void* block, Stream& stream) {
  const std::lock_guard lock(mutex_);
  Users& users = blocks_.at(block).users;
  if (std::ranges::count(users, &stream) > 0) return CUDA_SUCCESS;
  const CUresult result = users.empty() ? CUDA_SUCCESS : order(*users[0], stream);
  if (result == CUDA_SUCCESS) users.push_back(&stream);
  return result;
}

CUresult Hazards::before_write(const void* block, Stream& stream) {
  const std::lock_guard lock(mutex_);
  Users& users = blocks_.at(block).users;
  for (Stream* user : users) {
    if (const CUresult result = order(*user, stream); result != CUDA_SUCCESS) return result;
  }
  users.assign(1, &stream);
  return CUDA_SUCCESS;
}

Hazards::Users Hazards::users_of(const void* block) {
  const std::lock_guard lock(mutex_);
  return blocks_.at(block).users;
}

CUresult Hazards::order(Stream& first, Stream& second) {
  return &first == &second ? CUDA_SUCCESS : order(first.handle(), second.handle());
}

CUresult Hazards::order(CUstream first, CUstream second) {
  const std::lock_guard lock(mutex_);
  const CUresult result = api_.cuEventRecord(event_, first);
  return result != CUDA_SUCCESS ? result : api_.cuStreamWaitEvent(second, event_, 0);
}

}  // namespace leangrad::detail::gpu
