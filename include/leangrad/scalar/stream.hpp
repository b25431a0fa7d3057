/// @file
/// The stream: the tape of scalar code, which records one call of a function on Real. Only its
/// memory report is public.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "leangrad/autodiff/memory_report.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad {

/// What the scalar function that calls this has recorded so far.
///
/// There is one row for its arithmetic, and one for each kind of matrix rule. `saved_bytes` is the
/// storage that it has taken from the allocator, `logical_bytes` is what the records fill, and
/// `record_bytes` is what the backward pass will add.
/// @throws TapeError Unless it is called from a function that is being run on Real.
MemoryReport stream_memory();

namespace detail {

class MatrixRule;

/// Statements and matrix rules, in order. Nodes count from the inputs, which come first.
class Stream {
 public:
  /// Makes it the thread's open stream, in place of any other until it is closed.
  explicit Stream(const char* operation);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  /// The open stream.
  static Stream& current();

  /// Makes room for inputs, before anything is recorded, and gives the node of the first.
  NodeId add_inputs(std::size_t count);
  /// Appends a rule, and gives the node of its first output.
  NodeId add_rule(std::unique_ptr<const MatrixRule> rule);
  /// Holds storage that a rule refers to.
  const View& hold(Tensor buffer);
  /// Starts a new chunk of statements.
  void extend();

  /// Stops recording. Throws unless the outputs are constants or its own.
  void close(std::span<const Real> outputs);

  /// Hands over its storage, which must then outlive any sweep.
  std::vector<Tensor> release_buffers() { return std::exchange(buffers_, {}); }

  const char* operation() const { return operation_; }
  std::size_t inputs() const { return inputs_; }
  MemoryReport memory() const;
  std::size_t saved_bytes() const;
  std::size_t heap_bytes() const;

 private:
  friend class Sweeper;

  /// Consecutive statements, the first of which makes the node `first`, and then perhaps a rule.
  struct Run {
    std::span<const Statement> statements;
    std::uint32_t first;
    std::unique_ptr<const MatrixRule> rule;
  };

  NodeId skip_nodes(std::size_t count);
  void require_room(std::size_t nodes) const;
  Run open_run() const;
  void leave() noexcept;

  const char* operation_;
  Stream* outer_;
  Cursor outer_cursor_;
  std::size_t depth_;
  bool is_open_ = true;
  NodeId base_;
  std::size_t inputs_ = 0;
  std::size_t nodes_ = 0;  // Once it is closed.
  std::vector<Run> runs_;
  Run last_;  // While it is open, the cursor knows the end of this one.
  std::vector<Tensor> buffers_;
  std::array<Statement, 256> first_chunk_;  // So a small function allocates nothing.
};

/// Multiplies by the Jacobian of some outputs of a closed stream. A result lasts until the next.
class Sweeper {
 public:
  Sweeper(const Stream& stream, std::span<const Real> outputs);

  /// The gradient of a weighted sum of the outputs.
  std::span<const double> backward(std::span<const double> weights);
  /// The gradient of one output.
  std::span<const double> backward(std::size_t output) { return pull(output, {&one, 1}); }
  /// Writes each output's derivative along `direction`.
  void forward(std::span<const double> direction, std::span<double> tangents);
  /// Writes the Jacobian in row-major order, by rows or by columns, whichever are fewer.
  void jacobian(std::span<double> matrix);

 private:
  static constexpr double one = 1;

  std::span<const double> pull(std::size_t first_output, std::span<const double> weights);
  template <class Multiply>
  void pull(std::size_t first_output, std::span<const double> weights, Multiply multiply);
  template <class Multiply>
  void push(std::span<const double> direction, std::span<double> tangents, Multiply multiply);

  const Stream& stream_;
  std::span<const Real> outputs_;
  std::span<double> nodes_;
  Tensor many_;
  std::array<double, 512> few_;
};

}  // namespace detail
}  // namespace leangrad
