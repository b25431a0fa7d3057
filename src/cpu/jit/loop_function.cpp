// The function around a loop's body: its counter, its masked tail and its totals.
#include "cpu/jit/functions.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <algorithm>
#include <cstddef>
#include <span>

#include "cpu/jit/emitter.hpp"
#include "cpu/jit/generated_loop.hpp"
#include "cpu/kernel_table.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad::detail {
namespace {

// A window of this table is the mask for the first few lanes.
constexpr std::array<std::int32_t, 16> leading_ones = {-1, -1, -1, -1, -1, -1, -1, -1};

// rdi points to the operands and r8 to what is prefetched. rcx is the position, and rdx the end of
// the whole vectors. rsi is the count of elements, then of those left over, then their mask's
// address. With AVX-512, k2 masks the tail. The first few blocks keep their addresses in registers.
class LoopFunction final : public Emitter {
 public:
  LoopFunction(const MachineBody& body, const Allocation& allocation, Width width, DType dtype,
               std::span<std::uint8_t> buffer)
      : Emitter(body, allocation, width, Xbyak::util::rsp, buffer), is_f64_(dtype == f64) {
    for (std::size_t i = first_saved; i < pointers_.size(); ++i) push(pointers_[i]);
    push(rbp);
    mov(rbp, rsp);
    sub(rsp, allocation.slots * width);
    and_(rsp, -width);
    for (const MachineOp& op : body.ops) keep_address(op);
    mov(r8, ptr[rdi + offsetof(LoopOperands, ahead)]);
    xor_(ecx, ecx);
    emit_with_loops(allocation.steps);
    vzeroupper();
    leave();
    for (std::size_t i = pointers_.size(); i-- > first_saved;) pop(pointers_[i]);
    ret();
  }

 private:
  void emit_with_loops(std::span<const Step> steps) {
    const auto next = [&](Kind kind) {
      return std::ranges::find_if(steps, [&](const Step& step) {
        return step.action == Step::Action::compute && body_.ops[step.value].kind == kind;
      });
    };
    for (const std::int64_t vectors : body_.loops) {
      emit({steps.begin(), next(Kind::begin_loop)});
      const std::span iteration(next(Kind::begin_loop) + 1, next(Kind::end_loop));
      loop(iteration, static_cast<int>(vectors));
      if (vectors == 1) tail(iteration);
      steps = {next(Kind::end_loop) + 1, steps.end()};
    }
    emit(steps);
  }

  void keep_address(const MachineOp& op) {
    const bool has_block =
        op.kind == Kind::load || op.kind == Kind::load_mask || op.kind == Kind::store;
    if (!has_block || kept_.size() == pointers_.size() ||
        std::ranges::count(kept_, place_of(op)) > 0)
      return;
    mov(pointers_[kept_.size()], ptr[rdi + place_of(op)]);
    kept_.push_back(place_of(op));
  }

  void loop(std::span<const Step> iteration, int vectors) {
    constexpr int line_bytes = 64;
    constexpr auto ratio = static_cast<int>(Pass::fetch_ratio);
    Xbyak::Label again;
    Xbyak::Label done;
    mov(rdx, rsi);
    and_(rdx, -vectors * lanes_);
    cmp(rcx, rdx);
    jae(done, T_NEAR);
    nop(-getSize() % width_);  // Aligns the loop.
    L(again);
    for (int bytes = 0; bytes < vectors * width_ / ratio; bytes += line_bytes)
      prefetcht1(ptr[r8 + rcx * (element_bytes_ / ratio) + bytes]);
    emit(iteration);
    add(rcx, vectors * lanes_);
    cmp(rcx, rdx);
    jb(again, T_NEAR);
    L(done);
  }

  void tail(std::span<const Step> iteration) {
    Xbyak::Label done;
    sub(rsi, rcx);
    jz(done, T_NEAR);
    if (is_wide_) {
      mov(eax, -1);
      bzhi(eax, eax, esi);
      kmovw(k2, eax);
    } else {
      imul(rsi, rsi, -element_bytes_);
      mov(rax, reinterpret_cast<std::uintptr_t>(leading_ones.data()) + width_);
      add(rsi, rax);
    }
    is_tail_ = true;
    emit(iteration);
    L(done);
  }

  void access(const MachineOp& op, const Step& step) override {
    const Vector x = vector(op.is_effect() ? step.operands[0] : step.held_in);
    part_ = op.place.bytes;
    if (op.kind == Kind::accumulate || op.kind == Kind::count) return accumulate(op, step, x);
    if (op.kind == Kind::add_to_total || op.kind == Kind::add_to_count) return add_to_total(op, x);
    op.kind == Kind::store ? store(op, x) : load(op, x);
  }

  void load(const MachineOp& leaf, const Vector& to) {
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
    const Xbyak::Address bytes = ptr[address_ + rcx + part_ * lanes_];
    is_f64_ ? vpmovzxbq(in_tail(to), bytes) : vpmovzxbd(in_tail(to), bytes);
    if (is_wide_) {
      is_f64_ ? vptestmq(k1, to, to) : vptestmd(k1, to, to);
      return mask_from_k1(to, is_f64_ ? f64 : f32);
    }
    vpxor(first_, first_, first_);
    is_f64_ ? vpcmpgtq(to, to, first_) : vpcmpgtd(to, to, first_);
  }

  // A target whose lanes beyond the tail become zero, where AVX-512 can do that.
  Vector in_tail(const Vector& to) const { return is_tail_ && is_wide_ ? to | k2 | T_z : to; }

  void store(const MachineOp& effect, const Vector& value) {
    point_to(effect);
    if (!is_tail_) return vmovups(elements(), value);
    if (!is_wide_) return vmaskmovps(elements(), tail_mask(), value);
    is_f64_ ? vmovupd(elements() | k2, value) : vmovups(elements() | k2, value);
  }

  // Sums are in f64 for either type.
  void accumulate(const MachineOp& op, const Step& step, Vector term) {
    if (is_tail_ && is_wide_) {
      is_f64_ ? vmovapd(in_tail(first_), term) : vmovaps(in_tail(first_), term);
    } else if (is_tail_) {
      vandps(first_, term, tail_mask());
    }
    if (is_tail_) term = first_;
    if (op.kind == Kind::accumulate && !is_f64_) term = widened(term, op.kind);
    const bool is_in_memory = step.variable_in == Allocation::in_memory;
    const Vector total = is_in_memory ? second_ : vector(step.variable_in);
    if (is_in_memory) vmovaps(total, slot(op.variable));
    if (op.kind == Kind::count) {
      is_f64_ ? vpsubq(total, total, term) : vpsubd(total, total, term);
    } else {
      vaddpd(total, total, term);
    }
    if (is_in_memory) vmovaps(slot(op.variable), total);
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

  void add_to_total(const MachineOp& op, Vector sums) {
    if (op.kind == Kind::add_to_count) sums = widened(sums, Kind::count);
    const Xbyak::Xmm total = low(second_);
    take_upper_half(second_, sums);
    vaddpd(half(second_), half(second_), half(sums));
    if (is_wide_) {
      vextractf64x2(low(first_), whole(half(second_)), 1);
      vaddpd(total, total, low(first_));
    }
    vunpckhpd(low(first_), total, total);
    vaddsd(total, total, low(first_));
    point_to(op);
    vaddsd(total, total, ptr[address_]);
    vmovsd(ptr[address_], total);
  }

  // Where the operands hold the address that an instruction uses.
  static std::size_t place_of(const MachineOp& user) {
    const std::size_t list = user.kind == Kind::store ? offsetof(LoopOperands, blocks)
                             : user.is_effect()       ? offsetof(LoopOperands, totals)
                                                      : offsetof(LoopOperands, reads);
    return list + user.immediate * sizeof(void*);
  }
  void point_to(const MachineOp& user) {
    const auto kept = std::ranges::find(kept_, place_of(user));
    address_ = kept != kept_.end() ? pointers_[kept - kept_.begin()] : rax;
    if (kept == kept_.end()) mov(rax, ptr[rdi + place_of(user)]);
  }
  Xbyak::Address elements() const { return ptr[address_ + rcx * element_bytes_ + part_ * width_]; }
  Vector tail_mask() {
    vmovups(second_, ptr[rsi]);
    return second_;
  }
  Vector half(const Vector& x) const { return is_wide_ ? Vector(Xbyak::Ymm(x.getIdx())) : low(x); }

  const bool is_f64_;
  const bool is_wide_ = width_ == avx512;
  const int element_bytes_ = is_f64_ ? 8 : 4;
  const int lanes_ = width_ / element_bytes_;
  const Vector first_ = scratch_;
  const Vector second_ = vector(scratch_.getIdx() + 1);
  bool is_tail_ = false;
  int part_ = 0;                                 // Which vector of an iteration is accessed.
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

std::vector<std::uint8_t> assemble_loop(const MachineBody& body, DType dtype) {
  constexpr std::size_t most_bytes_each = 256;  // In the loop and the tail, with a constant.
  constexpr std::size_t most_bytes_around = 512;
  const auto width = instruction_set() == "avx512" ? Emitter::avx512 : Emitter::avx2;
  const Allocation allocation = allocate_registers(body, Emitter::value_registers(width));
  std::vector<std::uint8_t> code(allocation.steps.size() * most_bytes_each + most_bytes_around);
  code.resize(LoopFunction(body, allocation, width, dtype, code).getSize());
  return code;
}

}  // namespace leangrad::detail

#else

namespace leangrad::detail {

bool can_assemble() { return false; }
std::vector<std::uint8_t> assemble_loop(const MachineBody& /*body*/, DType /*dtype*/) { return {}; }

}  // namespace leangrad::detail

#endif
