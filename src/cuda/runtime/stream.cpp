#include "cuda/runtime/stream.hpp"

#include <cstring>
#include <utility>

#include <pthread.h>

#include "core/memory/storage.hpp"
#include "core/scope_exit.hpp"

namespace leangrad::detail::gpu {

class StreamList {
 public:
  Stream* find(const Gpu& gpu) noexcept { return link_to(gpu); }

  Stream* take(const Gpu& gpu) noexcept {
    Stream*& link = link_to(gpu);
    return link != nullptr ? std::exchange(link, link->next_) : nullptr;
  }

  void add(Stream* stream) noexcept { stream->next_ = std::exchange(first_, stream); }

  void give_all_to(StreamList& other) noexcept {
    while (first_ != nullptr) other.add(std::exchange(first_, first_->next_));
  }

 private:
  Stream*& link_to(const Gpu& gpu) noexcept {
    Stream** link = &first_;
    while (*link != nullptr && &(*link)->gpu != &gpu) link = &(*link)->next_;
    return *link;
  }

  Stream* first_ = nullptr;
};

namespace {

constexpr std::size_t staging_bytes = std::size_t{1} << 20U;
constexpr std::size_t staging_alignment = 64;

constinit thread_local StreamList this_thread_streams;
constinit StreamList idle_streams;
constinit std::mutex idle_streams_mutex;

// A key's destructor runs after those of all thread_local objects, which may still use a GPU.
void pass_on_when_thread_ends(StreamList& streams) {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* list) {
      const std::lock_guard lock(idle_streams_mutex);
      static_cast<StreamList*>(list)->give_all_to(idle_streams);
    });
    return made;
  }();
  pthread_setspecific(key, &streams);
}

Stream* take_idle_stream(const Gpu& gpu) {
  const std::lock_guard lock(idle_streams_mutex);
  return idle_streams.take(gpu);
}

CUstream new_handle(const char* operation, const Gpu& gpu) {
  CUstream made = nullptr;
  check(operation, gpu.api.cuStreamCreate(&made, CU_STREAM_NON_BLOCKING));
  return made;
}

}  // namespace

Stream* Stream::find(const Gpu& gpu) noexcept { return this_thread_streams.find(gpu); }

Stream& Stream::of_this_thread(const char* operation, Gpu& gpu) {
  if (Stream* own = find(gpu)) return *own;
  pass_on_when_thread_ends(this_thread_streams);
  Stream* stream = take_idle_stream(gpu);
  if (stream == nullptr) stream = new Stream(operation, gpu);
  this_thread_streams.add(stream);
  return *stream;
}

Stream::Stream(const char* operation, const Gpu& owner)
    : gpu(owner), held(gpu.api, new_handle(operation, owner)) {
  void* pinned = nullptr;
  CUdeviceptr mapped = 0;
  check(operation, gpu.api.cuMemHostAlloc(&pinned, staging_alignment + staging_bytes,
                                          CU_MEMHOSTALLOC_DEVICEMAP));
  check(operation, gpu.api.cuMemHostGetDevicePointer(&mapped, pinned, 0));
  int* flags = static_cast<int*>(std::memset(pinned, 0, 2 * sizeof(int)));
  prompt_flag = {flags, mapped};
  deferred_flag = {flags + 1, mapped + sizeof(int)};
  staging_ = static_cast<std::byte*>(pinned) + staging_alignment;
}

bool Stream::read(const char* operation, Flag& flag) {
  const ScopeExit clear([&] { *flag.on_host = 0; });
  if (flag.is_in_use || !downloads_.empty()) wait(operation);
  return *flag.on_host == 0;
}

void Stream::wait(const char* operation) {
  const ScopeExit forget([&] { downloads_.clear(); });
  check(operation, gpu.api.cuStreamSynchronize(handle()));
  check(operation, held.take_failure());
  for (const auto& [staged, to] : downloads_)
    std::memcpy(Access::view(to)->data, staged, bytes_for(to.numel(), to.dtype()));
  staged_bytes_ = 0;
  prompt_flag.is_in_use = deferred_flag.is_in_use = false;
}

std::byte* Stream::stage(const char* operation, std::size_t bytes) {
  if (bytes > staging_bytes - staged_bytes_) wait(operation);
  std::byte* room = staging_ + staged_bytes_;
  staged_bytes_ += (bytes + staging_alignment - 1) / staging_alignment * staging_alignment;
  return room;
}

void Stream::upload(const char* operation, const void* from, CUdeviceptr to, std::size_t bytes) {
  const bool is_staged = bytes <= staging_bytes;
  if (is_staged) from = std::memcpy(stage(operation, bytes), from, bytes);
  check(operation, gpu.api.cuMemcpyHtoDAsync(to, from, bytes, handle()));
  if (!is_staged) wait(operation);
}

void Stream::download(const char* operation, CUdeviceptr from, void* to, std::size_t bytes) {
  check(operation, gpu.api.cuMemcpyDtoHAsync(to, from, bytes, handle()));
  wait(operation);
}

void Stream::start_download(const char* operation, CUdeviceptr from, const View& to) {
  const std::size_t bytes = bytes_for(to.numel, to.dtype);
  if (bytes > staging_bytes) return download(operation, from, to.data, bytes);
  std::byte* staged = stage(operation, bytes);
  check(operation, gpu.api.cuMemcpyDtoHAsync(staged, from, bytes, handle()));
  downloads_.push_back({staged, make_view(to, to.shape, to.strides)});
}

}  // namespace leangrad::detail::gpu
