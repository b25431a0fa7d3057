#include "cpu/jit/bundle.hpp"

#include <algorithm>
#include <stdexcept>

#include "cpu/elementary_formulas.hpp"

namespace leangrad::detail {
namespace {

// An operand of Elementary whose operations are emitted. A constant has no builder.
template <class T>
struct Emitted {
  using Element = T;
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  using V = Emitted;
  using Kind = MachineOp::Kind;

  Emitted(double number) : bits(std::bit_cast<Bits>(static_cast<T>(number))) {}
  Emitted(BodyBuilder* builder, const Bundle& given) : build(builder), values(given) {}

  static V from_bits(Bits pattern) { return std::bit_cast<T>(pattern); }

  template <class... Operands>
  static V emit(Kind kind, int immediate, const Operands&... operands) {
    const V& any =
        *std::max({&operands...}, [](auto* a, auto* b) { return a->size() < b->size(); });
    V result = any;
    for (std::size_t i = 0; i < any.size(); ++i) {
      std::array<int, 3> from{BodyBuilder::none, BodyBuilder::none, BodyBuilder::none};
      std::ranges::copy(std::array{operands.at(i, *any.build)...}, from.begin());
      result.values[i] = any.build->op(kind, from[0], from[1], from[2], immediate);
    }
    return result;
  }

  friend V operator+(const V& a, const V& b) { return emit(Kind::add, 0, a, b); }
  friend V operator-(const V& a, const V& b) { return emit(Kind::sub, 0, a, b); }
  friend V operator*(const V& a, const V& b) { return emit(Kind::mul, 0, a, b); }
  friend V operator/(const V& a, const V& b) { return emit(Kind::div, 0, a, b); }
  friend V operator<(const V& a, const V& b) { return emit(Kind::less, 0, a, b); }
  friend V mul_add(const V& a, const V& b, const V& c) { return emit(Kind::mul_add, 0, a, b, c); }
  friend V and_bits(const V& a, const V& b) { return emit(Kind::bit_and, 0, a, b); }
  friend V or_bits(const V& a, const V& b) { return emit(Kind::bit_or, 0, a, b); }
  friend V add_bits(const V& a, const V& b) { return emit(Kind::add_bits, 0, a, b); }
  friend V sub_bits(const V& a, const V& b) { return emit(Kind::sub_bits, 0, a, b); }
  friend V shift_left(const V& a, int n) { return emit(Kind::shift_left, n, a); }
  friend V shift_right(const V& a, int n) { return emit(Kind::shift_right, n, a); }
  friend V at_least(const V& x, const V& limit) { return emit(Kind::max, 0, limit, x); }
  friend V at_most(const V& x, const V& limit) { return emit(Kind::min, 0, limit, x); }

  static V equal(const V& a, const V& b) { return emit(Kind::equal, 0, a, b); }
  static V select(const V& holds, const V& a, const V& b) {
    const bool or_zero = b.size() == 0 && b.bits == 0;
    return or_zero ? and_bits(holds, a) : emit(Kind::blend, 0, holds, a, b);
  }

  std::size_t size() const { return values.size(); }
  int at(std::size_t i, BodyBuilder& builder) const {
    return values.empty() ? builder.bits(bits) : values[i];
  }

  BodyBuilder* build = nullptr;
  Bundle values;
  Bits bits = 0;
};

template <class V>
V formula_for(Opcode opcode, const V& a, const V& b) {
  // clang-format off
  switch (opcode) {
    case Opcode::exp: return Elementary<V>::exp(a);
    case Opcode::log: return Elementary<V>::log(a);
    case Opcode::log1p: return Elementary<V>::log1p(a);
    case Opcode::tanh: return Elementary<V>::tanh(a);
    case Opcode::decay: return Elementary<V>::decay(a);
    case Opcode::softplus_given: return Elementary<V>::softplus_given(a, b);
    case Opcode::sigmoid_given: return Elementary<V>::sigmoid_given(a, b);
    default: throw std::logic_error("an elementary opcode has no formula");
  }
  // clang-format on
}

template <class T>
Bundle by_formula(BodyBuilder& build, Opcode opcode, const Bundle& a, const Bundle& b) {
  return formula_for(opcode, Emitted<T>(&build, a), Emitted<T>(&build, b)).values;
}

}  // namespace

Bundle results_of(BodyBuilder& build, Opcode opcode, const Bundle& a, const Bundle& b,
                  const Bundle& c) {
  if (is_elementary(opcode))
    return (build.dtype() == f64 ? by_formula<double> : by_formula<float>)(build, opcode, a, b);
  Bundle results;
  for (std::size_t i = 0; i < a.size(); ++i)
    results.push_back(build.result_of(opcode, a[i], b[i], c[i]));
  return results;
}

}  // namespace leangrad::detail
