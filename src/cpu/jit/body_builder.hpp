// Lowers kernel steps to machine-like instructions, and never adds the same one twice.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "cpu/jit/machine_op.hpp"
#include "kernel/ir/opcode.hpp"

namespace leangrad::detail {

class BodyBuilder {
 public:
  using enum MachineOp::Kind;

  explicit BodyBuilder(DType dtype);

  /// The dtype of the instructions to come. Masks serve either one.
  DType dtype() const { return dtype_; }
  void set_dtype(DType dtype);
  /// A number of the dtype `from`, in the present one.
  int converted(int value, DType from);

  int number(double value);
  /// The mask that is set everywhere.
  int all() const { return all_; }
  int leaf(MachineOp::Kind kind, std::uint64_t immediate);
  int op(MachineOp::Kind kind, int a, int b = MachineOp::none, int c = MachineOp::none);
  /// An instruction that keeps its place, since it reads or writes memory that changes.
  int effect(MachineOp::Kind kind, int value, std::uint64_t immediate);

  /// An effect that adds a number to the total of a step.
  void add_to_total(int value, std::uint64_t step);

  int as_number(int mask);
  int as_mask(int value);
  /// Promises that a number is finite and not zero.
  int as_ordinary(int value) { return *ordinary_.insert(value).first; }

  /// The number that a value is known to be.
  std::optional<double> known(int value) const { return known(value, dtype_); }

  /// For an opcode that is_fusable().
  int result_of(Opcode opcode, int a, int b, int c);

  MachineBody without_dead_code() &&;

 private:
  struct Hash {
    std::size_t operator()(const MachineOp& op) const noexcept;
  };

  std::optional<double> known(int value, DType dtype) const;
  int without_work(MachineOp::Kind kind, int a, int b, int c) const;
  int intern(const MachineOp& wanted);
  int times_or_zero(int a, int b);
  int masked(MachineOp::Kind kind, int mask, int value);

  MachineBody body_;
  std::unordered_map<MachineOp, int, Hash> positions_;
  std::unordered_map<int, int> masks_;  // Of the numbers that were made from one.
  std::unordered_set<int> ordinary_;
  DType dtype_;
  int zero_, one_, sign_, all_;
};

}  // namespace leangrad::detail
