// Takes a matrix of Real apart for a rule, and puts one together from the rule's outputs.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/memory/storage.hpp"
#include "leangrad/scalar/matrix.hpp"
#include "leangrad/scalar/stream.hpp"

namespace leangrad::detail {

/// The part of a matrix that is read. The rest counts as constant zeros.
enum class MatrixPart : std::uint8_t { whole, lower, strictly_lower };

inline std::ptrdiff_t columns_in(MatrixPart part, std::ptrdiff_t row, std::ptrdiff_t columns) {
  return part == MatrixPart::whole ? columns : row + (part == MatrixPart::lower ? 1 : 0);
}

/// How the elements of an operand vary: the slope of each, and after those the node of each.
/// A constant has slope zero, and a matrix of constants has no links at all.
class Links {
 public:
  Links() = default;
  Links(const View& buffer, std::int64_t rows, std::int64_t columns)
      : slopes_(reinterpret_cast<double*>(buffer.data)), rows_(rows), columns_(columns) {}

  static std::int64_t doubles_for(std::int64_t elements) { return elements + (elements + 1) / 2; }

  explicit operator bool() const { return slopes_ != nullptr; }

  void set(std::int64_t i, double slope, NodeId node) const {
    slopes_[i] = slope;
    nodes()[i] = static_cast<std::uint32_t>(node);
  }

  /// Adds `factor` times the contiguous `adjoints` of the elements to those of their nodes.
  void pull(const Tensor& adjoints, double factor, double* totals) const {
    const double* adjoint = data_of<double>(adjoints);
    for (std::int64_t i = 0; i < rows_ * columns_; ++i) {
      if (slopes_[i] != 0) totals[nodes()[i]] += factor * slopes_[i] * adjoint[i];
    }
  }

  /// The tangents of the elements, from those of the nodes.
  Tensor push(const char* operation, const double* tangents) const {
    Tensor pushed = allocate(operation, {rows_, columns_}, f64, cpu());
    for (std::int64_t i = 0; i < rows_ * columns_; ++i) {
      data_of<double>(pushed)[i] = slopes_[i] != 0 ? slopes_[i] * tangents[nodes()[i]] : 0;
    }
    return pushed;
  }

 private:
  std::uint32_t* nodes() const {
    return reinterpret_cast<std::uint32_t*>(slopes_ + rows_ * columns_);
  }

  double* slopes_ = nullptr;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
};

template <class T>
Tensor values_of(const char* operation, Strided<const T> x, MatrixPart part = MatrixPart::whole) {
  Tensor values = allocate(operation, {x.rows, x.columns}, f64, cpu());
  double* row = data_of<double>(values);
  for (std::ptrdiff_t i = 0; i < x.rows; ++i, row += x.columns) {
    const std::ptrdiff_t read = columns_in(part, i, x.columns);
    for (std::ptrdiff_t j = 0; j < read; ++j) row[j] = value_of(x(i, j));
    std::fill(row + read, row + x.columns, 0.0);
  }
  return values;
}

/// The buffer of Links for `x`, or none if it is constant. Throws if an element is another
/// stream's.
template <class T>
Tensor links_of(const char* operation, Strided<const T> x, MatrixPart part = MatrixPart::whole) {
  if constexpr (std::is_same_v<T, Real>) {
    Tensor buffer = allocate(operation, Links::doubles_for(x.rows * x.columns), f64, cpu());
    const Links links(*Access::view(buffer), x.rows, x.columns);
    const NodeId base = cursor.base;
    bool varies = false;
    for (std::ptrdiff_t i = 0; i < x.rows; ++i) {
      const std::ptrdiff_t read = columns_in(part, i, x.columns);
      for (std::ptrdiff_t j = 0; j < x.columns; ++j) {
        if (j >= read || x(i, j).is_constant()) {
          links.set(i * x.columns + j, 0, 0);
          continue;
        }
        const NodeId node = ChainRule::node(x(i, j)) - base;
        if (node >> 32 != 0) throw_foreign_real();
        links.set(i * x.columns + j, ChainRule::slope(x(i, j)), node);
        varies = true;
      }
    }
    if (varies) return buffer;
  }
  return {};
}

/// Calls `use(x(i, j), output)` for the outputs of a rule, or for constants if `first` is no node.
template <class Use>
void for_each_output(Strided<Real> x, const Tensor& values, NodeId first, Use use) {
  const double* value = data_of<double>(values);
  const NodeId step = first == no_node ? 0 : 1;
  for (std::ptrdiff_t i = 0; i < x.rows; ++i) {
    for (std::ptrdiff_t j = 0; j < x.columns; ++j, first += step) {
      use(x(i, j), ChainRule::make(*value++, first));
    }
  }
}

}  // namespace leangrad::detail
