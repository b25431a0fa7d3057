#include "cpu/avx2_assembler.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <cstddef>

#include "cpu/generated_loop.hpp"
#include "cpu/kernels.hpp"
#include "cpu/loop_registers.hpp"
#include "cpu/xbyak.hpp"

namespace leangrad::detail {
namespace {

constexpr int vector_bytes = 32;
// A window of this table is the mask for the first few lanes.
constexpr std::array<std::int32_t, 16> leading_ones = {-1, -1, -1, -1, -1, -1, -1, -1};

// rdi points to the operands and r8 to what is prefetched. rcx is the position, and rdx the end of
// the whole vectors. rsi is the count of elements, then of those left over, then their mask's
// address.
class Assembler : public Xbyak::CodeGenerator {
 public:
  Assembler(const LoopBody& body, DType dtype, std::vector<std::uint8_t>& buffer)
      : CodeGenerator(buffer.size(), buffer.data()),
        body_(body),
        homes_(assign_homes(body, result_.getIdx())),
        is_f64_(dtype == f64),
        element_bytes_(is_f64_ ? 8 : 4),
        lanes_(vector_bytes / element_bytes_) {
    endbr64();
    push(rbp);
    mov(rbp, rsp);
    sub(rsp, (homes_.stack_slots + 1) * vector_bytes);
    and_(rsp, -vector_bytes);
    prepare();
    loop();
    add_to_totals();
    vzeroupper();
    leave();
    ret();
  }

 private:
  using Kind = VectorOp::Kind;
  using Ymm = Xbyak::Ymm;

  void prepare() {
    for (int v = 0; v < std::ssize(body_); ++v) {
      if (body_[v].is_invariant) define(v);
      if (body_[v].kind != Kind::accumulate) continue;
      vxorps(target(v), target(v), target(v));
      settle(v);
    }
  }

  void loop() {
    Xbyak::Label again;
    Xbyak::Label tail;
    Xbyak::Label done;
    mov(r8, ptr[rdi + offsetof(LoopOperands, ahead)]);
    xor_(ecx, ecx);
    mov(rdx, rsi);
    and_(esi, lanes_ - 1);
    sub(rdx, rsi);
    jz(tail, T_NEAR);
    nop(-getSize() % vector_bytes);  // Aligns the loop.
    L(again);
    prefetcht1(ptr[r8 + rcx * (element_bytes_ / static_cast<int>(Pass::fetch_ratio))]);
    one_vector();
    add(rcx, lanes_);
    cmp(rcx, rdx);
    jb(again, T_NEAR);

    L(tail);
    imul(rsi, rsi, -element_bytes_);
    test(rsi, rsi);
    jz(done, T_NEAR);
    mov(rax, reinterpret_cast<std::uintptr_t>(leading_ones.data()) + vector_bytes);
    add(rsi, rax);
    is_tail_ = true;
    one_vector();
    L(done);
  }

  void one_vector() {
    for (int v = 0; v < std::ssize(body_); ++v) {
      if (body_[v].kind == Kind::store) {
        store(body_[v]);
      } else if (body_[v].kind == Kind::accumulate) {
        accumulate(v);
      } else if (!body_[v].is_invariant) {
        define(v);
      }
    }
  }

  void define(int v) {
    const auto [a, b, c] = body_[v].operands;
    if (a == VectorOp::none) {
      define_leaf(target(v), body_[v]);
    } else if (b == VectorOp::none) {
      unary(body_[v].kind, target(v), in_register(a, first_));
    } else if (c != VectorOp::none) {
      ternary(body_[v].kind, target(v), in_register(a, first_), in_register(b, second_), c);
    } else if (homes_.of[b].is_register) {
      binary(body_[v].kind, target(v), in_register(a, first_), target(b));
    } else {
      binary(body_[v].kind, target(v), in_register(a, first_), on_stack(b));
    }
    settle(v);
  }

  void define_leaf(const Ymm& to, const VectorOp& leaf) {
    if (leaf.kind == Kind::constant) {
      mov(rax, leaf.immediate);
      vmovq(low(to), rax);
      return vpbroadcastq(to, low(to));
    }
    point_to(offsetof(LoopOperands, reads), leaf);
    if (leaf.kind == Kind::broadcast) {
      is_f64_ ? vbroadcastsd(to, ptr[rax]) : vbroadcastss(to, ptr[rax]);
    } else if (leaf.kind == Kind::load_mask) {
      is_f64_ ? vpmovzxbq(to, ptr[rax + rcx]) : vpmovzxbd(to, ptr[rax + rcx]);
      vpxor(first_, first_, first_);
      is_f64_ ? vpcmpgtq(to, to, first_) : vpcmpgtd(to, to, first_);
    } else if (is_tail_) {
      vmaskmovps(to, tail_mask(), elements());
    } else {
      vmovups(to, elements());
    }
  }

  void unary(Kind kind, const Ymm& to, const Ymm& a) {
    if (kind == Kind::sqrt) return is_f64_ ? vsqrtpd(to, a) : vsqrtps(to, a);
    const std::uint8_t mode = kind == Kind::round ? 8 : kind == Kind::floor ? 9 : 10;
    is_f64_ ? vroundpd(to, a, mode) : vroundps(to, a, mode);
  }

  void binary(Kind kind, const Ymm& to, const Ymm& a, const Xbyak::Operand& b) {
    switch (kind) {
      case Kind::add:
        return is_f64_ ? vaddpd(to, a, b) : vaddps(to, a, b);
      case Kind::sub:
        return is_f64_ ? vsubpd(to, a, b) : vsubps(to, a, b);
      case Kind::mul:
        return is_f64_ ? vmulpd(to, a, b) : vmulps(to, a, b);
      case Kind::div:
        return is_f64_ ? vdivpd(to, a, b) : vdivps(to, a, b);
      case Kind::min:
        return is_f64_ ? vminpd(to, a, b) : vminps(to, a, b);
      case Kind::max:
        return is_f64_ ? vmaxpd(to, a, b) : vmaxps(to, a, b);
      case Kind::bit_and:
        return vandps(to, a, b);
      case Kind::bit_and_not:
        return vandnps(to, a, b);
      case Kind::bit_or:
        return vorps(to, a, b);
      case Kind::bit_xor:
        return vxorps(to, a, b);
      case Kind::equal:
        return is_f64_ ? vcmpeqpd(to, a, b) : vcmpeqps(to, a, b);
      case Kind::not_equal:
        return is_f64_ ? vcmpneqpd(to, a, b) : vcmpneqps(to, a, b);
      case Kind::less:
        return is_f64_ ? vcmplt_oqpd(to, a, b) : vcmplt_oqps(to, a, b);
      case Kind::less_equal:
        return is_f64_ ? vcmple_oqpd(to, a, b) : vcmple_oqps(to, a, b);
      default:  // Kind::unordered
        return is_f64_ ? vcmpunordpd(to, a, b) : vcmpunordps(to, a, b);
    }
  }

  void ternary(Kind kind, const Ymm& to, const Ymm& a, const Ymm& b, int c) {
    if (kind == Kind::blend) return vblendvps(to, in_register(c, result_), b, a);
    // These overwrite their third operand, which a later instruction may read.
    if (in_register(c, result_) != result_) vmovaps(result_, target(c));
    if (kind == Kind::mul_add) {
      is_f64_ ? vfmadd231pd(result_, a, b) : vfmadd231ps(result_, a, b);
    } else if (kind == Kind::mul_sub) {
      is_f64_ ? vfmsub231pd(result_, a, b) : vfmsub231ps(result_, a, b);
    } else {
      is_f64_ ? vfnmadd231pd(result_, a, b) : vfnmadd231ps(result_, a, b);
    }
    if (to != result_) vmovaps(to, result_);
  }

  void store(const VectorOp& effect) {
    const Ymm value = in_register(effect.operands[0], first_);
    point_to(offsetof(LoopOperands, blocks), effect);
    is_tail_ ? vmaskmovps(elements(), tail_mask(), value) : vmovups(elements(), value);
  }

  // Sums are in f64 for either type.
  void accumulate(int v) {
    Ymm term = in_register(body_[v].operands[0], first_);
    if (is_tail_) {
      vandps(first_, term, tail_mask());
      term = first_;
    }
    if (!is_f64_) {
      vextractf128(low(second_), term, 1);
      vcvtps2pd(second_, low(second_));
      vcvtps2pd(first_, low(term));
      vaddpd(first_, first_, second_);
      term = first_;
    }
    vaddpd(target(v), in_register(v, result_), term);
    settle(v);
  }

  void add_to_totals() {
    for (int v = 0; v < std::ssize(body_); ++v) {
      if (body_[v].kind != Kind::accumulate) continue;
      const Ymm sums = in_register(v, first_);
      const Xbyak::Xmm total = low(second_);
      vextractf128(total, sums, 1);
      vaddpd(total, total, low(sums));
      vhaddpd(total, total, total);
      point_to(offsetof(LoopOperands, totals), body_[v]);
      vaddsd(total, total, ptr[rax]);
      vmovsd(ptr[rax], total);
    }
  }

  // A value that lives on the stack is computed in `result_`, and then settled there.
  Ymm target(int v) const { return homes_.of[v].is_register ? Ymm(homes_.of[v].index) : result_; }
  void settle(int v) {
    if (!homes_.of[v].is_register) vmovaps(on_stack(v), result_);
  }
  Ymm in_register(int v, const Ymm& spare) {
    if (homes_.of[v].is_register) return target(v);
    vmovaps(spare, on_stack(v));
    return spare;
  }
  Xbyak::Address on_stack(int v) const { return ptr[rsp + homes_.of[v].index * vector_bytes]; }

  void point_to(std::size_t list, const VectorOp& user) {
    mov(rax, ptr[rdi + list + user.immediate * sizeof(void*)]);
  }
  Xbyak::Address elements() const { return ptr[rax + rcx * element_bytes_]; }
  Ymm tail_mask() {
    vmovups(second_, ptr[rsi]);
    return second_;
  }
  static Xbyak::Xmm low(const Ymm& whole) { return Xbyak::Xmm(whole.getIdx()); }

  const Ymm result_{13}, first_{14}, second_{15};  // The other registers hold values.
  const LoopBody& body_;
  Homes homes_;
  bool is_f64_;
  int element_bytes_;
  int lanes_;
  bool is_tail_ = false;
};

}  // namespace

bool can_assemble_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

std::vector<std::uint8_t> assemble_avx2(const LoopBody& body, DType dtype) {
  constexpr std::size_t most_bytes_each = 256;
  std::vector<std::uint8_t> code((body.size() + 1) * most_bytes_each);
  code.resize(Assembler(body, dtype, code).getSize());
  return code;
}

}  // namespace leangrad::detail

#else

namespace leangrad::detail {

bool can_assemble_avx2() { return false; }
std::vector<std::uint8_t> assemble_avx2(const LoopBody& /*body*/, DType /*dtype*/) { return {}; }

}  // namespace leangrad::detail

#endif
