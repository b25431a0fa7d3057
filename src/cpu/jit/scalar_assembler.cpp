#include "cpu/jit/scalar_assembler.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <limits>
#include <map>
#include <string_view>

#include "cpu/dispatch.hpp"
#include "cpu/jit/straight_line.hpp"
#include "cpu/jit/xbyak.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad::detail {
namespace {

// A load cannot take its bytes from narrower or masked stores that are still under way. So one or
// two elements go one at a time, as uniform operands with a whole vector of results.
void call_kernel(TypedKernels::Map kernel, double* a, std::size_t count) {
  constexpr std::int64_t gap = StraightLine::most_elements;
  if (count > 2)
    return kernel({a, false}, {a + gap, false}, {a + 2 * gap, false}, {a + 3 * gap, count});
  static constinit std::atomic<std::size_t> known_lanes = 0;
  if (known_lanes == 0) known_lanes = instruction_set() == "avx512" ? 8 : 4;
  const std::size_t lanes = known_lanes;
  for (const double* end = a + count; a != end; ++a)
    kernel({a, true}, {a + gap, true}, {a + 2 * gap, true}, {a + 3 * gap, lanes});
}

// rbx points to the bases, rbp to base 0, and rdx to the base that was used last.
// When a register is needed, the value whose next use is furthest off gives its up.
class ScalarAssembler : public Xbyak::CodeGenerator {
 public:
  ScalarAssembler(const LoopBody& body, std::span<std::uint8_t> buffer)
      : CodeGenerator(buffer.size(), buffer.data()), body_(body), values_(body.size()) {
    holders_.fill(VectorOp::none);
    for (int v = static_cast<int>(body.size()) - 1; v >= 0; --v) {
      for (const int operand : body[v].operands) {
        if (operand != VectorOp::none) values_[operand].uses.push_back(v);
      }
    }
    endbr64();
    push(rbx);
    push(rbp);
    push(rax);  // Aligns the stack.
    mov(rbx, rdi);
    mov(rbp, ptr[rbx]);
    for (int v = 0; v < std::ssize(body); ++v) emit(v);
    pop(rax);
    pop(rbp);
    pop(rbx);
    ret();
    for (auto& [bits, label] : constants_) {
      L(label);
      dq(bits);
    }
    dq(0);  // A bitwise instruction reads two.
  }

  std::size_t room() const { return room_; }

 private:
  using Kind = VectorOp::Kind;
  using Xmm = Xbyak::Xmm;
  static constexpr int nowhere = -1;

  struct Whereabouts {
    std::vector<int> uses;  // Those to come, the next one last.
    int in_register = nowhere;
    int in_room = nowhere;
  };

  void emit(int v) {
    const VectorOp& op = body_[v];
    if (op.kind == Kind::constant) return;
    std::array<Xmm, 3> from;
    const int second = op.operands[1];
    const bool reads_constant = second != VectorOp::none && body_[second].kind == Kind::constant;
    // Operands that are next used now are the last to be evicted, so each stays where it is put.
    for (std::size_t i = 0; i < from.size() && op.operands[i] != VectorOp::none; ++i) {
      if (i != 1 || !reads_constant) from[i] = fetch(op.operands[i]);
    }
    for (const int operand : op.operands) {
      if (operand != VectorOp::none) note_use(operand);
    }
    if (op.kind == Kind::call) return call_if(from[0], std::bit_cast<KernelRequest>(op.immediate));
    if (op.is_effect()) return store(op, from[0]);
    // The result may take the register of an operand, which is then still there to be read.
    const Xmm to = take_register(v);
    if (reads_constant) return compute(op, to, from[0], constant(second), from[2]);
    compute(op, to, from[0], from[1], from[2]);
  }

  Xbyak::Address constant(int v) { return ptr[rip + constants_[body_[v].immediate]]; }

  void compute(const VectorOp& op, const Xmm& to, const Xmm& a, const Xbyak::Operand& b,
               const Xmm& c) {
    // clang-format off
    switch (op.kind) {
      case Kind::load: return vmovsd(to, ptr[locate(op)]);
      case Kind::load_mask: return load_mask(op, to);
      case Kind::add: return vaddsd(to, a, b);
      case Kind::sub: return vsubsd(to, a, b);
      case Kind::mul: return vmulsd(to, a, b);
      case Kind::div: return vdivsd(to, a, b);
      case Kind::sqrt: return vsqrtsd(to, a, a);
      case Kind::min: return vminsd(to, a, b);
      case Kind::max: return vmaxsd(to, a, b);
      case Kind::round: return vroundsd(to, a, a, 8);
      case Kind::floor: return vroundsd(to, a, a, 9);
      case Kind::ceil: return vroundsd(to, a, a, 10);
      case Kind::bit_and: return vandpd(to, a, b);
      case Kind::bit_and_not: return vandnpd(to, a, b);
      case Kind::bit_or: return vorpd(to, a, b);
      case Kind::bit_xor: return vxorpd(to, a, b);
      case Kind::equal: return vcmpeqsd(to, a, b);
      case Kind::not_equal: return vcmpneqsd(to, a, b);
      case Kind::less: return vcmplt_oqsd(to, a, b);
      case Kind::less_equal: return vcmple_oqsd(to, a, b);
      case Kind::unordered: return vcmpunordsd(to, a, b);
      case Kind::low_bits_as_exponent: return vpsllq(to, a, 52);
      default: break;
    }
    // clang-format on
    if (op.kind == Kind::blend) {
      if (b.isMEM()) vmovsd(spare_, b.getAddress());
      return vblendvpd(to, c, b.isMEM() ? spare_ : b, a);
    }
    const Xmm sum = to == c || (to != a && to != b) ? to : spare_;
    if (sum != c) vmovapd(sum, c);
    if (op.kind == Kind::mul_add) vfmadd231sd(sum, a, b);
    if (op.kind == Kind::mul_sub) vfmsub231sd(sum, a, b);
    if (sum != to) vmovapd(to, sum);
  }

  Xbyak::RegExp locate(const VectorOp& op) {
    const auto address = std::bit_cast<detail::Address>(op.immediate);
    if (address.base == 0) return rbp + address.bytes;
    if (std::exchange(last_base_, address.base) != address.base)
      mov(rdx, ptr[rbx + address.base * sizeof(void*)]);
    return rdx + address.bytes;
  }

  static std::uint8_t bits_of(const VectorOp& op) {
    const unsigned bit = std::bit_cast<detail::Address>(op.immediate).bit;
    return bit == detail::Address::whole_byte ? 0xFF : 1U << bit;
  }

  void load_mask(const VectorOp& op, const Xmm& to) {
    movzx(eax, byte[locate(op)]);
    and_(eax, bits_of(op));
    neg(rax);
    sbb(rax, rax);
    vmovq(to, rax);
  }

  void store(const VectorOp& op, const Xmm& value) {
    const Xbyak::RegExp place = locate(op);
    if (op.kind == Kind::store) return vmovsd(ptr[place], value);
    vmovd(eax, value);
    if (bits_of(op) == 0xFF) {
      and_(eax, 1);
      return mov(ptr[place], al);
    }
    xor_(al, ptr[place]);
    and_(eax, bits_of(op));
    xor_(ptr[place], al);
  }

  void call_if(const Xmm& mask, KernelRequest request) {
    Xbyak::Label skipped;
    for (int i = 0; i < std::ssize(holders_); ++i) evict(i);
    last_base_ = 0;
    vmovd(eax, mask);
    test(eax, eax);
    jz(skipped);
    mov(rdi, reinterpret_cast<std::uintptr_t>(kernels_for(f64).map[request.opcode]));
    mov(rsi, rbp);
    mov(edx, request.count);
    mov(rax, reinterpret_cast<std::uintptr_t>(call_kernel));
    call(rax);
    L(skipped);
  }

  Xmm fetch(int v) {
    if (values_[v].in_register != nowhere) return Xmm(values_[v].in_register);
    const Xmm to = take_register(v);
    if (body_[v].kind != Kind::constant) {
      vmovsd(to, ptr[rbp + values_[v].in_room * sizeof(double)]);
    } else if (body_[v].immediate == 0) {
      vxorpd(to, to, to);
    } else {
      vmovsd(to, constant(v));
    }
    return to;
  }

  void note_use(int v) {
    Whereabouts& value = values_[v];
    value.uses.pop_back();
    if (!value.uses.empty()) return;
    if (value.in_register != nowhere) holders_[value.in_register] = VectorOp::none;
    if (value.in_room != nowhere) free_room_.push_back(value.in_room);
  }

  Xmm take_register(int v) {
    const auto next_use = [&](int holder) {
      return holder == VectorOp::none ? std::numeric_limits<int>::max()
                                      : values_[holder].uses.back();
    };
    const auto chosen =
        static_cast<int>(std::ranges::max_element(holders_, {}, next_use) - holders_.begin());
    evict(chosen);
    holders_[chosen] = v;
    return Xmm(values_[v].in_register = chosen);
  }

  void evict(int chosen) {
    const int v = std::exchange(holders_[chosen], VectorOp::none);
    if (v == VectorOp::none) return;
    Whereabouts& value = values_[v];
    value.in_register = nowhere;
    if (value.in_room != nowhere || body_[v].kind == Kind::constant) return;
    if (free_room_.empty()) free_room_.push_back(static_cast<int>(room_++));
    value.in_room = free_room_.back();
    free_room_.pop_back();
    vmovsd(ptr[rbp + value.in_room * sizeof(double)], Xmm(chosen));
  }

  const LoopBody& body_;
  std::vector<Whereabouts> values_;
  std::array<int, 15> holders_ = {};
  const Xmm spare_{15};
  std::vector<int> free_room_;
  std::map<std::uint64_t, Xbyak::Label> constants_;  // They lie after the code.
  std::size_t room_ = StraightLine::call_room;
  std::uint16_t last_base_ = 0;
};

}  // namespace

std::size_t assemble_straight_line(const LoopBody& body, std::vector<std::uint8_t>& code) {
  constexpr std::size_t most_bytes_each = 128;
  constexpr std::size_t most_bytes_around = 256;
  const std::size_t start = code.size();
  code.resize(start + body.size() * most_bytes_each + most_bytes_around);
  const ScalarAssembler assembler(body, std::span(code).subspan(start));
  code.resize(start + assembler.getSize());
  return assembler.room();
}

}  // namespace leangrad::detail

#else

std::size_t leangrad::detail::assemble_straight_line(const LoopBody& /*body*/,
                                                     std::vector<std::uint8_t>& /*code*/) {
  return 0;
}

#endif
