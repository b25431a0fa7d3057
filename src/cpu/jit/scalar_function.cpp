// The function around a straight-line body: its loads, its stores and its calls of kernels.
#include "cpu/jit/functions.hpp"

#ifdef LEANGRAD_HAS_XBYAK

#include <atomic>
#include <bit>
#include <utility>

#include "cpu/dispatch.hpp"
#include "cpu/jit/emitter.hpp"
#include "cpu/jit/straight_line.hpp"
#include "leangrad/cpu/runtime.hpp"

namespace leangrad::detail {
namespace {

// A load cannot take its bytes from narrower or masked stores that are still under way. So one or
// two elements go one at a time, as uniform operands with a whole vector of results.
template <class T>
void call_kernel(TypedKernels::Map kernel, T* a, std::size_t count) {
  constexpr std::size_t gap = StraightLine::operand_bytes / sizeof(T);
  if (count > 2)
    return kernel({a, false}, {a + gap, false}, {a + 2 * gap, false}, {a + 3 * gap, count});
  static constinit std::atomic<std::size_t> known_lanes = 0;
  if (known_lanes == 0) known_lanes = (instruction_set() == "avx512" ? 64 : 32) / sizeof(T);
  const std::size_t lanes = known_lanes;
  for (const T* end = a + count; a != end; ++a)
    kernel({a, true}, {a + gap, true}, {a + 2 * gap, true}, {a + 3 * gap, lanes});
}

// rbx points to the bases, rbp to base 0, and rdx to the base that was used last.
class ScalarFunction final : public Emitter {
 public:
  ScalarFunction(const MachineBody& body, const Allocation& allocation,
                 std::span<std::uint8_t> buffer)
      : Emitter(body, allocation, one_element,
                Xbyak::util::rbp + StraightLine::call_room * sizeof(double), buffer) {
    push(rbx);
    push(rbp);
    push(rax);  // Aligns the stack.
    mov(rbx, rdi);
    mov(rbp, ptr[rbx]);
    emit(allocation.steps);
    pop(rax);
    pop(rbp);
    pop(rbx);
    ret();
  }

 private:
  void access(const MachineOp& op, const Step& step) override {
    const Vector x = vector(op.is_effect() ? step.operands[0] : step.held_in);
    if (op.kind == Kind::call) return call_if(x, op);
    const auto at = std::bit_cast<detail::Address>(op.immediate);
    const Xbyak::RegExp place = locate(at);
    if (op.kind == Kind::load)
      return op.dtype == f64 ? vmovsd(x, ptr[place]) : vmovss(x, ptr[place]);
    if (op.kind == Kind::store)
      return op.dtype == f64 ? vmovsd(ptr[place], x) : vmovss(ptr[place], x);
    const std::uint8_t bits = at.bit == detail::Address::whole_byte ? 0xFF : 1U << at.bit;
    op.kind == Kind::load_mask ? load_mask(x, place, bits) : store_mask(x, place, bits);
  }

  Xbyak::RegExp locate(const detail::Address& at) {
    if (at.base == 0) return rbp + at.bytes;
    if (std::exchange(last_base_, at.base) != at.base) mov(rdx, ptr[rbx + at.base * sizeof(void*)]);
    return rdx + at.bytes;
  }

  void load_mask(const Vector& to, const Xbyak::RegExp& place, std::uint8_t bits) {
    movzx(eax, byte[place]);
    and_(eax, bits);
    neg(rax);
    sbb(rax, rax);
    vmovq(to, rax);
  }

  void store_mask(const Vector& mask, const Xbyak::RegExp& place, std::uint8_t bits) {
    vmovd(eax, mask);
    if (bits == 0xFF) {
      and_(eax, 1);
      return mov(ptr[place], al);
    }
    xor_(al, ptr[place]);
    and_(eax, bits);
    xor_(ptr[place], al);
  }

  void call_if(const Vector& mask, const MachineOp& op) {
    const auto request = std::bit_cast<KernelRequest>(op.immediate);
    Xbyak::Label skipped;
    last_base_ = 0;
    vmovd(eax, mask);
    test(eax, eax);
    jz(skipped);
    mov(rdi, reinterpret_cast<std::uintptr_t>(kernels_for(op.dtype).map[request.opcode]));
    mov(rsi, rbp);
    mov(edx, request.count);
    mov(rax, op.dtype == f64 ? reinterpret_cast<std::uintptr_t>(call_kernel<double>)
                             : reinterpret_cast<std::uintptr_t>(call_kernel<float>));
    call(rax);
    L(skipped);
  }

  std::uint16_t last_base_ = 0;
};

}  // namespace

std::size_t assemble_straight_line(const MachineBody& body, std::vector<std::uint8_t>& code) {
  constexpr std::size_t most_bytes_each = 64;  // With a constant that it reads from memory.
  constexpr std::size_t most_bytes_around = 64;
  const Allocation allocation = allocate_registers(body, BodyShape::straight_line,
                                                   Emitter::value_registers(Emitter::one_element));
  const std::size_t start = code.size();
  code.resize(start + allocation.steps.size() * most_bytes_each + most_bytes_around);
  code.resize(start + ScalarFunction(body, allocation, std::span(code).subspan(start)).getSize());
  return StraightLine::call_room + allocation.slots;
}

}  // namespace leangrad::detail

#else

std::size_t leangrad::detail::assemble_straight_line(const MachineBody& /*body*/,
                                                     std::vector<std::uint8_t>& /*code*/) {
  return 0;
}

#endif
