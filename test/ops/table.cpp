#include "ops/table.hpp"

#include "autodiff/formula_support.hpp"
#include "cuda/agreement.hpp"

namespace {

Tensors draw_arguments(const OperationRow& row, const Shape& shape, lg::DType dtype) {
  lg::Generator rng(7, {.dtype = dtype});
  Tensors arguments;
  for (const auto [low, high] : row.arguments) {
    arguments.push_back(low + (high - low) * lg::rand(rng, shape));
  }
  return arguments;
}

}  // namespace

void check_rows(const std::vector<OperationRow>& rows) {
  for (const OperationRow& row : rows) {
    BOOST_TEST_CONTEXT(row.name) {
      if (is_run_on_gpu()) {
        // A constant that a row makes must go where its arguments are.
        const auto beside = [&](const Tensors& x) {
          const lg::DeviceScope scope(x[0].device());
          return row.apply(x);
        };
        check_agreement(beside, draw_arguments(row, {3, 4}, lg::f64));
        check_agreement(beside, draw_arguments(row, {3, 4}, lg::f32), 1, 1e-4);
      } else {
        const auto listed = [&](const Tensors& x) { return Tensors{row.apply(x)}; };
        LEANGRAD_CHECK_RULE(listed, draw_arguments(row, {3, 4}, lg::f64));
        LEANGRAD_CHECK_RULE(listed, draw_arguments(row, {3, 4}, lg::f32));
      }

      const Tensors large = draw_arguments(row, {1000, 500}, lg::f64);
      const auto budget = static_cast<std::size_t>(row.saved_bits * 1000 * 500 / 8);
      const auto saved = [&] { return lg::vjp(row.apply, large).pullback.memory().saved_bytes; };
      BOOST_CHECK_LE(without_formulas(saved), budget);
      // The sources of a formula may take 1% more than the tensor that the rule saves.
      BOOST_CHECK_LE(saved(), budget + budget / 100);
    }
  }
}
