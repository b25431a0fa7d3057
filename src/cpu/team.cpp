#include "cpu/team.hpp"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include <pthread.h>
#include <sys/mman.h>

namespace leangrad::detail {
namespace {

// For a thread's guard page, and for what the runtime and the heap take when it starts.
constexpr std::size_t thread_overhead = std::size_t{1} << 20;

void* map_pages(std::size_t bytes) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1,
              0);
}

// OMP_STACKSIZE is a number and a unit, which is K unless it is given.
std::size_t stated_stack_bytes() {
  const char* setting = std::getenv("OMP_STACKSIZE");
  if (setting == nullptr) return 0;
  char* rest = nullptr;
  const std::size_t count = std::strtoul(setting, &rest, 10);
  while (*rest == ' ') ++rest;
  const std::size_t unit = std::string_view("BKMG").find(static_cast<char>(std::toupper(*rest)));
  return count << 10 * (unit == std::string_view::npos ? 1 : unit);
}

void* wait_at(void* gate) {
  const std::lock_guard passed(*static_cast<std::mutex*>(gate));
  return nullptr;
}

// Starts up to `count` threads that live at once, and ends them. Their stacks are its own, since
// the C library would keep theirs. The last one opens the gate.
int threads_that_start(int count, std::unique_lock<std::mutex>& gate) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  std::size_t bytes = 0;
  pthread_attr_getstacksize(&attributes, &bytes);
  bytes = std::max(bytes, stated_stack_bytes()) + thread_overhead;
  void* const stack = count == 0 ? MAP_FAILED : map_pages(bytes);
  pthread_t thread;
  int started = 0;
  if (stack != MAP_FAILED && pthread_attr_setstack(&attributes, stack, bytes) == 0 &&
      pthread_create(&thread, &attributes, wait_at, gate.mutex()) == 0) {
    started = 1 + threads_that_start(count - 1, gate);
    pthread_join(thread, nullptr);
  } else {
    gate.unlock();
  }
  if (stack != MAP_FAILED) munmap(stack, bytes);
  pthread_attr_destroy(&attributes);
  return started;
}

}  // namespace

bool has_room_for_openmp() noexcept {
  constinit thread_local bool had_room = false;
  if (had_room) return true;
  void* const pages = map_pages(2 * thread_overhead);
  return had_room = pages != MAP_FAILED && munmap(pages, 2 * thread_overhead) == 0;
}

// A smaller region would let libgomp end the threads that it leaves out.
int team_size(int wanted, int limit) noexcept {
  constinit thread_local int size = 1;
  size = std::min(size, limit);
  if (size < wanted) {
    std::mutex gate;
    std::unique_lock closed(gate);
    size += threads_that_start(wanted - size, closed);
  }
  return size;
}

}  // namespace leangrad::detail
