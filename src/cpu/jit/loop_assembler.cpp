#include "cpu/jit/loop_assembler.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "cpu/jit/generated_loop.hpp"
#include "cpu/jit/loop_registers.hpp"
#include "cpu/jit/xbyak.hpp"
#include "cpu/kernel_table.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad::detail {
namespace {

// A window of this table is the mask for the first few lanes.
constexpr std::array<std::int32_t, 16> leading_ones = {-1, -1, -1, -1, -1, -1, -1, -1};

// rdi points to the operands and r8 to what is prefetched. rcx is the position, and rdx the end of
// the whole vectors. rsi is the count of elements, then of those left over, then their mask's
// address. With AVX-512 a condition is still a whole vector, k1 makes one, and k2 masks the tail.
// The first few blocks keep their addresses in registers.
class Assembler : public Xbyak::CodeGenerator {
 public:
  Assembler(const LoopBody& body, DType dtype, std::vector<std::uint8_t>& buffer)
      : CodeGenerator(buffer.size(), buffer.data()),
        is_wide_(std::string_view(instruction_set()) == "avx512"),
        vector_bytes_(is_wide_ ? 64 : 32),
        body_(body),
        homes_(assign_homes(body, result_.getIdx())),
        is_f64_(dtype == f64),
        element_bytes_(is_f64_ ? 8 : 4),
        lanes_(vector_bytes_ / element_bytes_) {
    endbr64();
    for (std::size_t i = first_saved; i < pointers_.size(); ++i) push(pointers_[i]);
    push(rbp);
    mov(rbp, rsp);
    sub(rsp, (homes_.stack_slots + 1) * vector_bytes_);
    and_(rsp, -vector_bytes_);
    prepare();
    loop();
    add_to_totals();
    vzeroupper();
    leave();
    for (std::size_t i = pointers_.size(); i-- > first_saved;) pop(pointers_[i]);
    ret();
  }

 private:
  using Kind = VectorOp::Kind;
  using Vector = Xbyak::Xmm;  // Of any width.

  void prepare() {
    for (int v = 0; v < std::ssize(body_); ++v) {
      if (body_[v].is_invariant) define(v);
      if (!body_[v].is_invariant) keep_address(body_[v]);
      if (!body_[v].is_total()) continue;
      vxorps(target(v), target(v), target(v));
      settle(v);
    }
  }

  void keep_address(const VectorOp& op) {
    const bool has_block =
        op.kind == Kind::load || op.kind == Kind::load_mask || op.kind == Kind::store;
    if (!has_block || kept_.size() == pointers_.size()) return;
    mov(pointers_[kept_.size()], ptr[rdi + place_of(op)]);
    kept_.push_back(place_of(op));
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
    nop(-getSize() % vector_bytes_);  // Aligns the loop.
    L(again);
    prefetcht1(ptr[r8 + rcx * (element_bytes_ / static_cast<int>(Pass::fetch_ratio))]);
    one_vector();
    add(rcx, lanes_);
    cmp(rcx, rdx);
    jb(again, T_NEAR);

    L(tail);
    test(rsi, rsi);
    jz(done, T_NEAR);
    if (is_wide_) {
      mov(eax, -1);
      bzhi(eax, eax, esi);
      kmovw(k2, eax);
    } else {
      imul(rsi, rsi, -element_bytes_);
      mov(rax, reinterpret_cast<std::uintptr_t>(leading_ones.data()) + vector_bytes_);
      add(rsi, rax);
    }
    is_tail_ = true;
    one_vector();
    L(done);
  }

  void one_vector() {
    for (int v = 0; v < std::ssize(body_); ++v) {
      if (body_[v].kind == Kind::store) {
        store(body_[v]);
      } else if (body_[v].is_total()) {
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

  void define_leaf(const Vector& to, const VectorOp& leaf) {
    if (leaf.kind == Kind::constant) {
      mov(rax, leaf.immediate);
      vmovq(low(to), rax);
      return vpbroadcastq(to, low(to));
    }
    point_to(leaf);
    if (leaf.kind == Kind::broadcast) {
      is_f64_ ? vbroadcastsd(whole(to), ptr[address_]) : vbroadcastss(to, ptr[address_]);
    } else if (leaf.kind == Kind::load_mask) {
      load_mask(to);
    } else if (is_tail_ && !is_wide_) {
      vmaskmovps(to, tail_mask(), elements());
    } else {
      is_f64_ ? vmovupd(in_tail(to), elements()) : vmovups(in_tail(to), elements());
    }
  }

  void load_mask(const Vector& to) {
    is_f64_ ? vpmovzxbq(in_tail(to), ptr[address_ + rcx])
            : vpmovzxbd(in_tail(to), ptr[address_ + rcx]);
    if (is_wide_) {
      is_f64_ ? vptestmq(k1, to, to) : vptestmd(k1, to, to);
      return spread_k1(to);
    }
    vpxor(first_, first_, first_);
    is_f64_ ? vpcmpgtq(to, to, first_) : vpcmpgtd(to, to, first_);
  }

  void spread_k1(const Vector& to) { is_f64_ ? vpmovm2q(to, k1) : vpmovm2d(to, k1); }

  // A target whose lanes beyond the tail become zero, where AVX-512 can do that.
  Vector in_tail(const Vector& to) const { return is_tail_ && is_wide_ ? to | k2 | T_z : to; }

  void compare(const Vector& to, const Vector& a, const Xbyak::Operand& b, std::uint8_t predicate) {
    if (!is_wide_) return is_f64_ ? vcmppd(to, a, b, predicate) : vcmpps(to, a, b, predicate);
    is_f64_ ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
    spread_k1(to);
  }

  void unary(Kind kind, const Vector& to, const Vector& a) {
    if (kind == Kind::sqrt) return is_f64_ ? vsqrtpd(to, a) : vsqrtps(to, a);
    const std::uint8_t mode = kind == Kind::round ? 8 : kind == Kind::floor ? 9 : 10;
    if (is_wide_) return is_f64_ ? vrndscalepd(to, a, mode) : vrndscaleps(to, a, mode);
    is_f64_ ? vroundpd(to, a, mode) : vroundps(to, a, mode);
  }

  void binary(Kind kind, const Vector& to, const Vector& a, const Xbyak::Operand& b) {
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
        return compare(to, a, b, 0x00);
      case Kind::not_equal:
        return compare(to, a, b, 0x04);
      case Kind::less:
        return compare(to, a, b, 0x11);
      case Kind::less_equal:
        return compare(to, a, b, 0x12);
      default:  // Kind::unordered
        return compare(to, a, b, 0x03);
    }
  }

  void ternary(Kind kind, const Vector& to, const Vector& a, const Vector& b, int c) {
    if (kind == Kind::blend && !is_wide_) return vblendvps(to, in_register(c, result_), b, a);
    // These overwrite their third operand, which a later instruction may read.
    const Vector sum = to != a && to != b ? to : result_;
    if (const Vector third = in_register(c, sum); third != sum) vmovaps(sum, third);
    if (kind == Kind::blend) {
      vpternlogd(sum, a, b, 0xB8);
    } else if (kind == Kind::mul_add) {
      is_f64_ ? vfmadd231pd(sum, a, b) : vfmadd231ps(sum, a, b);
    } else {
      is_f64_ ? vfmsub231pd(sum, a, b) : vfmsub231ps(sum, a, b);
    }
    if (to != sum) vmovaps(to, sum);
  }

  void store(const VectorOp& effect) {
    const Vector value = in_register(effect.operands[0], first_);
    point_to(effect);
    if (!is_tail_) return vmovups(elements(), value);
    if (!is_wide_) return vmaskmovps(elements(), tail_mask(), value);
    is_f64_ ? vmovupd(elements() | k2, value) : vmovups(elements() | k2, value);
  }

  // Sums are in f64 for either type.
  void accumulate(int v) {
    Vector term = in_register(body_[v].operands[0], first_);
    if (is_tail_ && is_wide_) {
      is_f64_ ? vmovapd(in_tail(first_), term) : vmovaps(in_tail(first_), term);
    } else if (is_tail_) {
      vandps(first_, term, tail_mask());
    }
    if (is_tail_) term = first_;
    const Vector total = in_register(v, result_);
    if (body_[v].kind == Kind::count) {
      is_f64_ ? vpsubq(target(v), total, term) : vpsubd(target(v), total, term);
    } else {
      vaddpd(target(v), total, is_f64_ ? term : widened(term, Kind::accumulate));
    }
    settle(v);
  }

  // Adds the two halves of a vector of floats, or of 32-bit counts, in f64.
  Vector widened(const Vector& x, Kind kind) {
    take_upper_half(second_, x);
    for (const auto& [to, from] : {std::pair(second_, second_), std::pair(first_, x)})
      kind == Kind::count ? vcvtdq2pd(to, half(from)) : vcvtps2pd(to, half(from));
    vaddpd(first_, first_, second_);
    return first_;
  }

  void take_upper_half(const Vector& to, const Vector& from) {
    is_wide_ ? vextractf64x4(half(to), Xbyak::Zmm(from.getIdx()), 1)
             : vextractf128(half(to), whole(from), 1);
  }

  void add_to_totals() {
    for (int v = 0; v < std::ssize(body_); ++v) {
      if (!body_[v].is_total()) continue;
      Vector sums = in_register(v, first_);
      if (body_[v].kind == Kind::count) sums = widened(sums, Kind::count);
      const Xbyak::Xmm total = low(second_);
      take_upper_half(second_, sums);
      vaddpd(half(second_), half(second_), half(sums));
      if (is_wide_) {
        vextractf64x2(low(first_), whole(half(second_)), 1);
        vaddpd(total, total, low(first_));
      }
      vunpckhpd(low(first_), total, total);
      vaddsd(total, total, low(first_));
      point_to(body_[v]);
      vaddsd(total, total, ptr[address_]);
      vmovsd(ptr[address_], total);
    }
  }

  // A value that lives on the stack is computed in `result_`, and then settled there.
  Vector target(int v) const {
    return homes_.of[v].is_register ? vector(homes_.of[v].index) : result_;
  }
  void settle(int v) {
    if (!homes_.of[v].is_register) vmovaps(on_stack(v), result_);
  }
  Vector in_register(int v, const Vector& spare) {
    if (homes_.of[v].is_register) return target(v);
    vmovaps(spare, on_stack(v));
    return spare;
  }
  Xbyak::Address on_stack(int v) const { return ptr[rsp + homes_.of[v].index * vector_bytes_]; }

  // Where the operands hold the address that an instruction uses.
  static std::size_t place_of(const VectorOp& user) {
    const std::size_t list = user.is_total()            ? offsetof(LoopOperands, totals)
                             : user.kind == Kind::store ? offsetof(LoopOperands, blocks)
                                                        : offsetof(LoopOperands, reads);
    return list + user.immediate * sizeof(void*);
  }
  void point_to(const VectorOp& user) {
    const auto kept = std::ranges::find(kept_, place_of(user));
    address_ = kept != kept_.end() ? pointers_[kept - kept_.begin()] : rax;
    if (kept == kept_.end()) mov(rax, ptr[rdi + place_of(user)]);
  }
  Xbyak::Address elements() const { return ptr[address_ + rcx * element_bytes_]; }
  Vector tail_mask() {
    vmovups(second_, ptr[rsi]);
    return second_;
  }
  Vector vector(int index) const {
    return is_wide_ ? Vector(Xbyak::Zmm(index)) : Vector(Xbyak::Ymm(index));
  }
  static Xbyak::Ymm whole(const Vector& x) {
    return Xbyak::Ymm(x.getIdx(), x.getKind(), x.getBit());
  }
  Vector half(const Vector& x) const { return is_wide_ ? Vector(Xbyak::Ymm(x.getIdx())) : low(x); }
  static Xbyak::Xmm low(const Vector& x) { return Xbyak::Xmm(x.getIdx()); }

  bool is_wide_;
  int vector_bytes_;
  // The registers before these hold values.
  const Vector result_ = vector(is_wide_ ? 29 : 13);
  const Vector first_ = vector(result_.getIdx() + 1);
  const Vector second_ = vector(result_.getIdx() + 2);
  const LoopBody& body_;
  Homes homes_;
  bool is_f64_;
  int element_bytes_;
  int lanes_;
  bool is_tail_ = false;
  static constexpr std::size_t first_saved = 3;  // From this one on they belong to the caller.
  const std::array<Xbyak::Reg64, 8> pointers_ = {r9, r10, r11, rbx, r12, r13, r14, r15};
  std::vector<std::size_t> kept_;  // The place that each of those was loaded from.
  Xbyak::Reg64 address_;
};

}  // namespace

bool can_assemble() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

std::vector<std::uint8_t> assemble_loop(const LoopBody& body, DType dtype) {
  constexpr std::size_t most_bytes_each = 256;
  std::vector<std::uint8_t> code((body.size() + 1) * most_bytes_each);
  code.resize(Assembler(body, dtype, code).getSize());
  return code;
}

}  // namespace leangrad::detail

#else

namespace leangrad::detail {

bool can_assemble() { return false; }
std::vector<std::uint8_t> assemble_loop(const LoopBody& /*body*/, DType /*dtype*/) { return {}; }

}  // namespace leangrad::detail

#endif
