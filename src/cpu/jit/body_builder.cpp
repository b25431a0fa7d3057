#include "cpu/jit/body_builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace leangrad::detail {
namespace {

bool has_any_order(MachineOp::Kind kind) {
  using enum MachineOp::Kind;
  return kind == add || kind == mul || kind == mul_add || kind == bit_and || kind == bit_or ||
         kind == bit_xor || kind == equal || kind == not_equal;
}

}  // namespace

BodyBuilder::BodyBuilder(DType dtype, Widths widths)
    : dtype_(dtype),
      widths_(widths),
      zero_(number(0)),
      one_(number(1)),
      sign_(number(-0.0)),
      all_(bits(~std::uint64_t{0})) {}

void BodyBuilder::set_dtype(DType dtype) {
  if (std::exchange(dtype_, dtype) == dtype) return;
  one_ = number(1);
  sign_ = number(-0.0);
}

int BodyBuilder::number(double value) {
  const auto single = static_cast<float>(value);
  const int made = bits(dtype_ == f64 ? std::bit_cast<std::uint64_t>(value)
                                      : std::bit_cast<std::uint32_t>(single));
  return std::isnormal(single) ? as_ordinary(made) : made;
}

int BodyBuilder::bits(std::uint64_t pattern) {
  if (dtype_ == f32) pattern = pattern << 32U | (pattern & UINT32_MAX);
  return pure({.kind = constant, .lanes = MachineOp::uniform, .immediate = pattern});
}

std::optional<double> BodyBuilder::known(int value, DType dtype) const {
  if (body_.ops[value].kind != constant) return std::nullopt;
  const std::uint64_t pattern = body_.ops[value].immediate;
  return dtype == f64 ? std::bit_cast<double>(pattern)
                      : std::bit_cast<float>(static_cast<std::uint32_t>(pattern));
}

int BodyBuilder::as_ordinary(int value) {
  facts_[value].is_ordinary = true;
  return value;
}

int BodyBuilder::as_number(int mask) {
  const int value = op(bit_and, mask, one_);
  facts_[value].mask = mask;
  return value;
}

int BodyBuilder::as_mask(int value) {
  if (value == zero_) return zero_;
  if (facts_[value].is_ordinary) return all_;
  return facts_[value].mask != none ? facts_[value].mask : op(not_equal, value, zero_);
}

int BodyBuilder::op(MachineOp::Kind kind, int a, int b, int c, std::uint64_t immediate) {
  if (const int same = without_work(kind, a, b, c); same != none) return same;
  // Only the second operand can be read from memory, where constants and outer values wait.
  const auto age = [&](int v) { return std::pair(body_.ops[v].kind != constant, facts_[v].depth); };
  if (has_any_order(kind) && std::pair(age(a), a) < std::pair(age(b), b)) std::swap(a, b);

  std::array operands{a, b, c};
  const auto is_vector = [&](int v) { return v != none && body_.ops[v].is_vector(); };
  if (widths_ != Widths::vectors && kind != merge && std::ranges::none_of(operands, is_vector))
    return pure({kind, dtype_, MachineOp::scalar, operands, none, immediate});
  for (int& each : operands) each = each == none ? none : as_vector(each);
  return pure({kind, dtype_, MachineOp::whole_vector, operands, none, immediate});
}

int BodyBuilder::pure(const MachineOp& wanted) {
  const auto [found, is_new] = positions_.try_emplace(wanted);
  if (is_new || !is_visible(found->second)) found->second = append(wanted, 0);
  return found->second;
}

int BodyBuilder::as_vector(int value) {
  const MachineOp& source = body_.ops[value];
  if (source.lanes != MachineOp::scalar) return value;
  // A lane that was taken out of a vector goes straight to all lanes.
  const bool is_lane = source.kind == permute;
  Permutation same;
  same.fill(is_lane ? std::bit_cast<Permutation>(source.immediate)[0] : 0);
  return pure({.kind = permute,
               .dtype = dtype_,
               .operands = {is_lane ? source.operands[0] : value, none, none},
               .immediate = std::bit_cast<std::uint64_t>(same)});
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
    case Opcode::flush:
      return op(bit_and_not, op(less, op(bit_and_not, sign_, a), b), a);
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
      return keeping_nan(min, a, b);
    case Opcode::maximum:
      return keeping_nan(max, a, b);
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

int BodyBuilder::effect(const MachineOp& wanted, int depth) {
  return append(wanted, std::min(depth, this->depth()));
}

int BodyBuilder::open_loop(std::int64_t count) {
  open_.push_back({blocks_++, true});
  effect({.kind = begin_loop, .immediate = body_.loops.size()});
  body_.loops.push_back(count);
  loop_depths_.push_back(depth());
  return static_cast<int>(body_.loops.size()) - 1;
}

void BodyBuilder::open_if(int mask) {
  open_.push_back({blocks_++, false});
  effect({begin_if, dtype_, body_.ops[mask].lanes, {mask, none, none}});
}

void BodyBuilder::close_block() {
  const std::uint64_t loop = body_.ops[open_.back().values[0]].immediate;
  effect({.kind = open_.back().is_loop ? end_loop : end_if, .immediate = loop});
  const std::vector<int> values = std::move(open_.back().values);
  open_.pop_back();
  open_.back().values.insert(open_.back().values.end(), values.begin(), values.end());
}

bool BodyBuilder::is_visible(int value) const {
  return facts_[value].depth <= depth() && open_[facts_[value].depth].serial == facts_[value].block;
}

int BodyBuilder::add_cursor(const MemoryCursor& cursor) {
  body_.cursors.push_back(cursor);
  return static_cast<int>(body_.cursors.size()) - 1;
}

int BodyBuilder::depth_of_cursor(int cursor) const {
  const int loop = cursor == Place::in_room ? MemoryCursor::none : body_.cursors[cursor].loop;
  return loop == MemoryCursor::none ? 0 : loop_depths_[loop];
}

int BodyBuilder::fetched(int variable, std::uint8_t lanes) {
  return effect({.kind = fetch, .dtype = dtype_, .lanes = lanes, .variable = variable});
}

void BodyBuilder::set(int variable, int value, int depth) {
  effect({assign, dtype_, body_.ops[value].lanes, {value, none, none}, variable}, depth);
}

MachineBody BodyBuilder::finish(const std::function<bool(int)>& wanted) && {
  const std::vector<bool> is_needed = needed_values(wanted);
  std::vector<MachineOp> ordered;
  std::vector<int> renamed(body_.ops.size());
  std::vector<int> variables(std::exchange(body_.variables, 0), none);
  for (const int value : open_[0].values) {
    if (!is_needed[value]) continue;
    renamed[value] = static_cast<int>(ordered.size());
    MachineOp& each = ordered.emplace_back(body_.ops[value]);
    for (int& operand : each.operands) operand = operand == none ? none : renamed[operand];
    if (each.variable == none) continue;
    if (variables[each.variable] == none) variables[each.variable] = body_.variables++;
    each.variable = variables[each.variable];
  }
  body_.ops = std::move(ordered);
  return std::move(body_);
}

// An assignment is needed only once a fetch of its variable is.
std::vector<bool> BodyBuilder::needed_values(const std::function<bool(int)>& wanted) const {
  std::vector<std::vector<int>> assignments(body_.variables);
  std::vector<int> pending;
  for (int v = 0; v < std::ssize(body_.ops); ++v) {
    const MachineOp& each = body_.ops[v];
    if (each.is_effect() && (wanted == nullptr || wanted(v)))
      (each.variable != none ? assignments[each.variable] : pending).push_back(v);
  }
  std::vector<bool> is_needed(body_.ops.size());
  while (!pending.empty()) {
    const int v = pending.back();
    pending.pop_back();
    if (v == none || is_needed[v]) continue;
    is_needed[v] = true;
    const MachineOp& each = body_.ops[v];
    pending.insert(pending.end(), each.operands.begin(), each.operands.end());
    if (each.kind == fetch)
      std::ranges::copy(std::exchange(assignments[each.variable], {}), std::back_inserter(pending));
  }
  return is_needed;
}

std::size_t BodyBuilder::Hash::operator()(const MachineOp& op) const noexcept {
  std::uint64_t hash = op.immediate + static_cast<std::uint64_t>(op.kind);
  for (const int operand : op.operands)
    hash = hash * 0x9E3779B97F4A7C15 + static_cast<std::uint64_t>(operand);
  return hash;
}

// An operand that is the result too, since another has all its bits set or none.
int BodyBuilder::without_work(MachineOp::Kind kind, int a, int b, int c) const {
  if (kind == bit_and) return a == all_ || b == zero_ ? b : b == all_ || a == zero_ ? a : none;
  if (kind == bit_or) return a == zero_ || a == b ? b : b == zero_ ? a : none;
  if (kind == bit_and_not) return a == zero_ ? b : a == all_ || b == zero_ ? zero_ : none;
  if (kind == blend) return a == all_ || b == c ? b : a == zero_ ? c : none;
  return none;
}

// Work leaves a conditional block only to leave a loop around that.
int BodyBuilder::append(const MachineOp& op, int depth) {
  for (const int operand : op.operands) {
    if (operand != none) depth = std::max(depth, facts_[operand].depth);
  }
  while (op.kind != constant && op.kind != assign && depth < this->depth() &&
         !open_[depth + 1].is_loop)
    ++depth;
  const int value = static_cast<int>(body_.ops.size());
  body_.ops.push_back(op);
  facts_.push_back({depth, open_[depth].serial});
  open_[depth].values.push_back(value);
  return value;
}

// A flag stays a mask for as long as it can.
int BodyBuilder::masked(MachineOp::Kind kind, int mask, int value) {
  const bool is_flag = value == one_ || facts_[value].mask != none;
  return is_flag ? as_number(op(kind, mask, as_mask(value))) : op(kind, mask, value);
}

int BodyBuilder::times_or_zero(int a, int b) {
  // With an ordinary factor only the sign of a zero differs from a * b, and adding 0 mends that.
  if (facts_[a].is_ordinary || facts_[b].is_ordinary) return op(mul_add, a, b, zero_);
  return op(bit_and, op(bit_and, as_mask(a), as_mask(b)), op(mul, a, b));
}

int BodyBuilder::keeping_nan(MachineOp::Kind kind, int a, int b) {
  return op(blend, op(equal, a, a), op(kind, a, b), a);
}

}  // namespace leangrad::detail
