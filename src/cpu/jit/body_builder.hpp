// Lowers kernel steps to machine-like instructions, and never adds the same one twice.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "cpu/jit/loop_body.hpp"

namespace leangrad::detail {

class BodyBuilder {
 public:
  using enum VectorOp::Kind;

  explicit BodyBuilder(DType dtype);

  int number(double value);
  /// The mask that is set everywhere.
  int all() const { return all_; }
  int leaf(VectorOp::Kind kind, std::uint64_t immediate);
  int op(VectorOp::Kind kind, int a, int b = VectorOp::none, int c = VectorOp::none);
  /// An instruction that keeps its place, since it reads or writes memory that changes.
  int effect(VectorOp::Kind kind, int value, std::uint64_t immediate);

  /// An effect that adds a number to the total of a step.
  void add_to_total(int value, std::uint64_t step);

  int as_number(int mask);
  int as_mask(int value);
  /// Promises that a number is finite and not zero.
  int as_ordinary(int value) { return *ordinary_.insert(value).first; }

  /// The f64 number that a value is known to be.
  std::optional<double> known(int value) const;

  /// For an opcode that is_fusable().
  int result_of(Opcode opcode, int a, int b, int c);

  LoopBody without_dead_code() &&;

 private:
  struct Hash {
    std::size_t operator()(const VectorOp& op) const noexcept;
  };

  int without_work(VectorOp::Kind kind, int a, int b, int c) const;
  int intern(const VectorOp& wanted);
  int times_or_zero(int a, int b);
  int masked(VectorOp::Kind kind, int mask, int value);

  LoopBody body_;
  std::unordered_map<VectorOp, int, Hash> positions_;
  std::unordered_map<int, int> masks_;  // Of the numbers that were made from one.
  std::unordered_set<int> ordinary_;
  DType dtype_;
  int zero_, one_, sign_, all_;
};

}  // namespace leangrad::detail
