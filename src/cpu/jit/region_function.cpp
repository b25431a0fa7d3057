// The function around a region's body: its loops and cursors, its memory and its calls of kernels.
#include "cpu/jit/functions.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <map>
#include <memory>
#include <utility>

#include "cpu/dispatch.hpp"
#include "cpu/jit/emitter.hpp"
#include "kernel/ir/function.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad::detail {
namespace {

constexpr int call_operand_bytes = call_room_bytes / (max_arity + 1);

// A load cannot take its bytes from a masked store that is still under way. So uniform operands
// give a whole vector of the kernels' own width, which is what a count of 0 stands for.
template <class T>
void call_kernel(TypedKernels::Map kernel, T* a, std::size_t count, unsigned uniform) {
  constexpr std::size_t gap = call_operand_bytes / sizeof(T);
  static constinit std::atomic<std::size_t> lanes = 0;
  if (lanes == 0) lanes = (instruction_set() == "avx512" ? 64 : 32) / sizeof(T);
  const auto operand = [&](unsigned i) { return Source{a + i * gap, (uniform >> i & 1U) != 0}; };
  kernel(operand(0), operand(1), operand(2), {a + 3 * gap, count > 0 ? count : lanes.load()});
}

// Each lane has the bit that stands for it among packed flags.
constexpr std::array<std::int32_t, 8> bit_of_single = {1, 2, 4, 8, 16, 32, 64, 128};
constexpr std::array<std::int64_t, 4> bit_of_double = {1, 2, 4, 8};

// rbp points to the room, which holds the cursors and the counters of the loops, r13 to the bases,
// and rbx to the first of those. r14 notes failed checks, and an index is in rcx.
//
// An innermost loop counts in r15. It keeps one offset for all its cursors that have one stride,
// and what registers are left hold the cursors that these start from. Any other goes through rdx.
class RegionFunction final : public Emitter {
 public:
  RegionFunction(const MachineBody& body, const Allocation& allocation, int first_cursor,
                 int first_slot, std::span<std::uint8_t> buffer)
      : Emitter(body, allocation, avx2, Xbyak::util::rbp + first_slot, buffer),
        first_cursor_(first_cursor),
        cursors_of_(body.loops.size()) {
    find_cursors();
    const std::array saved{rbx, rbp, r12, r13, r14, r15, rax};  // The last aligns the stack.
    for (const Xbyak::Reg64& each : saved) push(each);
    mov(rbp, rdi);
    mov(r13, rsi);
    mov(rbx, ptr[r13]);
    xor_(r14d, r14d);
    if (!body.loops.empty() && body.loops[0] == given_count) mov(counter_of(0), rdx);
    emit(allocation.steps);
    vzeroupper();
    test(r14d, r14d);
    std::for_each(saved.rbegin(), saved.rend(), [&](const Xbyak::Reg64& each) { pop(each); });
    sete(al);
    ret();
    for (Clamp& each : clamps_) {
      L(each.start);
      mov(ecx, each.last);
      jmp(each.end, T_NEAR);
    }
  }

 private:
  // Code for an index that is out of range. It follows the function, so the branch is never taken.
  struct Clamp {
    Xbyak::Label start, end;
    std::int32_t last = 0;
  };

  static bool has_place(const MachineOp& op) {
    return (op.kind >= Kind::broadcast && op.kind <= Kind::store_mask) || op.kind == Kind::lookup ||
           op.kind == Kind::index;
  }

  void find_cursors() {
    std::vector<bool> is_used(body_.cursors.size());
    for (const MachineOp& op : body_.ops) {
      for (int each = has_place(op) ? op.place.cursor : -1; each >= 0 && !is_used[each];
           each = body_.cursors[each].parent) {
        is_used[each] = true;
        if (const int loop = body_.cursors[each].loop; loop != MemoryCursor::none)
          cursors_of_[loop].push_back(each);
      }
    }
  }

  void access(const MachineOp& op, const Step& step) override {
    const Vector x = vector(op.is_effect() ? step.operands[0] : step.held_in);
    // clang-format off
    switch (op.kind) {
      case Kind::begin_loop: return begin_loop(op);
      case Kind::end_loop: return end_loop(op);
      case Kind::begin_if: set_lanes(op, x); return jz(labels_.emplace_back(), T_NEAR);
      case Kind::end_if: L(labels_.back()); return leave_block();
      case Kind::fail_if: set_lanes(op, x); return or_(r14d, eax);
      case Kind::broadcast: return load_uniform(op.dtype, x, locate(op.place));
      case Kind::load: return load(x, locate(op.place), bytes_of(op));
      case Kind::store: return store(x, locate(op.place), bytes_of(op));
      case Kind::load_mask: return load_flags(op, x, locate(op.place));
      case Kind::store_mask: return store_flags(op, x, locate(op.place));
      case Kind::index: return read_index(std::bit_cast<Indexing>(op.immediate), locate(op.place));
      case Kind::lookup: return look_up(op, step);
      default: return call_out(op, step);
    }
    // clang-format on
  }

  // Loops

  void begin_loop(const MachineOp& op) {
    const std::size_t loop = op.immediate;
    const auto ends = [](const MachineOp& each) {
      return each.kind == Kind::begin_loop || each.kind == Kind::end_loop;
    };
    const MachineOp* end = std::find_if(&op + 1, body_.ops.data() + body_.ops.size(), ends);
    is_innermost_ = end->kind == Kind::end_loop;
    if (is_innermost_) choose_registers({&op, end}, loop);

    for (const int each : cursors_of_[loop]) {
      if (offset_of(each) != nullptr) continue;
      const int parent = body_.cursors[each].parent;
      parent == Place::in_room ? mov(rax, rbp) : mov(rax, home_of(parent));
      mov(home_of(each), rax);
    }
    for (const auto& [stride, offset] : offsets_) xor_(offset.cvt32(), offset.cvt32());
    for (const auto& [each, held] : held_cursors_) mov(held, home_of(each));
    if (body_.loops[loop] != given_count) mov(counter_of(loop), body_.loops[loop]);
    if (is_innermost_) mov(r15, counter_of(loop));
    in_rdx_ = MemoryCursor::none;
    L(labels_.emplace_back());
  }

  // Calls spare only the first register.
  void choose_registers(std::span<const MachineOp> ops, std::size_t loop) {
    const std::array all{r12, rsi, rdi, r8, r9, r10, r11};
    const bool calls = std::ranges::count(ops, Kind::call, &MachineOp::kind) > 0;
    std::span<const Xbyak::Reg64> left(all.data(), calls ? 1 : all.size());
    const auto give_one = [&](auto& holders, auto key) {
      if (!left.empty() && holders.try_emplace(key, left[0]).second) left = left.subspan(1);
    };
    innermost_loop_ = static_cast<int>(loop);
    for (const int each : cursors_of_[loop]) give_one(offsets_, body_.cursors[each].stride);
    for (const MachineOp& op : ops) {
      int each = has_place(op) ? op.place.cursor : 0;
      if (offset_of(each) != nullptr) each = body_.cursors[each].parent;
      if (each > 0 && body_.cursors[each].loop != innermost_loop_) give_one(held_cursors_, each);
    }
  }

  void end_loop(const MachineOp& op) {
    for (const int each : cursors_of_[op.immediate]) {
      if (offset_of(each) == nullptr)
        add(home_of(each), static_cast<std::uint32_t>(body_.cursors[each].stride));
    }
    for (const auto& [stride, offset] : offsets_) add(offset, static_cast<std::uint32_t>(stride));
    is_innermost_ ? dec(r15) : dec(counter_of(op.immediate));
    jnz(labels_.back(), T_NEAR);
    is_innermost_ = false;
    offsets_.clear();
    held_cursors_.clear();
    leave_block();
  }

  void leave_block() {
    labels_.pop_back();
    in_rdx_ = MemoryCursor::none;
  }

  Xbyak::Address home_of(int each) {
    const bool is_base = body_.cursors[each].parent == MemoryCursor::none;
    return qword[(is_base ? r13 + 0 : rbp + first_cursor_) + each * sizeof(void*)];
  }

  Xbyak::Address counter_of(std::size_t loop) {
    return qword[rbp + first_cursor_ + (body_.cursors.size() + loop) * sizeof(void*)];
  }

  const Xbyak::Reg64* offset_of(int each) const {
    if (each < 0 || body_.cursors[each].loop != innermost_loop_) return nullptr;
    const auto found = offsets_.find(body_.cursors[each].stride);
    return found != offsets_.end() ? &found->second : nullptr;
  }

  const Xbyak::Reg64& cursor(int each) {
    if (each == Place::in_room) return rbp;
    if (each == 0) return rbx;
    if (const auto held = held_cursors_.find(each); held != held_cursors_.end())
      return held->second;
    if (std::exchange(in_rdx_, each) != each) mov(rdx, home_of(each));
    return rdx;
  }

  // With room for an index, if it `takes_index`.
  Xbyak::RegExp locate(const Place& place, bool takes_index = false) {
    const Xbyak::Reg64* offset = offset_of(place.cursor);
    Xbyak::RegExp start = offset == nullptr ? Xbyak::RegExp(cursor(place.cursor))
                                            : cursor(body_.cursors[place.cursor].parent) + *offset;
    if (offset != nullptr && (takes_index || place.is_indexed)) {
      lea(rdx, ptr[start]);
      start = rdx;
      in_rdx_ = MemoryCursor::none;
    }
    return place.is_indexed ? start + place.bytes + rcx * index_scale_ : start + place.bytes;
  }

  // Numbers

  static int bytes_of(const MachineOp& op) { return op.lanes * (op.dtype == f64 ? 8 : 4); }

  void load_uniform(DType dtype, const Vector& to, const Xbyak::RegExp& from) {
    dtype == f64 ? vbroadcastsd(whole(to), ptr[from]) : vbroadcastss(to, ptr[from]);
  }

  // A part of a vector moves in pieces, since masked stores are slow, and so are loads after them.
  void load(const Vector& to, const Xbyak::RegExp& from, int bytes) {
    if (bytes == avx2) return vmovups(to, ptr[from]);
    if (bytes >= 16) vmovups(low(to), ptr[from]);
    if (bytes > 16) load(scratch_, from + 16, bytes - 16);
    if (bytes > 16) vinsertf128(whole(to), whole(to), low(scratch_), 1);
    if (bytes == 8 || bytes == 12) vmovsd(low(to), ptr[from]);
    if (bytes == 12) vinsertps(low(to), low(to), ptr[from + 8], 0x20);
    if (bytes == 4) vmovss(low(to), ptr[from]);
  }

  void store(const Vector& x, const Xbyak::RegExp& to, int bytes) {
    if (bytes == avx2) return vmovups(ptr[to], x);
    if (bytes >= 16) vmovups(ptr[to], low(x));
    if (bytes > 16) vextractf128(low(scratch_), whole(x), 1);
    if (bytes > 16) store(scratch_, to + 16, bytes - 16);
    if (bytes == 8 || bytes == 12) vmovsd(ptr[to], low(x));
    if (bytes == 12) vextractps(ptr[to + 8], low(x), 2);
    if (bytes == 4) vmovss(ptr[to], low(x));
  }

  void read_index(const Indexing& indexing, const Xbyak::RegExp& from) {
    mov(rcx, ptr[from]);
    Clamp& clamp = clamps_.emplace_back();
    clamp.last = indexing.last;
    cmp(rcx, indexing.last);
    ja(clamp.start, T_NEAR);
    L(clamp.end);
    index_scale_ = indexing.stride_bytes % 8 == 0 ? 8 : 4;
    if (indexing.stride_bytes != index_scale_) imul(rcx, rcx, indexing.stride_bytes / index_scale_);
  }

  // Plain loads are as fast as a gather instruction, and on many processors faster.
  void look_up(const MachineOp& op, const Step& step) {
    const Vector to = vector(step.held_in);
    const Vector positions = vector(step.operands[0]);
    const bool is_f64 = op.dtype == f64;
    is_f64 ? vcvttpd2dq(low(scratch_), positions) : vcvttps2dq(scratch_, positions);
    vpminud(scratch_, scratch_, vector(step.operands[1]));
    vmovups(ptr[rbp], scratch_);
    const Xbyak::RegExp table = locate(op.place, true);
    for (int lane = 0; lane < std::max<int>(op.lanes, 1); ++lane) {
      mov(eax, ptr[rbp + lane * sizeof(std::int32_t)]);
      load_uniform(op.dtype, lane == 0 ? to : scratch_, table + rax * (is_f64 ? 8 : 4));
      const auto bit = static_cast<std::uint8_t>(1U << lane);
      if (lane > 0) is_f64 ? vblendpd(to, to, scratch_, bit) : vblendps(to, to, scratch_, bit);
    }
  }

  // Flags

  // Puts a bit for each set lane in eax, and tests that.
  void set_lanes(const MachineOp& op, const Vector& mask) {
    op.dtype == f64 ? vmovmskpd(eax, mask) : vmovmskps(eax, mask);
    and_(eax, (1U << std::clamp<unsigned>(op.lanes, 1, 8)) - 1);
  }

  // Bytes come singly, or fill a vector.
  void load_flags(const MachineOp& op, const Vector& to, const Xbyak::RegExp& from) {
    const bool is_f64 = op.dtype == f64;
    const bool is_packed = op.place.bit != Place::whole_bytes;
    if (!is_packed && op.is_vector()) {
      is_f64 ? vpmovzxbq(to, ptr[from]) : vpmovzxbd(to, ptr[from]);
    } else {
      movzx(eax, is_packed && op.place.bit + op.lanes > 8 ? word[from] : byte[from]);
      if (is_packed) shr(eax, op.place.bit);
      vmovd(low(to), eax);
      is_f64 ? vpbroadcastq(to, low(to)) : vpbroadcastd(to, low(to));
    }
    if (is_packed) {
      mov(rax, is_f64 ? reinterpret_cast<std::uintptr_t>(&bit_of_double)
                      : reinterpret_cast<std::uintptr_t>(&bit_of_single));
      vpand(to, to, ptr[rax]);
    }
    vpxor(scratch_, scratch_, scratch_);
    is_f64 ? vpcmpgtq(to, to, scratch_) : vpcmpgtd(to, to, scratch_);
  }

  void store_flags(const MachineOp& op, const Vector& mask, const Xbyak::RegExp& to) {
    set_lanes(op, mask);
    if (op.place.bit == Place::whole_bytes) {
      for (int lane = 0; lane < op.lanes; ++lane) {
        shr(eax, 1);
        setc(ptr[to + lane]);
      }
      return;
    }
    shl(eax, op.place.bit);
    for (unsigned bits = ((1U << op.lanes) - 1) << op.place.bit, i = 0; bits != 0; bits >>= 8U) {
      xor_(al, ptr[to + i]);
      and_(al, bits & 0xFFU);
      xor_(ptr[to + i++], al);
      shr(eax, 8);
    }
  }

  // Calls

  void call_out(const MachineOp& op, const Step& step) {
    unsigned uniform = 0;
    for (unsigned i = 0; i < max_arity; ++i) {
      const int operand = op.operands[i];
      if (operand == MachineOp::none || !body_.ops[operand].is_vector()) uniform |= 1U << i;
      if (operand != MachineOp::none)
        vmovups(ptr[rbp + i * call_operand_bytes], vector(step.operands[i]));
    }
    vzeroupper();
    mov(rdi, reinterpret_cast<std::uintptr_t>(kernels_for(op.dtype).map[op.immediate]));
    mov(rsi, rbp);
    mov(edx, op.is_vector() ? op.lanes : 0);
    mov(ecx, uniform);
    mov(rax, op.dtype == f64 ? reinterpret_cast<std::uintptr_t>(call_kernel<double>)
                             : reinterpret_cast<std::uintptr_t>(call_kernel<float>));
    call(rax);
    in_rdx_ = MemoryCursor::none;
    vmovups(vector(step.held_in), ptr[rbp + max_arity * call_operand_bytes]);
  }

  const int first_cursor_;
  std::vector<std::vector<int>> cursors_of_;  // Of each loop, those that are used.
  std::deque<Xbyak::Label> labels_;           // Of the open blocks.
  std::deque<Clamp> clamps_;
  int index_scale_ = 1;  // The bytes that each unit of rcx stands for.

  bool is_innermost_ = false;
  int innermost_loop_ = 0;
  std::map<std::int64_t, Xbyak::Reg64> offsets_;  // By stride.
  std::map<int, Xbyak::Reg64> held_cursors_;
  int in_rdx_ = MemoryCursor::none;
};

}  // namespace

std::size_t assemble_region(const MachineBody& body, std::size_t room_bytes,
                            std::vector<std::uint8_t>& code) {
  constexpr std::size_t most_bytes_each = 64;  // Of a step with its constant, or of a cursor.
  constexpr std::size_t most_bytes_of_access = 256;
  constexpr std::size_t most_bytes_around = 256;
  const auto aligned = [](std::size_t bytes) { return bytes + -bytes % region_vector_bytes; };
  const Allocation allocation = allocate_registers(body, Emitter::value_registers(Emitter::avx2));
  const std::size_t first_slot =
      aligned(room_bytes + (body.cursors.size() + body.loops.size()) * sizeof(void*));

  std::size_t most = (allocation.steps.size() + body.cursors.size()) * most_bytes_each;
  for (const MachineOp& op : body.ops) most += op.is_computation() ? 0 : most_bytes_of_access;
  most += most_bytes_around;
  const auto buffer = std::make_unique_for_overwrite<std::uint8_t[]>(most);
  const RegionFunction function(body, allocation, static_cast<int>(room_bytes),
                                static_cast<int>(first_slot), {buffer.get(), most});
  code.insert(code.end(), buffer.get(), buffer.get() + function.getSize());
  code.resize(aligned(code.size()));
  return first_slot + static_cast<std::size_t>(allocation.slots) * region_vector_bytes;
}

}  // namespace leangrad::detail

#else

std::size_t leangrad::detail::assemble_region(const MachineBody& /*body*/,
                                              std::size_t /*room_bytes*/,
                                              std::vector<std::uint8_t>& /*code*/) {
  return 0;
}

#endif
