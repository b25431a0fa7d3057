#include <sstream>

#include "autodiff/formula_support.hpp"
#include "malloc_figures.hpp"

namespace {

constexpr std::size_t whole = 4'000'000;

struct Watched : Fixture {
  void teardown() {
    x = {};
    tape = lg::Tape();
    Fixture::teardown();
  }

  lg::Tape tape;
  Tensor x = tape.watch(lg::randn(rng, {1000, 500}));
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_ledger, Watched)

BOOST_AUTO_TEST_CASE(only_what_a_needed_gradient_reads_is_saved) {
  const Tensor y = x * lg::ones(500);
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, 4000);
}

BOOST_AUTO_TEST_CASE(shared_storage_is_counted_once) {
  const Tensor y = lg::sum(lg::log(x) + x * x + lg::log(lg::transpose(lg::transpose(x))));
  const lg::MemoryReport report = tape.memory();
  BOOST_CHECK_EQUAL(report.saved_bytes, whole);
  BOOST_CHECK_EQUAL(report.logical_bytes, 4 * whole);
  BOOST_CHECK_EQUAL(report.rows.at(0).saved_bytes, whole);
  BOOST_CHECK_EQUAL(report.rows.at(1).saved_bytes, 0);
}

BOOST_AUTO_TEST_CASE(exclusive_bytes_are_what_destroying_the_tape_frees) {
  const FormulasOff stored;
  Tensor half = lg::slice(lg::exp(x), 0, 0, 500);
  const Tensor y = lg::sum(lg::log(half) * lg::slice(x, 0, 0, 500));
  BOOST_CHECK_EQUAL(tape.memory().exclusive_bytes, whole / 2);
  half = {};
  const std::size_t exclusive = tape.memory().exclusive_bytes;
  BOOST_CHECK_EQUAL(exclusive, whole + whole / 2);
  const std::size_t before = live_bytes();
  tape = lg::Tape();
  BOOST_CHECK_EQUAL(before - live_bytes(), exclusive);
}

BOOST_AUTO_TEST_CASE(a_small_view_does_not_pin_its_buffer) {
  Tensor rows = lg::slice(x, 0, 0, 10);
  const Tensor y = lg::sum(rows * rows);
  x = rows = {};
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, 40'000);
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, 40'008);
}

BOOST_AUTO_TEST_CASE(sliding_windows_never_hold_more_than_their_buffer) {
  Tensor total = lg::scalar(0.0);
  for (int begin = 0; begin < 40; ++begin) {
    const Tensor window = lg::slice(x, 0, begin, begin + 100);
    total += lg::sum(window * window);
    BOOST_CHECK_LE(tape.memory().saved_bytes, whole);
  }
  const Tensor gradient = tape.gradient(total, {x})[0];
  CHECK_AGREES(gradient[2], 6 * x[2]);
  CHECK_AGREES(gradient[99], 80 * x[99]);
}

BOOST_AUTO_TEST_CASE(a_mask_that_is_used_again_is_packed_once) {
  const Tensor mask = x > 0;
  const Tensor y = lg::where(mask, lg::where(mask, x, 1.0), x) * mask;
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, 62'500);
  CHECK_AGREES(tape.gradient(lg::sum(y), {x})[0], lg::cast(mask, lg::f64));
}

BOOST_AUTO_TEST_CASE(a_copied_view_keeps_its_place_on_outer_tapes) {
  const auto f = [](const Tensor& a) { return lg::sum(a[3] * a[3] * a[3]); };
  CHECK_AGREES(tape.gradient(lg::sum(lg::grad(f)(x)), {x})[0][3], 6 * x[3]);
}

BOOST_AUTO_TEST_CASE(a_dropped_result_frees_its_ancestors_at_once) {
  const FormulasOff stored;
  Tensor y = lg::sum(lg::exp(lg::exp(x)));
  BOOST_CHECK_EQUAL(tape.memory().exclusive_bytes, 2 * whole);
  y = {};
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, whole);
}

BOOST_AUTO_TEST_CASE(the_backward_pass_reuses_what_it_frees) {
  const FormulasOff stored;
  const Tensor y = lg::sum(lg::exp(lg::sqrt(lg::exp(lg::sqrt(lg::exp(x))))));
  BOOST_CHECK_LT(peak_bytes_of([&] { tape.gradient(y, {x}); }), 100);
}

BOOST_AUTO_TEST_CASE(the_gradient_of_an_expansion_is_never_stored_at_full_size) {
  const Tensor bias = tape.watch(lg::ones(500));
  const Tensor data = lg::ones({1000, 500});
  const Tensor y = lg::sum(lg::expand(bias, {1000, 500}) * data);
  BOOST_CHECK_LT(peak_bytes_of([&] { CHECK_VALUES(tape.gradient(y, {bias})[0][7], {1000}); }),
                 100'000);
}

BOOST_AUTO_TEST_CASE(the_report_prints_the_largest_row_first, CPU_ONLY NEEDS_GLIBC_MALLOC) {
  const FormulasOff stored;
  const Tensor y = lg::exp(-x);
  std::ostringstream text;
  text << tape.memory();
  BOOST_CHECK_EQUAL(text.str(),
                    "operation        record B  closure B  storage B  exclusive B  logical B\n"
                    "exp [1000, 500]       452         88  4,000,000            0  4,000,000\n"
                    "neg [1000, 500]       200         40          0            0          0\n"
                    "total               1,148        128  4,000,000            0  4,000,000\n");
}

BOOST_AUTO_TEST_SUITE_END()
