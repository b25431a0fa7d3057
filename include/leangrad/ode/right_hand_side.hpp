/// @file
/// A user's differential equation without its type, so that the solvers are compiled only once.
/// Nothing here is public.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/ode/ode_options.hpp"
#include "leangrad/scalar/container.hpp"

namespace leangrad::detail {

class RightHandSide;

/// A number with its sensitivities along several directions.
using OdeTangents = reals::Forward<double, 8, reals::Perturbation<RightHandSide, double>>;

/// Writes `dy/dt` to `rate`.
class RightHandSide {
 public:
  template <class T>
  using Vector = const std::vector<T>&;

  virtual ~RightHandSide() = default;
  virtual void call(double t, Vector<double> y, Vector<double> p, std::span<double> rate) = 0;
  virtual void call(double t, Vector<OdeTangents> y, Vector<OdeTangents> p,
                    std::span<OdeTangents> rate) = 0;
  virtual void call(double t, Vector<Real> y, Vector<Real> p, std::span<Real> rate) = 0;
  virtual void call(double t, Vector<Dual> y, Vector<Dual> p, std::span<Dual> rate) = 0;
  virtual std::size_t bytes() const = 0;
};

[[noreturn]] void throw_wrong_rate_count(std::size_t states, std::size_t rates);

template <class F>
class RightHandSideOf final : public RightHandSide {
 public:
  explicit RightHandSideOf(F f) : f_(std::move(f)) {}

  void call(double t, Vector<double> y, Vector<double> p, std::span<double> rate) override {
    run(t, y, p, rate);
  }
  void call(double t, Vector<OdeTangents> y, Vector<OdeTangents> p,
            std::span<OdeTangents> rate) override {
    run(t, y, p, rate);
  }
  void call(double t, Vector<Real> y, Vector<Real> p, std::span<Real> rate) override {
    run(t, y, p, rate);
  }
  void call(double t, Vector<Dual> y, Vector<Dual> p, std::span<Dual> rate) override {
    run(t, y, p, rate);
  }
  std::size_t bytes() const override { return sizeof(*this); }

 private:
  template <class T>
  void run(double t, Vector<T> y, [[maybe_unused]] Vector<T> p, std::span<T> rate) {
    if constexpr (requires { f_(t, y, p); }) {
      store(f_(t, y, p), rate);
    } else {
      static_assert(
          requires { f_(t, y); },
          "leangrad: the right-hand side must be generic in its number type. Give it the "
          "parameters `(double t, const auto& y, const auto& p)`.");
      store(f_(t, y), rate);
    }
  }

  // A conversion throws if it would lose the derivative of a captured number.
  template <class Result, class T>
  LEANGRAD_INLINE static void store(const Result& result, std::span<T> rate) {
    if constexpr (Container<Result> || ScalarOperand<Result>) {
      const std::size_t count = element_count(result);
      if (count != rate.size()) throw_wrong_rate_count(rate.size(), count);
      for_each_element(
          result, [next = rate.data()](const auto& x) mutable { *next++ = converted_to<T>(x); });
    } else {
      store(std::vector(std::begin(result), std::end(result)), rate);
    }
  }

  F f_;
};

/// An initial value problem, but for its *inputs*: the start, the parameters and the times, in one
/// list. Its *outputs* are the states at those times, a row for each.
struct OdeProblem {
  std::shared_ptr<RightHandSide> rhs;
  std::size_t states = 0, parameters = 0, times = 0;
  OdeOptions options;

  std::size_t first_time() const { return states + parameters; }
  std::size_t inputs() const { return first_time() + times; }
  std::size_t outputs() const { return times * states; }
};

}  // namespace leangrad::detail
