#include "leangrad/scalar/stream.hpp"

#include <atomic>
#include <map>
#include <string_view>

#include "autodiff/report/audit.hpp"
#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "scalar/matrix_rule.hpp"

namespace leangrad {
namespace detail {
namespace {

// Chunks never move, and the allocator's cache hands the same ones to the next call.
constexpr std::size_t chunk_statements = 2048;
constexpr std::size_t most_nodes = UINT32_MAX - chunk_statements;

constinit thread_local Stream* open_stream = nullptr;

// Names come in ranges of 2^33. A thread has a range for each depth of nesting, and its streams
// take their names from it in turn, for as long as the 2^32 that one may need are left.
constinit thread_local std::array<NodeId, 16> unused_names = {};

NodeId first_name(std::size_t depth) {
  const NodeId name = depth < unused_names.size() ? unused_names[depth] : no_node;
  if (name != no_node && (name >> 32) % 2 == 0) return name;
  static std::atomic<std::uint64_t> ranges = 0;
  return (1 + ranges.fetch_add(1, std::memory_order_relaxed) % ((1U << 30) - 1)) << 33;
}

}  // namespace

constinit thread_local Cursor cursor;

void throw_foreign_real() {
  fail<TapeError>(open_stream != nullptr ? open_stream->operation() : "Real",
                  "a Real must be used within the call that made it, on its thread, but this one "
                  "is from a call that has returned, an enclosing call or another thread");
}

void extend_stream() { Stream::current().extend(); }

Stream::Stream(const char* operation)
    : operation_(operation),
      outer_(open_stream),
      outer_cursor_(cursor),
      depth_(outer_ != nullptr ? outer_->depth_ + 1 : 0),
      base_(first_name(depth_)) {
  last_.statements = {first_chunk_.data(), 0};
  last_.first = 0;
  cursor = {first_chunk_.data() + first_chunk_.size(), base_ + first_chunk_.size(), base_, base_};
  open_stream = this;
}

Stream::~Stream() {
  if (is_open_) leave();
}

Stream& Stream::current() {
  if (open_stream == nullptr) throw_foreign_real();
  return *open_stream;
}

void Stream::require_room(std::size_t nodes) const {
  if (const std::size_t total = cursor.id - base_ + nodes; total > most_nodes) {
    fail<OutOfMemory>(operation_, "a stream holds at most ", most_nodes, " values, got ", total);
  }
}

Stream::Run Stream::open_run() const {
  return {{last_.statements.data(), cursor.next()}, last_.first, nullptr};
}

// The next run starts after them.
NodeId Stream::skip_nodes(std::size_t count) {
  const NodeId first = std::exchange(cursor.id, cursor.id + count);
  cursor.end_id += count;
  last_.statements = {cursor.next(), 0};
  last_.first = static_cast<std::uint32_t>(cursor.id - base_);
  return first;
}

NodeId Stream::add_inputs(std::size_t count) {
  require_room(count);
  inputs_ += count;
  return skip_nodes(count);
}

NodeId Stream::add_rule(std::unique_ptr<const MatrixRule> rule) {
  const std::size_t outputs = rule->outputs;
  require_room(outputs);
  runs_.emplace_back(open_run()).rule = std::move(rule);
  return skip_nodes(outputs);
}

const View& Stream::hold(Tensor buffer) {
  return *Access::view(buffers_.emplace_back(std::move(buffer)));
}

void Stream::extend() {
  require_room(0);
  constexpr std::size_t doubles = chunk_statements * sizeof(Statement) / sizeof(double);
  auto* chunk = reinterpret_cast<Statement*>(hold(allocate(operation_, doubles, f64, cpu())).data);
  runs_.push_back(open_run());
  cursor.end = chunk + chunk_statements;
  cursor.end_id = cursor.id + chunk_statements;
  skip_nodes(0);
}

void Stream::close(std::span<const Real> outputs) {
  for (const Real& output : outputs) ChainRule::require_usable(output);
  leave();
}

void Stream::leave() noexcept {
  last_ = open_run();
  nodes_ = cursor.id - base_;
  if (depth_ < unused_names.size()) unused_names[depth_] = cursor.id;
  cursor = outer_cursor_;
  open_stream = outer_;
  is_open_ = false;
}

std::size_t Stream::saved_bytes() const {
  std::size_t bytes = 0;
  for (const Tensor& buffer : buffers_) bytes += buffer.storage_bytes();
  return bytes;
}

std::size_t Stream::heap_bytes() const {
  std::size_t bytes = runs_.capacity() * sizeof(Run);
  for (const Run& run : runs_) bytes += run.rule != nullptr ? run.rule->own_bytes : 0;
  return bytes;
}

MemoryReport Stream::memory() const {
  std::map<std::string_view, MemoryRow> rows;
  std::size_t statements = open_run().statements.size();
  std::size_t chunk_bytes = saved_bytes();
  for (const auto& [run, first, rule] : runs_) {
    statements += run.size();
    if (rule == nullptr) continue;
    chunk_bytes -= rule->saved_bytes;
    const auto [found, is_new] = rows.try_emplace(rule->name);
    found->second.entries += is_new ? 0 : 1;
    found->second += {.closure_bytes = rule->own_bytes,
                      .saved_bytes = rule->saved_bytes,
                      .logical_bytes = rule->saved_bytes,
                      .record_bytes = rule->outputs * sizeof(double)};
  }
  rows["statements"].entries = statements;
  rows["statements"] += {.saved_bytes = chunk_bytes,
                         .logical_bytes = statements * sizeof(Statement),
                         .record_bytes = statements * sizeof(double)};

  MemoryReport report;
  report.record_bytes = inputs_ * sizeof(double);
  for (auto& [name, row] : rows) {
    row.name = name;
    row.exclusive_bytes = row.saved_bytes;
    report += row;
    report.rows.push_back(std::move(row));
  }
  sort_largest_first(report.rows);
  return report;
}

}  // namespace detail

MemoryReport stream_memory() {
  if (detail::open_stream == nullptr) {
    detail::fail<TapeError>("stream_memory",
                            "it must be called from a function that is being run on Real");
  }
  return detail::open_stream->memory();
}

}  // namespace leangrad
