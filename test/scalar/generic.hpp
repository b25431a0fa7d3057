// Derivatives of generic functions, in forms that the tensor checks can compare.
#pragma once

#include <vector>

#include "support.hpp"

using Numbers = std::vector<double>;
using lg::Dual;
using lg::Real;

template <class X>
using ElementOf = typename std::remove_cvref_t<X>::value_type;

inline Tensor matrix_of(const std::vector<Numbers>& rows) {
  Numbers elements;
  for (const Numbers& row : rows) elements.insert(elements.end(), row.begin(), row.end());
  return lg::tensor(elements, {rows.size(), rows[0].size()});
}

/// A function of each number type, without the cost of compiling the transforms for it.
class Generic {
 public:
  template <class F>
  Generic(F /*stateless*/)
      : plain_(call<F, double>), first_(call<F, Real>), second_(call<F, Dual>) {}

  double operator()(const Numbers& x) const { return plain_(x); }
  Real operator()(const std::vector<Real>& x) const { return first_(x); }
  Dual operator()(const std::vector<Dual>& x) const { return second_(x); }

 private:
  template <class F, class T>
  static T call(const std::vector<T>& x) {
    return F()(x);
  }

  double (*plain_)(const Numbers&);
  Real (*first_)(const std::vector<Real>&);
  Dual (*second_)(const std::vector<Dual>&);
};

#define GENERIC(...) Generic([](const auto& x) { return __VA_ARGS__; })
