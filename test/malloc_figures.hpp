// malloc's own account of the heap, to check the library's against.
#pragma once

#include <cstddef>
#include <cstdlib>

#include "support.hpp"

#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233
#include <malloc.h>
#define LEANGRAD_HAS_MALLINFO2 1
#endif

/// The bytes that malloc has given out, once the library has returned those that it caches.
inline std::size_t heap_in_use() {
  lg::release_cached_memory();
#ifdef LEANGRAD_HAS_MALLINFO2
  const struct mallinfo2 figures = mallinfo2();
  return figures.uordblks + figures.hblkhd;
#else
  return 0;
#endif
}

/// A test's precondition. It fails without glibc, and where a sanitizer has replaced its malloc.
inline Outcome has_glibc_malloc(boost::unit_test::test_unit_id /*test*/) {
  constexpr std::size_t bytes = 100'000;
  const std::size_t before = heap_in_use();
  void* volatile block = std::malloc(bytes);
  const bool is_counted = heap_in_use() >= before + bytes;
  std::free(block);
  return is_counted;
}

#define NEEDS_GLIBC_MALLOC *boost::unit_test::precondition(has_glibc_malloc)
