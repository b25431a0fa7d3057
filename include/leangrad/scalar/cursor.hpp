/// @file
/// Where this thread records its next statement. Nothing here is public.
#pragma once

#include <cstdint>

/// @cond
// A call costs more than recording does, but the compilers think the operators too long to inline.
#ifdef __OPTIMIZE__
#define LEANGRAD_INLINE [[gnu::always_inline]] inline
#else
#define LEANGRAD_INLINE inline
#endif
/// @endcond

namespace leangrad::detail {

/// The name of a recorded value. No two streams use the same one, and a constant has none.
using NodeId = std::uint64_t;
inline constexpr NodeId no_node = 0;

/// A new node, with its partial derivatives for two older ones, which count from the stream's base.
struct Statement {
  double partial_a, partial_b;
  std::uint32_t a, b;
};

struct Cursor {
  Statement* end = nullptr;       // Of the chunk that is being filled.
  NodeId end_id = no_node;        // The node that a statement there would make.
  NodeId base = NodeId{1} << 63;  // The open stream has 2^32 names from here on. None has these.
  NodeId id = no_node;            // That of the next node.

  Statement* next() const { return end - (end_id - id); }
};

extern constinit thread_local Cursor cursor;

[[noreturn, gnu::cold]] void throw_foreign_real();
[[gnu::cold]] void extend_stream();

/// Records `partial * slope * node` as a node of its own, or gives none if `partial` is zero.
[[gnu::cold]] NodeId record_extreme(NodeId node, double slope, double partial);

LEANGRAD_INLINE bool are_current(NodeId a, NodeId b) {
  return ((a - cursor.base) | (b - cursor.base)) >> 32 == 0;
}

LEANGRAD_INLINE NodeId record(NodeId a, double partial_a, NodeId b, double partial_b) {
  const NodeId id = cursor.id;
  if (id == cursor.end_id) extend_stream();
  Statement& statement = *(cursor.end - (cursor.end_id - id));
  statement.partial_a = partial_a;
  statement.partial_b = partial_b;
  statement.a = static_cast<std::uint32_t>(a - cursor.base);
  statement.b = static_cast<std::uint32_t>(b - cursor.base);
  cursor.id = id + 1;
  return id;
}

}  // namespace leangrad::detail
