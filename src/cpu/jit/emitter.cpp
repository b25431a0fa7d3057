#include "cpu/jit/emitter.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <cstring>

// The form of an instruction for this width and a dtype.
#define LEANGRAD_TYPED(dtype, name, ...)                                                    \
  (width_ == one_element ? ((dtype) == f64 ? name##sd(__VA_ARGS__) : name##ss(__VA_ARGS__)) \
                         : ((dtype) == f64 ? name##pd(__VA_ARGS__) : name##ps(__VA_ARGS__)))

namespace leangrad::detail {

Emitter::Emitter(const MachineBody& body, const Allocation& allocation, Width width,
                 const Xbyak::RegExp& slots, std::span<std::uint8_t> buffer)
    : CodeGenerator(buffer.size(), buffer.data()),
      body_(body),
      allocation_(allocation),
      width_(width),
      scratch_(vector(value_registers(width))),
      slots_(slots),
      constants_(body.size()) {
  Xbyak::Label start;
  endbr64();
  jmp(start, T_NEAR);
  nop(-getSize() % width);
  for (std::size_t v = 0; v < body.size(); ++v) {
    if (body[v].kind != Kind::constant) continue;
    constants_[v] = getCurr();
    for (int bytes = 0; bytes < width; bytes += sizeof(std::uint64_t))
      std::memcpy(&buffer[getSize() + bytes], &body[v].immediate, sizeof(std::uint64_t));
    setSize(getSize() + width);
  }
  L(start);
}

void Emitter::emit(std::span<const Step> steps) {
  for (const Step& step : steps) {
    const MachineOp& op = body_[step.value];
    if (step.action != Step::Action::compute) {
      move(step);
    } else if (op.is_effect() || op.operands[0] == MachineOp::none) {
      access(op, step);
    } else if (step.operands[1] == Allocation::in_memory) {
      compute(op, step, memory_of(op.operands[1]));
    } else {
      compute(op, step, vector(step.operands[1]));
    }
  }
}

Emitter::Vector Emitter::vector(int index) const {
  if (width_ == one_element) return Xbyak::Xmm(index);
  return width_ == avx2 ? Vector(Xbyak::Ymm(index)) : Vector(Xbyak::Zmm(index));
}

Xbyak::Address Emitter::memory_of(int value) {
  if (body_[value].kind == Kind::constant) return ptr[rip + constants_[value]];
  return ptr[slots_ + allocation_.slot_of[value] * width_];
}

void Emitter::mask_from_k1(const Vector& to, DType dtype) {
  dtype == f64 ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
}

void Emitter::move(const Step& step) {
  const Vector x = vector(step.held_in);
  const MachineOp& op = body_[step.value];
  if (op.kind == Kind::constant && op.immediate == 0) return vxorps(x, x, x);
  const Xbyak::Address memory = memory_of(step.value);
  if (step.action == Step::Action::spill)
    return width_ == one_element ? vmovsd(memory, x) : vmovaps(memory, x);
  width_ == one_element ? vmovsd(x, memory) : vmovaps(x, memory);
}

void Emitter::compute(const MachineOp& op, const Step& step, const Xbyak::Operand& b) {
  const Vector to = vector(step.held_in);
  const Vector a = vector(step.operands[0]);
  const DType dtype = op.dtype;
  // clang-format off
  switch (op.kind) {
    case Kind::add: return LEANGRAD_TYPED(dtype, vadd, to, a, b);
    case Kind::sub: return LEANGRAD_TYPED(dtype, vsub, to, a, b);
    case Kind::mul: return LEANGRAD_TYPED(dtype, vmul, to, a, b);
    case Kind::div: return LEANGRAD_TYPED(dtype, vdiv, to, a, b);
    case Kind::min: return LEANGRAD_TYPED(dtype, vmin, to, a, b);
    case Kind::max: return LEANGRAD_TYPED(dtype, vmax, to, a, b);
    case Kind::bit_and: return vandps(to, a, b);
    case Kind::bit_and_not: return vandnps(to, a, b);
    case Kind::bit_or: return vorps(to, a, b);
    case Kind::bit_xor: return vxorps(to, a, b);
    case Kind::equal: return compare(dtype, to, a, b, 0x00);
    case Kind::not_equal: return compare(dtype, to, a, b, 0x04);
    case Kind::less: return compare(dtype, to, a, b, 0x11);
    case Kind::less_equal: return compare(dtype, to, a, b, 0x12);
    case Kind::unordered: return compare(dtype, to, a, b, 0x03);
    case Kind::round: return round_to_integer(dtype, to, a, 8);
    case Kind::floor: return round_to_integer(dtype, to, a, 9);
    case Kind::ceil: return round_to_integer(dtype, to, a, 10);
    case Kind::convert: return dtype == f64 ? vcvtss2sd(to, a, a) : vcvtsd2ss(to, a, a);
    case Kind::low_bits_as_exponent: return vpsllq(to, a, 52);
    case Kind::sqrt:
      if (width_ == one_element) return dtype == f64 ? vsqrtsd(to, a, a) : vsqrtss(to, a, a);
      return dtype == f64 ? vsqrtpd(to, a) : vsqrtps(to, a);
    default: return ternary(op, to, a, b, vector(step.operands[2]));
  }
  // clang-format on
}

void Emitter::compare(DType dtype, const Vector& to, const Vector& a, const Xbyak::Operand& b,
                      std::uint8_t predicate) {
  if (width_ == avx512) {
    dtype == f64 ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
    return mask_from_k1(to, dtype);
  }
  LEANGRAD_TYPED(dtype, vcmp, to, a, b, predicate);
  // Straight-line code mixes the dtypes, so each of its masks has 64 bits.
  if (width_ == one_element && dtype == f32) vmovsldup(to, to);
}

void Emitter::round_to_integer(DType dtype, const Vector& to, const Vector& a, std::uint8_t mode) {
  if (width_ == one_element)
    return dtype == f64 ? vroundsd(to, a, a, mode) : vroundss(to, a, a, mode);
  if (width_ == avx2) return dtype == f64 ? vroundpd(to, a, mode) : vroundps(to, a, mode);
  dtype == f64 ? vrndscalepd(to, a, mode) : vrndscaleps(to, a, mode);
}

void Emitter::ternary(const MachineOp& op, const Vector& to, const Vector& a,
                      const Xbyak::Operand& b, const Vector& c) {
  if (op.kind == Kind::blend && width_ != avx512) return vblendvps(to, c, b, a);
  // These overwrite their third operand, which a later instruction may read.
  const Vector sum = to == c || (to != a && to != b) ? to : scratch_;
  if (sum != c) vmovaps(sum, c);
  if (op.kind == Kind::blend) vpternlogd(sum, a, b, 0xB8);
  if (op.kind == Kind::mul_add) LEANGRAD_TYPED(op.dtype, vfmadd231, sum, a, b);
  if (op.kind == Kind::mul_sub) LEANGRAD_TYPED(op.dtype, vfmsub231, sum, a, b);
  if (sum != to) vmovaps(to, sum);
}

}  // namespace leangrad::detail

#undef LEANGRAD_TYPED

#endif
