#include "cpu/jit/emitter.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <algorithm>
#include <bit>
#include <cstring>

namespace leangrad::detail {

// The form of an instruction for the lanes and the dtype of `op`.
#define LEANGRAD_TYPED(name, ...)                                                     \
  (op.is_vector() ? (op.dtype == f64 ? name##pd(__VA_ARGS__) : name##ps(__VA_ARGS__)) \
                  : (op.dtype == f64 ? name##sd(__VA_ARGS__) : name##ss(__VA_ARGS__)))

Emitter::Emitter(const MachineBody& body, const Allocation& allocation, Width width,
                 const Xbyak::RegExp& slots, std::span<std::uint8_t> buffer)
    : CodeGenerator(buffer.size(), buffer.data()),
      body_(body),
      allocation_(allocation),
      width_(width),
      scratch_(vector(value_registers(width))),
      slots_(slots),
      constants_(body.ops.size()) {
  Xbyak::Label start;
  endbr64();
  jmp(start, T_NEAR);
  nop(-getSize() % width);
  const auto store = [&](int value, int bytes) {
    if (constants_[value] != nullptr) return;
    constants_[value] = getCurr();
    for (; bytes > 0; bytes -= sizeof(std::uint64_t)) dq(body.ops[value].immediate);
  };
  // Only a vector instruction that reads a constant in place needs it in every lane.
  for (const MachineOp& op : body.ops) {
    for (const int operand : std::span(op.operands).subspan(1)) {
      if (op.is_vector() && operand != MachineOp::none && body.ops[operand].kind == Kind::constant)
        store(operand, width);
    }
  }
  for (int v = 0; v < std::ssize(body.ops); ++v) {
    const MachineOp& op = body.ops[v];
    if (op.kind == Kind::constant || (op.kind == Kind::permute && op.dtype == f32))
      store(v, sizeof(std::uint64_t));
  }
  L(start);
}

void Emitter::emit(std::span<const Step> steps) {
  for (const Step& step : steps) {
    if (step.action != Step::Action::compute) {
      move(step);
      continue;
    }
    const MachineOp& op = body_.ops[step.value];
    if (op.kind == Kind::fetch || op.kind == Kind::assign) {
      move_variable(op, step);
    } else if (!op.is_computation()) {
      access(op, step);
    } else if (step.operands[2] == Allocation::in_memory) {
      add_memory_to_product(op, step);
    } else if (step.operands[1] == Allocation::in_memory) {
      compute(op, step, memory_of(op.operands[1]));
    } else {
      compute(op, step, holding(op, step.operands[1]));
    }
  }
}

Xbyak::Address Emitter::memory_of(int value) {
  return body_.ops[value].kind == Kind::constant ? constant_of(value)
                                                 : slot(allocation_.slot_of[value]);
}

Emitter::Vector Emitter::vector(int index) const {
  return width_ == avx2 ? Vector(Xbyak::Ymm(index)) : Vector(Xbyak::Zmm(index));
}

Emitter::Vector Emitter::holding(const MachineOp& op, int index) const {
  return op.lanes == MachineOp::scalar ? Xbyak::Xmm(index) : vector(index);
}

void Emitter::mask_from_k1(const Vector& to, DType dtype) {
  dtype == f64 ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
}

void Emitter::move(const Step& step) {
  using enum Step::Action;
  if (step.action == load_variable) return vmovaps(vector(step.held_in), slot(step.value));
  if (step.action == store_variable) return vmovaps(slot(step.value), vector(step.held_in));
  const MachineOp& op = body_.ops[step.value];
  const Vector x = holding(op, step.held_in);
  if (op.kind == Kind::constant)
    return op.immediate == 0 ? vxorps(x, x, x) : vbroadcastsd(whole(x), constant_of(step.value));
  const Xbyak::Address memory = slot(allocation_.slot_of[step.value]);
  step.action == spill ? vmovaps(memory, x) : vmovaps(x, memory);
}

void Emitter::move_variable(const MachineOp& op, const Step& step) {
  const Vector x = holding(op, op.kind == Kind::fetch ? step.held_in : step.operands[0]);
  if (step.variable_in == Allocation::in_memory)
    return op.kind == Kind::fetch ? vmovaps(x, slot(op.variable)) : vmovaps(slot(op.variable), x);
  const Vector variable = holding(op, step.variable_in);
  op.kind == Kind::fetch ? vmovaps(x, variable) : vmovaps(variable, x);
}

void Emitter::compute(const MachineOp& op, const Step& step, const Xbyak::Operand& b) {
  const Vector to = holding(op, step.held_in);
  const Vector a = holding(op, step.operands[0]);
  const bool is_f64 = op.dtype == f64;
  const auto immediate = static_cast<std::uint8_t>(op.immediate);
  // clang-format off
  switch (op.kind) {
    case Kind::add: return LEANGRAD_TYPED(vadd, to, a, b);
    case Kind::sub: return LEANGRAD_TYPED(vsub, to, a, b);
    case Kind::mul: return LEANGRAD_TYPED(vmul, to, a, b);
    case Kind::div: return LEANGRAD_TYPED(vdiv, to, a, b);
    case Kind::min: return LEANGRAD_TYPED(vmin, to, a, b);
    case Kind::max: return LEANGRAD_TYPED(vmax, to, a, b);
    case Kind::bit_and: return vandps(to, a, b);
    case Kind::bit_and_not: return vandnps(to, a, b);
    case Kind::bit_or: return vorps(to, a, b);
    case Kind::bit_xor: return vxorps(to, a, b);
    case Kind::add_bits: return is_f64 ? vpaddq(to, a, b) : vpaddd(to, a, b);
    case Kind::sub_bits: return is_f64 ? vpsubq(to, a, b) : vpsubd(to, a, b);
    case Kind::shift_left: return is_f64 ? vpsllq(to, a, immediate) : vpslld(to, a, immediate);
    case Kind::shift_right: return is_f64 ? vpsrlq(to, a, immediate) : vpsrld(to, a, immediate);
    case Kind::equal: return compare(op, to, a, b, 0x00);
    case Kind::not_equal: return compare(op, to, a, b, 0x04);
    case Kind::less: return compare(op, to, a, b, 0x11);
    case Kind::less_equal: return compare(op, to, a, b, 0x12);
    case Kind::unordered: return compare(op, to, a, b, 0x03);
    case Kind::round: return round_to_integer(op, to, a, 8);
    case Kind::floor: return round_to_integer(op, to, a, 9);
    case Kind::ceil: return round_to_integer(op, to, a, 10);
    case Kind::convert: return convert(op, to, a);
    case Kind::permute: return permute(op, step);
    case Kind::merge: return is_f64 ? vblendpd(to, a, b, immediate) : vblendps(to, a, b, immediate);
    case Kind::interleave: return immediate == 0 ? vunpcklpd(to, a, b) : vunpckhpd(to, a, b);
    case Kind::join_halves: return vperm2f128(whole(to), whole(a), b, immediate == 0 ? 0x20 : 0x31);
    case Kind::sqrt:
      if (op.is_vector()) return is_f64 ? vsqrtpd(to, a) : vsqrtps(to, a);
      return is_f64 ? vsqrtsd(to, a, a) : vsqrtss(to, a, a);
    default: return ternary(op, to, a, b, holding(op, step.operands[2]));
  }
  // clang-format on
}

void Emitter::compare(const MachineOp& op, const Vector& to, const Vector& a,
                      const Xbyak::Operand& b, std::uint8_t predicate) {
  if (width_ != avx512) return LEANGRAD_TYPED(vcmp, to, a, b, predicate);
  op.dtype == f64 ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
  mask_from_k1(to, op.dtype);
}

void Emitter::round_to_integer(const MachineOp& op, const Vector& to, const Vector& a,
                               std::uint8_t mode) {
  const bool is_f64 = op.dtype == f64;
  if (!op.is_vector()) return is_f64 ? vroundsd(to, a, a, mode) : vroundss(to, a, a, mode);
  if (width_ == avx2) return is_f64 ? vroundpd(to, a, mode) : vroundps(to, a, mode);
  is_f64 ? vrndscalepd(to, a, mode) : vrndscaleps(to, a, mode);
}

void Emitter::convert(const MachineOp& op, const Vector& to, const Vector& a) {
  if (op.is_vector()) return op.dtype == f64 ? vcvtps2pd(to, low(a)) : vcvtpd2ps(low(to), a);
  op.dtype == f64 ? vcvtss2sd(to, a, a) : vcvtsd2ss(to, a, a);
}

// Moves within the halves of a vector are the quickest, and then those of whole halves.
void Emitter::permute(const MachineOp& op, const Step& step) {
  const Xbyak::Ymm to(step.held_in);
  const Xbyak::Ymm a(step.operands[0]);
  const bool is_f64 = op.dtype == f64;
  const unsigned half = is_f64 ? 2 : 4;
  const auto sources = std::bit_cast<Permutation>(op.immediate);
  const auto is_always = [&](auto source_for) {
    for (unsigned i = 0; i < 2 * half; ++i) {
      if (sources[i] != any_lane && sources[i] != source_for(i)) return false;
    }
    return true;
  };
  const auto packed = [&](unsigned bits) {
    unsigned fields = 0;
    for (unsigned i = 0; i < 4; ++i) fields |= sources[i] % (1U << bits) << bits * i;
    return static_cast<std::uint8_t>(fields);
  };

  if (is_always([](unsigned i) { return i; })) return vmovaps(to, a);
  if (is_always([&](unsigned i) { return i / half * half + sources[is_f64 ? i : i % 4] % half; }))
    return is_f64 ? vpermilpd(to, a, packed(1)) : vpermilps(to, a, packed(2));
  if (is_always([](unsigned /*i*/) { return 0U; }))
    return is_f64 ? vbroadcastsd(to, low(a)) : vbroadcastss(to, low(a));
  if (is_always([&](unsigned i) { return i ^ half; })) return vperm2f128(to, a, a, 1);
  if (is_f64) return vpermpd(to, a, packed(2));
  vpmovzxbd(scratch_, constant_of(step.value));
  vpermps(to, whole(scratch_), a);
}

void Emitter::ternary(const MachineOp& op, const Vector& to, const Vector& a,
                      const Xbyak::Operand& b, const Vector& c) {
  if (op.kind == Kind::blend && width_ != avx512) return vblendvps(to, c, b, a);
  if (op.kind == Kind::mul_add && to != c && to == a) return LEANGRAD_TYPED(vfmadd132, to, c, b);
  if (op.kind == Kind::mul_add && to != c && to == b) return LEANGRAD_TYPED(vfmadd132, to, c, a);
  // These overwrite their third operand, which a later instruction may read.
  const Vector sum = to == c || (to != a && to != b) ? to : holding(op, scratch_.getIdx());
  if (sum != c) vmovaps(sum, c);
  op.kind == Kind::blend ? vpternlogd(sum, a, b, 0xB8) : LEANGRAD_TYPED(vfmadd231, sum, a, b);
  if (sum != to) vmovaps(to, sum);
}

void Emitter::add_memory_to_product(const MachineOp& op, const Step& step) {
  const Vector to = holding(op, step.held_in);
  Vector a = holding(op, step.operands[0]), b = holding(op, step.operands[1]);
  if (to == b) std::swap(a, b);
  if (to != a) vmovaps(to, a);
  LEANGRAD_TYPED(vfmadd213, to, b, memory_of(op.operands[2]));
}

#undef LEANGRAD_TYPED

}  // namespace leangrad::detail

#endif
