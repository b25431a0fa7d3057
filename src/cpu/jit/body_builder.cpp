#include "cpu/jit/body_builder.hpp"

#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace leangrad::detail {

BodyBuilder::BodyBuilder(DType dtype)
    : dtype_(dtype),
      zero_(number(0)),
      one_(number(1)),
      sign_(number(-0.0)),
      all_(leaf(constant, ~std::uint64_t{0})) {}

void BodyBuilder::set_dtype(DType dtype) {
  if (std::exchange(dtype_, dtype) == dtype) return;
  one_ = number(1);
  sign_ = number(-0.0);
}

int BodyBuilder::converted(int value, DType from) {
  if (from == dtype_) return value;
  if (const std::optional<double> fixed = known(value, from)) return number(*fixed);
  if (masks_.contains(value)) return as_number(masks_[value]);
  // Narrowing undoes widening.
  return from == f64 && body_[value].kind == convert ? body_[value].operands[0]
                                                     : op(convert, value);
}

int BodyBuilder::number(double value) {
  const std::uint64_t single = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  const int made =
      leaf(constant, dtype_ == f64 ? std::bit_cast<std::uint64_t>(value) : single << 32U | single);
  return std::isnormal(static_cast<float>(value)) ? as_ordinary(made) : made;
}

std::optional<double> BodyBuilder::known(int value, DType dtype) const {
  if (body_[value].kind != constant) return std::nullopt;
  const std::uint64_t bits = body_[value].immediate;
  return dtype == f64 ? std::bit_cast<double>(bits)
                      : std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

int BodyBuilder::leaf(MachineOp::Kind kind, std::uint64_t immediate) {
  return intern({.kind = kind,
                 .dtype = kind == constant ? f64 : dtype_,  // Bits have no type.
                 .is_invariant = kind == constant || kind == broadcast,
                 .immediate = immediate});
}

int BodyBuilder::op(MachineOp::Kind kind, int a, int b, int c) {
  if (const int same = without_work(kind, a, b, c); same != MachineOp::none) return same;
  const auto is_invariant = [&](int v) { return v == MachineOp::none || body_[v].is_invariant; };
  return intern({kind, dtype_, is_invariant(a) && is_invariant(b) && is_invariant(c), {a, b, c}});
}

int BodyBuilder::effect(MachineOp::Kind kind, int value, std::uint64_t immediate) {
  body_.push_back({kind, dtype_, false, {value, MachineOp::none, MachineOp::none}, immediate});
  return static_cast<int>(body_.size()) - 1;
}

void BodyBuilder::add_to_total(int value, std::uint64_t step) {
  if (masks_.contains(value)) {
    effect(count, masks_[value], step);
  } else {
    effect(accumulate, value, step);
  }
}

int BodyBuilder::as_number(int mask) {
  const int value = op(bit_and, mask, one_);
  masks_[value] = mask;
  return value;
}

int BodyBuilder::as_mask(int value) {
  if (value == zero_) return zero_;
  if (ordinary_.contains(value)) return all_;
  const auto made = masks_.find(value);
  return made != masks_.end() ? made->second : op(not_equal, value, zero_);
}

// An arithmetic opcode without a case does not compile.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
int BodyBuilder::result_of(Opcode opcode, int a, int b, int c) {
  switch (opcode) {
    case Opcode::neg:
      return op(bit_xor, a, sign_);
    case Opcode::abs:
      return op(bit_and_not, sign_, a);
    case Opcode::add:
      return op(add, a, b);
    case Opcode::sub:
      return op(sub, a, b);
    case Opcode::mul:
      return op(mul, a, b);
    case Opcode::div:
      return op(div, a, b);
    case Opcode::sqrt:
      return op(sqrt, a);
    case Opcode::floor:
      return op(floor, a);
    case Opcode::ceil:
      return op(ceil, a);
    case Opcode::round:
      return op(round, a);
    case Opcode::mul_add:  // Each product rounds by itself, as in the kernels.
      return op(add, op(mul, a, b), c);
    case Opcode::mul_sub:
      return op(sub, op(mul, a, b), c);
    case Opcode::neg_mul_add:
      return op(sub, c, op(mul, a, b));
    case Opcode::mul0:
      return times_or_zero(a, b);
    case Opcode::sub_mul0:
      return times_or_zero(op(sub, a, b), c);
    case Opcode::mul_where:
      // The masked operand of a square is often summed too.
      if (a == b) return op(mul, masked(bit_and, as_mask(c), a), masked(bit_and, as_mask(c), a));
      return op(bit_and, as_mask(c), op(mul, a, b));
    case Opcode::minimum:
      return op(blend, op(unordered, a, b), op(add, a, b), op(min, a, b));
    case Opcode::maximum:
      return op(blend, op(unordered, a, b), op(add, a, b), op(max, a, b));
    case Opcode::equal:
      return as_number(op(equal, a, b));
    case Opcode::not_equal:
      return as_number(op(not_equal, a, b));
    case Opcode::less:
      return as_number(op(less, a, b));
    case Opcode::less_equal:
      return as_number(op(less_equal, a, b));
    case Opcode::unless_equal:
      return masked(bit_and_not, op(equal, a, b), c);
    case Opcode::unless_less:
      return masked(bit_and_not, op(less, a, b), c);
    case Opcode::unless_less_equal:
      return masked(bit_and_not, op(less_equal, a, b), c);
    case Opcode::logical_not:
      return as_number(op(bit_xor, as_mask(a), all_));
    case Opcode::logical_and:
      return as_number(op(bit_and, as_mask(a), as_mask(b)));
    case Opcode::logical_or:
      return as_number(op(bit_or, as_mask(a), as_mask(b)));
    case Opcode::select:
      if (c == zero_) return masked(bit_and, as_mask(a), b);
      return b == zero_ ? masked(bit_and_not, as_mask(a), c) : op(blend, as_mask(a), b, c);
    case Opcode::copy:
      return a;
#define LEANGRAD_CASE(name, ...) case Opcode::name:
      LEANGRAD_STRUCTURAL_OPCODES(LEANGRAD_CASE)
      LEANGRAD_APPROXIMATED_OPCODES(LEANGRAD_CASE)
      LEANGRAD_PORTABLE_OPCODES(LEANGRAD_CASE)
#undef LEANGRAD_CASE
      break;
  }
  throw std::logic_error("only an arithmetic opcode has machine instructions");
}
#pragma GCC diagnostic pop

MachineBody BodyBuilder::without_dead_code() && {
  std::vector<bool> is_needed(body_.size());
  for (std::size_t v = body_.size(); v-- > 0;) {
    if (body_[v].is_effect()) is_needed[v] = true;
    for (const int operand : body_[v].operands) {
      if (is_needed[v] && operand != MachineOp::none) is_needed[operand] = true;
    }
  }
  MachineBody needed;
  std::vector<int> renamed;
  for (MachineOp& each : body_) {
    for (int& operand : each.operands) {
      if (operand != MachineOp::none) operand = renamed[operand];
    }
    renamed.push_back(static_cast<int>(needed.size()));
    if (is_needed[renamed.size() - 1]) needed.push_back(each);
  }
  return needed;
}

std::size_t BodyBuilder::Hash::operator()(const MachineOp& op) const noexcept {
  std::uint64_t hash = op.immediate + static_cast<std::uint64_t>(op.kind);
  for (const int operand : op.operands)
    hash = hash * 0x9E3779B97F4A7C15 + static_cast<std::uint64_t>(operand);
  return hash;
}

// An operand that is the result too, since another has all its bits set or none.
int BodyBuilder::without_work(MachineOp::Kind kind, int a, int b, int c) const {
  if (kind == bit_and)
    return a == all_ || b == zero_ ? b : b == all_ || a == zero_ ? a : MachineOp::none;
  if (kind == bit_or) return a == zero_ || a == b ? b : b == zero_ ? a : MachineOp::none;
  if (kind == bit_and_not)
    return a == zero_ ? b : a == all_ || b == zero_ ? zero_ : MachineOp::none;
  if (kind == blend) return a == all_ || b == c ? b : a == zero_ ? c : MachineOp::none;
  return MachineOp::none;
}

int BodyBuilder::intern(const MachineOp& wanted) {
  const auto [found, is_new] = positions_.try_emplace(wanted, static_cast<int>(body_.size()));
  if (is_new) body_.push_back(wanted);
  return found->second;
}

// A flag stays a mask for as long as it can.
int BodyBuilder::masked(MachineOp::Kind kind, int mask, int value) {
  const bool is_flag = value == one_ || masks_.contains(value);
  return is_flag ? as_number(op(kind, mask, as_mask(value))) : op(kind, mask, value);
}

int BodyBuilder::times_or_zero(int a, int b) {
  // With an ordinary factor only the sign of a zero differs from a * b, and adding 0 mends that.
  if (ordinary_.contains(a) || ordinary_.contains(b)) return op(mul_add, a, b, zero_);
  return op(bit_and, op(bit_and, as_mask(a), as_mask(b)), op(mul, a, b));
}

}  // namespace leangrad::detail
