// Writes a body of machine-like instructions. It never adds the same computation twice, and puts
// each outside as many loops as its operands allow.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "cpu/jit/machine_op.hpp"
#include "kernel/ir/opcode.hpp"

namespace leangrad::detail {

class BodyBuilder {
 public:
  using enum MachineOp::Kind;
  static constexpr int none = MachineOp::none;

  /// With scalars, work on single numbers stays in one lane until it meets a vector.
  enum class Widths : std::uint8_t { vectors, vectors_and_scalars };

  BodyBuilder(DType dtype, Widths widths);

  /// The dtype of the instructions to come.
  DType dtype() const { return dtype_; }
  void set_dtype(DType dtype);

  const MachineOp& operator[](int value) const { return body_.ops[value]; }

  // Values.

  int number(double value);
  /// The constant with these bits in each element.
  int bits(std::uint64_t pattern);
  /// The number that a value of this dtype is known to be.
  std::optional<double> known(int value, DType dtype) const;
  /// Promises that a number is finite and not zero.
  int as_ordinary(int value);

  int no_lanes() const { return zero_; }
  int all_lanes() const { return all_; }
  int as_number(int mask);
  int as_mask(int value);

  int op(MachineOp::Kind kind, int a, int b = none, int c = none, std::uint64_t immediate = 0);
  /// Any instruction that depends only on its operands.
  int pure(const MachineOp& wanted);
  int as_vector(int value);
  /// For an opcode that is_arithmetic().
  int result_of(Opcode opcode, int a, int b, int c);

  /// An instruction that touches memory. It goes at the end of the block that `depth` loops are
  /// around, if its operands allow that.
  int effect(const MachineOp& wanted, int depth = innermost);
  static constexpr int innermost = INT32_MAX;

  // Blocks.

  /// Gives the number of the loop.
  int open_loop(std::int64_t count);
  void open_if(int mask);
  void close_block();
  /// How many blocks are open.
  int depth() const { return static_cast<int>(open_.size()) - 1; }
  /// Whether the block that made a value is still open.
  bool is_visible(int value) const;
  bool is_in_last_block(int value) const { return facts_[value].block == open_.back().serial; }

  int add_cursor(const MemoryCursor& cursor);
  /// How many loops are around the start of a cursor's own.
  int depth_of_cursor(int cursor) const;

  int add_variable() { return body_.variables++; }
  int fetched(int variable, std::uint8_t lanes);
  void set(int variable, int value, int depth = innermost);

  /// Drops what no effect needs, and the effects that are not `wanted`.
  MachineBody finish(const std::function<bool(int)>& wanted = nullptr) &&;

 private:
  struct Hash {
    std::size_t operator()(const MachineOp& op) const noexcept;
  };

  struct Facts {
    int depth, block;
    int mask = none;  // That it was made from, if it is 0 or 1.
    bool is_ordinary = false;
  };

  struct Block {
    int serial;
    bool is_loop;
    std::vector<int> values = {};
  };

  int without_work(MachineOp::Kind kind, int a, int b, int c) const;
  int append(const MachineOp& op, int depth);
  int times_or_zero(int a, int b);
  int masked(MachineOp::Kind kind, int mask, int value);
  int keeping_nan(MachineOp::Kind kind, int a, int b);
  std::vector<bool> needed_values(const std::function<bool(int)>& wanted) const;

  MachineBody body_;  // In the order of their making.
  std::vector<Facts> facts_;
  std::vector<Block> open_ = {{0, false}};
  int blocks_ = 1;
  std::vector<int> loop_depths_;
  std::unordered_map<MachineOp, int, Hash> positions_;
  DType dtype_;
  Widths widths_;
  int zero_, one_, sign_, all_;
};

}  // namespace leangrad::detail
