/// @file
/// The stream: the tape of scalar code, which records one call of a function on Real. Only its
/// memory report is public.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/autodiff/memory_report.hpp"
#include "leangrad/scalar/real.hpp"
#include "leangrad/scalar/stream_rule.hpp"

namespace leangrad {

/// What the scalar function that calls this, or else the thread's newest RealTape, has recorded.
///
/// There is one row for its arithmetic, and one for each kind of rule. `saved_bytes` is the storage
/// that it has taken from the allocator, `logical_bytes` is what the records fill, and
/// `record_bytes` is what the backward pass will add. Finding that takes a pass over the records.
/// @throws TapeError If nothing is being recorded.
MemoryReport stream_memory();

namespace detail {

/// Node 0 stands for any constant, and the inputs follow it.
inline constexpr std::uint32_t first_input = 1;

/// Statements and rules, in order. Each type of partial derivative has its own open stream.
class Stream {
 public:
  /// Consecutive statements, the first of which makes the node `first`, and then perhaps a rule.
  struct Run {
    std::span<const Statement> statements;
    std::uint32_t first = 0;
    std::span<const std::byte> partials;  // The last statement's come first.
    std::unique_ptr<const StreamRule> rule;

    std::uint32_t end() const { return first + static_cast<std::uint32_t>(statements.size()); }
  };

  /// What precedes a place between two runs.
  struct Position {
    std::size_t runs = 0;
    std::uint32_t nodes = 0;
  };

  /// Makes it the thread's open stream for `S`, in place of any other until it is closed.
  template <class S>
  Stream(const char* operation, std::type_identity<S> /*partials*/)
      : Stream(operation, cursor_for<S>(), sizeof(S)) {}
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  /// The open stream for `S`.
  template <class S>
  static Stream& current() {
    Stream* const stream = cursor_for<S>().stream;
    if (stream == nullptr) throw_foreign_real();
    return *stream;
  }

  /// The open stream of this thread that has a node, if any has.
  static const Stream* owner_of(NodeId node);

  /// From now on, what depends on a node stays so even where its partial derivative is zero.
  void keep_zeros() { cursor_->keeps_zeros = true; }
  /// Makes nodes that depend on nothing, and gives the first.
  NodeId add_inputs(std::size_t count);
  /// Holds storage for the operands of a rule, which must then be linked.
  template <class S>
  void reserve_operands(RuleOf<S>& rule, std::size_t count) {
    rule.slopes = static_cast<S*>(reserve_links(rule, count));
  }
  /// Holds other storage for it.
  const View& hold(StreamRule& rule, Tensor buffer);
  /// Appends it, and gives the node of its first output.
  NodeId add_rule(std::unique_ptr<const StreamRule> rule);
  /// Starts a new chunk of statements.
  void extend();

  /// Ends the current run, if it is open, so that all that it has recorded can be swept.
  Position position();
  /// Gives the number of a mark at the current position.
  std::size_t mark();
  Position position_of(std::size_t mark) const { return marks_[mark].position; }
  /// The ticket of the nodes just before a mark, or else 0 if there is no such mark any more.
  std::uint32_t ticket_before(std::size_t mark) const;
  /// Frees what follows a mark. Numbers that refer to that become another stream's.
  void rewind(std::size_t mark);

  /// Stops recording.
  void close() noexcept;

  /// Hands over its storage, which must then outlive any sweep.
  std::vector<Tensor> release_buffers() { return std::exchange(buffers_, {}); }

  /// Where it ends, once it is closed.
  Position end() const { return {runs_.size() + 1, last_.end()}; }
  const Run& run(std::size_t i) const { return i < runs_.size() ? runs_[i] : last_; }
  /// For each page, the last page with a node that is made from one of its own.
  std::vector<std::uint32_t> last_readers() const;
  /// Whether a sweep forwards costs about what one backwards does.
  bool has_forward_form() const;
  /// Whether it has had a rule that asks which of its outputs are used.
  bool asks_for_uses() const { return asks_for_uses_; }
  /// Passes the bits of each node between two positions to the nodes that it is made from.
  void spread_uses(Position from, Position to, std::span<std::uint8_t> uses) const;

  const char* operation() const { return operation_; }
  bool is_current() const { return is_open_ && cursor_->stream == this; }
  bool has_ticket(std::uint32_t ticket) const;
  std::uint32_t nodes() const;
  MemoryReport memory() const;
  std::size_t saved_bytes() const { return saved_bytes_; }
  std::size_t heap_bytes() const;

 private:
  struct Mark {
    Position position;
    Cursor cursor;  // As it was just before.
    std::size_t buffers, saved_bytes;
  };

  Stream(const char* operation, Cursor& cursor, std::size_t partial_bytes);

  const Cursor& own_cursor() const;
  Stream* successor() const;
  Run open_run() const;
  void start_run(const std::byte* statements, std::byte* partials_end, NodeId next);
  void restart_run(NodeId next);
  void end_run();
  void draw_ticket();
  void require_room(std::size_t nodes) const;
  void* reserve_links(StreamRule& rule, std::size_t count);
  const View& hold(Tensor buffer);

  const char* operation_;
  Cursor* cursor_;
  std::size_t partial_bytes_;
  Cursor outer_cursor_;
  Stream* outer_;  // The thread's open stream before this one, of any type.
  bool is_open_ = true;
  bool asks_for_uses_ = false;
  std::vector<Run> runs_;
  Run last_;  // While it is open, the cursor knows the end of this one.
  std::vector<Mark> marks_;
  std::vector<Tensor> buffers_;
  std::size_t saved_bytes_ = 0;
  alignas(double) std::array<std::byte, 6144> first_chunk_;  // A small function allocates nothing.
};

/// Calls `work` under a stream of its own, so that an active number that it captures throws.
template <class S, class Work>
auto run_apart(const char* operation, Work work) {
  const Stream apart(operation, std::type_identity<S>());
  return work();
}

}  // namespace detail
}  // namespace leangrad
