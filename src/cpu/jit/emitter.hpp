// Chooses the x86-64 instructions for a body, at any width and in either dtype.
#pragma once

#ifdef LEANGRAD_HAS_XBYAK

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// Under its own name it would clash with another version of it in the same program.
#define Xbyak leangrad_xbyak
#include <xbyak/xbyak.h>

#include "cpu/jit/register_allocator.hpp"

namespace leangrad::detail {

/// A subclass writes the function around the body, and says how its operands are reached.
/// A mask is a whole register at every width, so with AVX-512 k1 only helps to make one.
class Emitter : public Xbyak::CodeGenerator {
 public:
  /// The bytes of a vector.
  enum Width : std::uint8_t { avx2 = 32, avx512 = 64 };

  /// How many registers hold values. The others are scratch.
  static int value_registers(Width width) { return width == avx2 ? 14 : 30; }

 protected:
  using Kind = MachineOp::Kind;
  using Step = Allocation::Step;
  using Vector = Xbyak::Xmm;  // Of any width.

  /// Starts a function, which must be placed at a multiple of the width, with a jump over its
  /// constants. Variables and spilled values lie from the address `slots` on.
  Emitter(const MachineBody& body, const Allocation& allocation, Width width,
          const Xbyak::RegExp& slots, std::span<std::uint8_t> buffer);

  void emit(std::span<const Step> steps);

  /// Emits an instruction that is no computation, and does not just move a variable.
  virtual void access(const MachineOp& op, const Step& step) = 0;

  Vector vector(int index) const;
  static Xbyak::Xmm low(const Vector& x) { return Xbyak::Xmm(x.getIdx()); }
  /// Xbyak takes a Zmm as a Ymm of another kind.
  static Xbyak::Ymm whole(const Vector& x) {
    return Xbyak::Ymm(x.getIdx(), x.getKind(), x.getBit());
  }

  Xbyak::Address slot(int number) { return ptr[slots_ + number * width_]; }

  /// The bytes that a constant or a permutation has before the code.
  Xbyak::Address constant_of(int value) { return ptr[rip + constants_[value]]; }

  void mask_from_k1(const Vector& to, DType dtype);

  const MachineBody& body_;
  const Allocation& allocation_;
  const Width width_;
  const Vector scratch_;

 private:
  Vector holding(const MachineOp& op, int index) const;
  Xbyak::Address memory_of(int value);
  void move(const Step& step);
  void add_memory_to_product(const MachineOp& op, const Step& step);
  void move_variable(const MachineOp& op, const Step& step);
  void compute(const MachineOp& op, const Step& step, const Xbyak::Operand& b);
  void compare(const MachineOp& op, const Vector& to, const Vector& a, const Xbyak::Operand& b,
               std::uint8_t predicate);
  void round_to_integer(const MachineOp& op, const Vector& to, const Vector& a, std::uint8_t mode);
  void convert(const MachineOp& op, const Vector& to, const Vector& a);
  void permute(const MachineOp& op, const Step& step);
  void ternary(const MachineOp& op, const Vector& to, const Vector& a, const Xbyak::Operand& b,
               const Vector& c);

  Xbyak::RegExp slots_;
  std::vector<const std::uint8_t*> constants_;  // By value.
};

}  // namespace leangrad::detail

#endif
