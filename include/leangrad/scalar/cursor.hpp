/// @file
/// The format of a stream, and where this thread records its next statement. Nothing here is
/// public.
#pragma once

#include <cstddef>
#include <cstdint>

#include "leangrad/scalar/numbers/active.hpp"

namespace leangrad::detail {

class Stream;

/// How a number refers to a recorded value, its *node*.
///
/// The upper half is a ticket, which each stream draws afresh, as does each part of one that can be
/// rewound. The lower half is twice the node's index, plus `scaled` unless the number's slope for
/// the node is known to be 1.
using NodeId = std::uint64_t;
inline constexpr NodeId no_node = 0;
inline constexpr std::uint32_t scaled = 1;

constexpr std::uint32_t ticket_of(NodeId node) { return static_cast<std::uint32_t>(node >> 32); }
constexpr std::uint32_t index_of(NodeId node) { return static_cast<std::uint32_t>(node) >> 1; }

/// Gives one of some consecutive nodes, and moves on to the next.
constexpr NodeId take_node(NodeId& next) { return (next += 2) - 2; }

/// A new node, from the lower halves of two older ones. Their lowest bits say how it varies:
///
///     0 0   a + b        0 1   a + q b
///     1 0   a - b        1 1   p a + q b
///
/// A chunk of the stream holds statements from its start upwards, and the partial derivatives `p`
/// and `q` from its end downwards.
struct Statement {
  std::uint32_t a, b;
};

struct Cursor {
  // With a type of its own, no store to a number can change it, so it may stay in a register.
  enum class Node : NodeId { none = ~NodeId{0} };

  Node last = Node::none;         // The newest node. Before any, its index is 0.
  Node first = Node::none;        // It has the ticket of what precedes the stream's first mark.
  std::uintptr_t origin = 0;      // Where the statement after no_node would lie.
  std::byte* partials = nullptr;  // Where the next two would start.
  Stream* stream = nullptr;
  bool keeps_zeros = false;  // Whether a zero partial derivative is recorded, for its structure.

  LEANGRAD_INLINE std::uintptr_t address_after(NodeId node) const {
    return origin + node * (sizeof(Statement) / 2);
  }

  /// Whether the node follows the stream's last mark, as all do in a stream that has none.
  LEANGRAD_INLINE bool is_recent(NodeId node) const {
    return ticket_of(node ^ static_cast<NodeId>(last)) == 0;
  }
};

extern constinit thread_local Cursor real_cursor;
extern constinit thread_local Cursor dual_cursor;
template <class S>
inline constinit thread_local Cursor nested_cursor;

/// That of the stream whose partial derivatives have type `S`.
template <class S>
LEANGRAD_INLINE Cursor& cursor_for() {
  if constexpr (std::is_same_v<S, double>) {
    return real_cursor;
  } else if constexpr (std::is_same_v<S, Jet<double>>) {
    return dual_cursor;
  } else {
    return nested_cursor<S>;
  }
}

// g++ keeps no `double` in a register across a call that may throw and may also return. So the rare
// paths of arithmetic report a failure, and another function throws it.

[[noreturn, gnu::cold]] void throw_foreign_real();
[[noreturn, gnu::cold]] void throw_stream_failure();
/// Keeps the exception that is being handled, for throw_stream_failure().
[[gnu::cold]] void keep_stream_failure() noexcept;
[[gnu::cold]] bool extend_stream(Cursor& cursor) noexcept;
[[gnu::cold, gnu::pure]] bool is_in_stream(const Cursor& cursor, NodeId node) noexcept;

/// Throws TapeError unless the node is one of the cursor's stream.
LEANGRAD_INLINE void require_own(const Cursor& cursor, NodeId node) {
  const bool precedes_marks = ticket_of(node ^ static_cast<NodeId>(cursor.first)) == 0;
  if (!precedes_marks && !cursor.is_recent(node) && !is_in_stream(cursor, node))
    throw_foreign_real();
}

// A long stream goes to memory and back, and hardware prefetching stops at each page of it.
inline constexpr std::size_t prefetch_bytes = 2048;

LEANGRAD_INLINE void prefetch(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside the chunk.
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

/// Appends one statement to the open stream. Each way of doing so gives the new node.
template <class S>
class StatementWriter {
 public:
  LEANGRAD_INLINE StatementWriter() {
    if (address_ >= reinterpret_cast<std::uintptr_t>(partials_)) [[unlikely]] {
      if (!extend_stream(cursor_)) throw_stream_failure();
      address_ = cursor_.address_after(last_);
      partials_ = cursor_.partials;
    }
  }

  /// For nodes that are not `scaled`.
  LEANGRAD_INLINE NodeId sum(NodeId a, NodeId b) { return append(a, b); }
  LEANGRAD_INLINE NodeId difference(NodeId a, NodeId b) { return append(a | scaled, b); }

  /// For an `a` that is not `scaled`.
  LEANGRAD_INLINE NodeId sum(NodeId a, NodeId b, const S& q) {
    reinterpret_cast<S*>(partials_)[1] = q;
    cursor_.partials = partials_ - sizeof(S);
    return append(a, b | scaled);
  }

  LEANGRAD_INLINE NodeId sum(NodeId a, const S& p, NodeId b, const S& q) {
    prefetch(reinterpret_cast<std::uintptr_t>(partials_) - prefetch_bytes);
    prefetch(address_ + prefetch_bytes);
    reinterpret_cast<S*>(partials_)[0] = p;
    reinterpret_cast<S*>(partials_)[1] = q;
    cursor_.partials = partials_ - 2 * sizeof(S);
    return append(a | scaled, b | scaled);
  }

 private:
  LEANGRAD_INLINE NodeId append(NodeId a, NodeId b) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the origin lies outside the chunk.
    auto* statement = reinterpret_cast<Statement*>(address_);
    statement->a = static_cast<std::uint32_t>(a);
    statement->b = static_cast<std::uint32_t>(b);
    cursor_.last = Cursor::Node{last_ + 2};
    return last_ + 2;
  }

  Cursor& cursor_ = cursor_for<S>();
  NodeId last_ = static_cast<NodeId>(cursor_.last);
  std::uintptr_t address_ = cursor_.address_after(last_);
  std::byte* partials_ = cursor_.partials;
};

}  // namespace leangrad::detail
