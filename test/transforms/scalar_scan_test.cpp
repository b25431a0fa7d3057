#include <array>
#include <span>

#include "scalar/generic.hpp"

namespace {

// A ring of cells, each of which is drawn to the one before.
const auto relax = [](const auto& u, std::int64_t i, const auto& rates, const auto& gain) {
  auto next = u;
  for (std::size_t j = 0; j < u.size(); ++j) {
    next[j] += rates[i % rates.size()] * (u[(j + 1) % u.size()] - u[j]) * gain - 1e-3 * u[j] * u[j];
  }
  return next;
};

// The point has the first state, then three rates, and then the gain.
template <class T>
std::vector<T> relaxed(const std::vector<T>& x, std::int64_t steps,
                       const lg::ScanOptions* options) {
  std::vector<T> u(x.begin(), x.end() - 4);
  const std::vector<T> rates(x.end() - 4, x.end() - 1);
  if (options != nullptr) return lg::scan(relax, u, steps, *options, rates, x.back());
  for (std::int64_t i = 0; i < steps; ++i) u = relax(u, i, rates, x.back());
  return u;
}

auto relaxed_energy(std::int64_t steps, const lg::ScanOptions* options) {
  return [=](const auto& x) {
    const auto u = relaxed(x, steps, options);
    return u[0] * u[1] + u.back();
  };
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_scalar_scan, Fixture)

BOOST_AUTO_TEST_CASE(a_scan_has_its_closed_form_to_any_order) {
  const auto compound = [](const auto& x) {
    const auto step = [](auto y, std::int64_t /*i*/, const auto& rate) { return y * (1 + rate); };
    return lg::scan(step, 2.0, 10, {}, x[0]);
  };
  BOOST_CHECK_EQUAL(compound(Numbers{1}), 2048);
  CHECK_VALUES(lg::tensor(lg::gradient(compound, Numbers{1})), {20 * 512});
  CHECK_VALUES(matrix_of(lg::forward_jacobian(compound, Numbers{1})), {20 * 512});
  CHECK_VALUES(matrix_of(lg::hessian(compound, Numbers{1})), {180 * 256});
  const auto slope = [&](const auto& x) { return lg::gradient(compound, x)[0]; };
  CHECK_VALUES(lg::tensor(lg::gradient(slope, Numbers{1})), {180 * 256});
}

BOOST_AUTO_TEST_CASE(every_budget_gives_the_derivatives_of_the_plain_loop) {
  const Numbers x = lg::rand(rng, {24}).to_vector();
  for (const std::int64_t steps : {0, 1, 2, 7, 60}) {
    for (const std::size_t budget : {38'400, 40'000, 50'000, 1'000'000}) {
      BOOST_TEST_INFO_SCOPE(steps << " steps in " << budget);
      const lg::ScanOptions options{.budget_bytes = budget};
      const auto f = relaxed_energy(steps, &options);
      const auto plain = relaxed_energy(steps, nullptr);
      CHECK_AGREES(lg::tensor(lg::gradient(f, x)), lg::tensor(lg::gradient(plain, x)));
      const lg::ScanOptions wider{.budget_bytes = 2 * budget};
      CHECK_AGREES(lg::tensor(lg::hvp(relaxed_energy(steps, &wider), x, x)),
                   lg::tensor(lg::hvp(plain, x, x)));
      const auto all = [&](const lg::ScanOptions* each) {
        return matrix_of(lg::jacobian([&](const auto& p) { return relaxed(p, steps, each); }, x));
      };
      CHECK_AGREES(all(&options), all(nullptr));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_scan_keeps_to_its_budget) {
  const Numbers x = lg::rand(rng, {204}).to_vector();
  for (const std::size_t budget : {150'000, 400'000}) {
    const lg::ScanOptions options{.budget_bytes = budget};
    BOOST_CHECK_LE(peak_bytes_of([&] { lg::gradient(relaxed_energy(300, &options), x); }), budget);
  }
  const lg::ScanOptions blocks{.budget_bytes = 1'000'000};
  Numbers slopes;
  BOOST_CHECK_LE(peak_bytes_of([&] { lg::gradient(relaxed_energy(700, &blocks), x, slopes); }),
                 1'000'000);
  CHECK_AGREES(lg::tensor(slopes), lg::tensor(lg::gradient(relaxed_energy(700, nullptr), x)));

  // The first step says nothing of the others, so the blocks start far too long.
  const auto idles_first = [](const std::vector<Real>& p) {
    const auto step = [](Real y, std::int64_t i, const Real& rate) {
      for (int k = 0; k < (i > 0 ? 1000 : 0); ++k) y = y * rate;
      return y;
    };
    return lg::scan(step, p[0], 101, {.budget_bytes = 1'000'000}, p[1]);
  };
  BOOST_CHECK_LE(peak_bytes_of([&] {
                   lg::gradient(idles_first, Numbers{2, 1}, slopes);
                 }),
                 1'000'000);
  CHECK_VALUES(lg::tensor(slopes), {1, 200'000});

  const lg::ScanOptions tight{.budget_bytes = 20'000};
  CHECK_THROWS(OutOfMemory, "scan: one step needs", lg::gradient(relaxed_energy(300, &tight), x));

  const auto grows = [](const std::vector<Real>& p) {
    const auto step = [](Real y, std::int64_t i, const Real& rate) {
      for (std::int64_t k = 0; k < 10'000 * i; ++k) y = y * rate;
      return y;
    };
    return lg::scan(step, p[0], 3, {.budget_bytes = 100'000}, p[1]);
  };
  CHECK_THROWS(OutOfMemory, "scan: step 2 takes", lg::gradient(grows, Numbers{1, 1}));
}

BOOST_AUTO_TEST_CASE(a_scan_keeps_its_operands_and_states) {
  const lg::ScanOptions options;
  const auto counted = [&](const std::vector<Real>& x) {
    const Real y = relaxed(x, 7, &options)[0];
    // A link for each of 24 operands, and 20 numbers for each step and for the result.
    BOOST_CHECK_EQUAL(lg::stream_memory().saved_bytes, 24 * 12 + (7 + 1) * 20 * 8);
    return y;
  };
  lg::gradient(counted, lg::rand(rng, {24}).to_vector());
}

BOOST_AUTO_TEST_CASE(a_checkpoint_keeps_its_arguments_and_results) {
  const auto run =
      lg::checkpoint([](const auto& x, int steps) { return relaxed(x, steps, nullptr); });
  const auto f = [&](const auto& x) {
    const auto u = run(x, 50);
    return u[0] * u[1] + u.back();
  };
  const Numbers x = lg::rand(rng, {10}).to_vector();
  const auto plain = relaxed_energy(50, nullptr);
  BOOST_CHECK_EQUAL(f(x), plain(x));
  CHECK_AGREES(lg::tensor(lg::gradient(f, x)), lg::tensor(lg::gradient(plain, x)));
  CHECK_AGREES(matrix_of(lg::hessian(f, x)), matrix_of(lg::hessian(plain, x)));
  lg::gradient(
      [&](const std::vector<Real>& p) {
        const Real y = run(p, 50)[0];
        BOOST_CHECK_EQUAL(lg::stream_memory().saved_bytes, 10 * 12 + 6 * 8);
        return y;
      },
      x);
}

BOOST_AUTO_TEST_CASE(a_view_of_data_is_copied_with_its_elements) {
  const auto f = [](const std::vector<Real>& x) {
    const auto step = [](Real y, std::int64_t i, const Real& shift,
                         std::span<const double> weights) { return y + weights[i] * shift; };
    Numbers weights = {1, 2};
    const Real first = lg::scan(step, 0.0, 2, {}, x[0], std::span(weights));
    weights = {4, 5};
    return lg::scan(step, first, 2, {}, x[0], std::span(weights));
  };
  CHECK_VALUES(lg::tensor(lg::gradient(f, Numbers{0})), {12});
}

BOOST_AUTO_TEST_CASE(what_a_rerun_would_get_wrong_throws) {
  using Reals = std::vector<Real>;
  const char* foreign = "a Real must be used within the call that made it";
  const auto captures = [](const Reals& x) {
    return lg::scan([&](auto y, std::int64_t) { return y * x[1]; }, x[0], 3);
  };
  CHECK_THROWS(TapeError, foreign, lg::gradient(captures, Numbers{1, 2}));
  const auto returns_a_capture = [](const Reals& x) {
    return lg::checkpoint([&](const Real& /*y*/) { return x[1]; })(x[0]);
  };
  CHECK_THROWS(TapeError, foreign, lg::gradient(returns_a_capture, Numbers{1, 2}));

  double gain = 2;
  const auto scale = [&gain](const auto& y, auto... /*step*/) { return gain * y * y; };
  for (const bool is_scan : {false, true}) {
    const auto changes = [&](const Reals& x) {
      const Real y = is_scan ? lg::scan(scale, x[0], 3) : lg::checkpoint(scale)(x[0]);
      gain += 1e-9;
      return y;
    };
    CHECK_THROWS(TapeError, "something that it refers to has changed",
                 lg::gradient(changes, Numbers{1}));
  }

  const auto shrink = [](auto u, std::int64_t /*i*/) {
    u.pop_back();
    return u;
  };
  CHECK_THROWS(
      ShapeError, "scan: the state must stay 2 x 1, but step 0 gave 1 x 1",
      lg::gradient([&](const Reals& x) { return lg::scan(shrink, x, 1)[0]; }, Numbers{1, 2}));
  CHECK_THROWS(DomainError, "must not be negative", lg::scan(shrink, Numbers{1}, -1));
}

BOOST_AUTO_TEST_SUITE_END()
