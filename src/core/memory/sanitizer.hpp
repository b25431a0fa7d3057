// Lets AddressSanitizer see into blocks that the library recycles itself.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define LEANGRAD_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LEANGRAD_ASAN 1
#endif
#endif

namespace leangrad::detail {

/// Under AddressSanitizer every block goes straight back to the system, which checks its use.
#ifdef LEANGRAD_ASAN
inline constexpr bool recycle_small_blocks = false;
#else
inline constexpr bool recycle_small_blocks = true;
#endif

}  // namespace leangrad::detail
