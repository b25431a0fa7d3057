// Checks programs that call Eigen's solvers against differences of Eigen's own results in double.
#pragma once

#include <leangrad/eigen.hpp>

#include "scalar/generic.hpp"

/// Weights that are neither symmetric nor of low rank.
template <class X>
typename X::Scalar weighted(const Eigen::DenseBase<X>& given) {
  const auto& x = given.eval();
  typename X::Scalar total = 0;
  for (Eigen::Index i = 0; i < x.rows(); ++i) {
    for (Eigen::Index j = 0; j < x.cols(); ++j)
      total += std::cos(1 + i + 2.3 * j + i * j) * x(i, j);
  }
  return total;
}

/// The first elements of `x`, by rows.
template <class T>
Eigen::MatrixX<T> reshaped(const std::vector<T>& x, Eigen::Index rows, Eigen::Index columns) {
  return Eigen::Map<const Eigen::MatrixX<T>>(x.data(), columns, rows).transpose();
}

template <class Columns>
auto projector(const Columns& columns) {
  return (columns * columns.adjoint()).eval();
}

template <class T>
Eigen::MatrixX<T> mass_of(const std::vector<T>& x) {
  return Eigen::Vector3d(3, 2, 7).asDiagonal().toDenseMatrix() + projector(reshaped(x, 3, 1));
}

// Neither the order of the eigenvalues nor the phases of the vectors count.
template <class Values, class Vectors>
auto of_general_eigensystem(const Values& values, const Vectors& vectors) {
  typename Values::RealScalar total = 0;
  for (Eigen::Index j = 0; j < values.size(); ++j) {
    total += (sin(values[j].real()) + values[j].imag() * values[j].imag()) *
             (1 + weighted(vectors.col(j).cwiseAbs2()));
  }
  return total;
}

inline const Numbers identity_3{1, 0, 0, 0, 1, 0, 0, 0, 1};
inline const Numbers diagonal_3{3, 0, 0, 0, 1, 0, 0, 0, 2};
inline const Numbers tied_pair{3, 1, 1, 1, 3, 1, 1, 1, 3};  // Its eigenvalues are 2, 2 and 5.
inline const Numbers turning{0.5, -2, 0.3, 1.5, 0.2, 1, 0.4, -0.3, 3};  // Two are complex.

inline Numbers random_numbers(lg::Generator& rng, int count) {
  return lg::randn(rng, {count}).to_vector<double>();
}

/// The slopes of `f` along each element, by differences of the fourth order.
inline Tensor differences(const std::function<Tensor(const Numbers&)>& f, const Numbers& x) {
  constexpr double step = 2e-4;
  Tensors slopes;
  for (std::size_t j = 0; j < x.size(); ++j) {
    const auto at = [&](double steps) {
      Numbers moved = x;
      moved[j] += steps * step;
      return f(moved);
    };
    slopes.push_back((8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step));
  }
  return lg::stack(slopes);
}

inline Tensor slopes_at(const Generic& f, const Numbers& x) {
  return lg::tensor(lg::gradient(f, x));
}

inline Outcome has_gradient(const Generic& f, const Numbers& x) {
  Numbers slopes;
  const Tensor value = lg::scalar(lg::gradient(f, x, slopes));
  const Tensor expected = differences([&](const Numbers& z) { return lg::scalar(f(z)); }, x);
  const Outcome has_value = agrees(1 + lg::abs(value), lg::scalar(1 + std::abs(f(x))), 1e-10);
  return has_value ? agrees(lg::tensor(slopes), expected, 1e-7) : has_value;
}

inline Outcome has_two_derivatives(const Generic& f, const Numbers& x) {
  Outcome first = has_gradient(f, x);
  if (!first) return first;
  return agrees(matrix_of(lg::hessian(f, x)),
                differences([&](const Numbers& z) { return slopes_at(f, z); }, x), 1e-6);
}

inline bool has_nan(const Tensor& x) { return std::isnan(lg::sum(x).item<double>()); }

/// What the rules of one name add to the stream when `f` runs.
inline lg::MemoryRow rule_memory(const std::string& name,
                                 const std::function<Real(const std::vector<Real>&)>& f,
                                 const Numbers& x) {
  lg::MemoryRow found;
  found.entries = 0;
  lg::gradient(
      [&](const std::vector<Real>& z) {
        const Real y = f(z);
        for (const lg::MemoryRow& row : lg::stream_memory().rows) {
          if (row.name == name) found = row;
        }
        return y;
      },
      x);
  return found;
}

/// An operand of a rule is a node and a slope.
inline constexpr std::size_t link_bytes = 12;
