#include "cpu/regions/small_primitives.hpp"

#include <algorithm>
#include <numeric>

#include "core/layout.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/regions/indexed_bundle.hpp"

namespace leangrad::detail {
namespace {

using Kind = MachineOp::Kind;

// Longer code would take more time than the call of a kernel.
constexpr std::int64_t most_primitive_code = 512;

// out = a b, with the lanes along a row. A single column is found as its transpose.
class SmallProduct {
 public:
  explicit SmallProduct(const RegionStep& step) : is_transposed_(step.writes[0].shape[-1] == 1) {
    a_ = matrix_of(step.reads[is_transposed_ ? 1 : 0]);
    b_ = matrix_of(step.reads[is_transposed_ ? 0 : 1]);
    out_ = matrix_of(step.writes[0]);
    absorbs_ = std::get<primitive::Matmul>(*step.primitive).zeros == Zeros::absorbing;
  }

  std::optional<std::int64_t> code() const {
    const auto is_one_matrix = [](const Matrix& each) {
      return numel_of(each.array->shape) == each.rows * each.columns;
    };
    if (!kernels_have_fma() || !is_one_matrix(a_) || !is_one_matrix(b_) ||
        std::max({a_.rows, a_.columns, b_.columns}) > largest_tiny_product)
      return std::nullopt;
    const std::int64_t packs = divide_up(b_.columns, lanes_in(out_.array->dtype));
    const std::int64_t reading = b_.rows * (b_.across == 1 ? packs : 2 * b_.columns);
    return a_.rows * a_.columns * (1 + packs * (absorbs_ ? 3 : 1)) + reading;
  }

  void write(BodyBuilder& build, RegionMemory& memory) const {
    const auto read = [&](const Matrix& from, std::int64_t row, std::int64_t column, int count) {
      const Lanes lanes =
          memory.read(*from.array, from.at(memory, row, column), from.across, count);
      return packed(build, span_of(lanes));
    };
    const std::int64_t most = lanes_in(build.dtype());
    for (std::int64_t i = 0; i < out_.rows; ++i) {
      for (std::int64_t j = 0; j < out_.columns; j += most) {
        const auto count = static_cast<int>(std::min(most, out_.columns - j));
        int sum = build.number(0);
        for (std::int64_t k = 0; k < a_.columns; ++k)
          sum = with_term(build, read(a_, i, k, 1), read(b_, k, j, count), sum);
        const Lanes lanes = lanes_of(build, sum, count);
        memory.write(*out_.array, out_.at(memory, i, j), count > 1 ? out_.across : 1,
                     span_of(lanes));
      }
    }
  }

 private:
  struct Matrix {
    const RegionArray* array;
    std::int64_t rows, columns, down, across;

    ArrayElement at(const RegionMemory& memory, std::int64_t row, std::int64_t column) const {
      return memory.start_of(*array) + (row * down + column * across);
    }
  };

  Matrix matrix_of(const RegionArray& x) const {
    const auto [rows, columns] = is_transposed_ ? std::pair(-1, -2) : std::pair(-2, -1);
    return {&x, x.shape[rows], x.shape[columns], x.strides[rows], x.strides[columns]};
  }

  int with_term(BodyBuilder& build, int a, int b, int sum) const {
    if (!absorbs_) return build.op(Kind::mul_add, a, b, sum);
    return build.op(Kind::mul_add, build.op(Kind::bit_and, a, build.as_mask(b)),
                    build.op(Kind::bit_and, b, build.as_mask(a)), sum);
  }

  bool is_transposed_, absorbs_;
  Matrix a_, b_, out_;
};

void write_scatter(const RegionStep& step, BodyBuilder& build, RegionMemory& memory) {
  const int axis = std::get<primitive::ScatterAdd>(*step.primitive).axis;
  const RegionArray &x = step.reads[0], &index = step.reads[1];
  RegionArray out = step.writes[0];
  out.access = {.stride = out.strides[axis], .last = out.shape[axis] - 1};
  out.strides[axis] = 0;
  for (std::int64_t i = 0; i < numel_of(index.shape); ++i) {
    const Shape at = index_of(i, index.shape);
    const auto element_of = [&](const RegionArray& array) {
      return memory.start_of(array) +
             std::inner_product(at.begin(), at.end(), array.strides.begin(), std::int64_t{0});
    };
    const Lanes term = memory.read(x, element_of(x), 0, 1);
    IndexedBundle place(out, index, build, memory);
    place.add_pack({element_of(out), 0}, {element_of(index), 0}, 1);
    place.scatter_add({packed(build, span_of(term))});
  }
}

}  // namespace

std::optional<std::int64_t> code_for_primitive(const RegionStep& step) {
  std::optional<std::int64_t> code;
  if (std::holds_alternative<primitive::Matmul>(*step.primitive)) code = SmallProduct(step).code();
  if (std::holds_alternative<primitive::ScatterAdd>(*step.primitive))
    code = 10 * numel_of(step.reads[1].shape);
  return code <= most_primitive_code ? code : std::nullopt;
}

void write_primitive(const RegionStep& step, BodyBuilder& build, RegionMemory& memory) {
  const InDType computed(build, step.writes[0].dtype);
  std::holds_alternative<primitive::Matmul>(*step.primitive)
      ? SmallProduct(step).write(build, memory)
      : write_scatter(step, build, memory);
}

}  // namespace leangrad::detail
