// What the tests of saved formulas share.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "autodiff/tape/lineage.hpp"
#include "support.hpp"

using lg::detail::FormulasOff;

template <class Work>
auto without_formulas(Work work) {
  const FormulasOff off;
  return work();
}

/// Compares bits, so the sign of a zero counts. Any two NaNs match.
inline Outcome has_same_bits(const Tensors& actual, const Tensors& expected) {
  Outcome outcome(actual.size() == expected.size());
  for (std::size_t i = 0; outcome && i < actual.size(); ++i) {
    outcome = actual[i].shape() == expected[i].shape() && actual[i].dtype() == expected[i].dtype();
    const std::vector<double> a = actual[i].to_vector();
    const std::vector<double> b = expected[i].to_vector();
    for (std::size_t k = 0; outcome && k < a.size(); ++k) {
      if (std::bit_cast<std::uint64_t>(a[k]) == std::bit_cast<std::uint64_t>(b[k]) ||
          (std::isnan(a[k]) && std::isnan(b[k])))
        continue;
      outcome = false;
      outcome.message() << "element " << k << " of tensor " << i << " is " << a[k] << ", which is "
                        << a[k] - b[k] << " more than expected";
    }
  }
  return outcome;
}

#define CHECK_SAME_WITHOUT_FORMULAS(...) \
  BOOST_CHECK(                           \
      has_same_bits(__VA_ARGS__, without_formulas([&]() -> Tensors { return __VA_ARGS__; })))

/// The tape of `f(arguments)`, once only its result is left.
template <class F>
lg::MemoryReport tape_of(F f, const Tensors& arguments) {
  lg::Tape tape;
  Tensors watched;
  for (const Tensor& x : arguments) watched.push_back(tape.watch(x));
  const Tensor result = f(watched);
  return tape.memory();
}
