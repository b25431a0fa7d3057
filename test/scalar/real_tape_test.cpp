#include <list>
#include <memory>
#include <optional>

#include "scalar/generic.hpp"

namespace {

struct Market {
  Real spot = 2;
  std::vector<Real> vols = {0.5, 0.25};
};

// With a = spot vols[0], which is shared, it is a (z vols[1] + spot), after some `work`.
Real price(const Market& market, const Real& shared, double z, int work = 0) {
  Real y = shared * (z * market.vols[1] + market.spot);
  for (int i = 0; i < work; ++i) y = (y + market.spot) - market.spot;
  return y;
}

constexpr const char* stale = "a Real must be used within the call that made it";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_real_tape, Fixture)

BOOST_AUTO_TEST_CASE(paths_add_up_and_the_objects_can_be_priced_again) {
  Market market;
  for (const int work : {0, 1, 40'000}) {
    lg::RealTape tape;
    tape.watch(market.spot);
    tape.watch(market.vols);
    const Real shared = market.spot * market.vols[0];
    const auto mark = tape.mark();
    for (const double z : {1, 2, 5}) tape.accumulate(price(market, shared, z, work), mark);
    BOOST_CHECK_EQUAL(tape.adjoint(market.spot), 7);
    CHECK_VALUES(lg::tensor(tape.adjoint(market.vols)), {16, 8});

    tape.accumulate(3 * shared, mark);
    tape.accumulate(4.0, mark);
    BOOST_CHECK_EQUAL(tape.adjoint(market.spot), 8.5);
    CHECK_VALUES(lg::tensor(tape.adjoint(market.vols)), {22, 8});
  }
  CHECK_THROWS(TapeError, stale, 2 * market.spot);
  BOOST_CHECK_EQUAL(2 * lg::detach(market.spot), 4);
}

BOOST_AUTO_TEST_CASE(any_number_of_paths_holds_the_records_of_one) {
  const auto peak_for = [](int paths) {
    return peak_bytes_of([&] {
      Market market;
      lg::RealTape tape;
      tape.watch(market.spot);
      for (int path = 0; path < paths; ++path) {
        const auto mark = tape.mark();
        tape.accumulate(price(market, market.spot, 0, 5000), mark);
      }
      BOOST_CHECK_EQUAL(tape.adjoint(market.spot), 4 * paths);
      BOOST_CHECK_EQUAL(tape.memory().logical_bytes, 0);
    });
  };
  BOOST_CHECK_EQUAL(peak_for(100), peak_for(2));
  BOOST_CHECK_LT(peak_for(2), 200'000);
}

BOOST_AUTO_TEST_CASE(marks_nest) {
  Real x = 3;
  lg::RealTape tape;
  tape.watch(x);
  const auto outer = tape.mark();
  lg::RealTape::Mark inner;
  for (const double scenario : {1, 2}) {
    const Real level = x * x + scenario * x;
    inner = tape.mark();
    for (int path = 0; path < 3; ++path) tape.accumulate(2 * level * x - level + -level, inner);
    tape.accumulate(0.0, outer);
    CHECK_THROWS(TapeError, stale, level + 1);
    CHECK_THROWS(TapeError, "not past one that it has rewound to", tape.accumulate(x, inner));
  }
  // Each path is 2 (x^2 + s x)(x - 1), whose slope at 3 is 42 + 10 s.
  BOOST_CHECK_EQUAL(tape.adjoint(x), 3 * (52 + 62));
  CHECK_THROWS(TapeError, "must be one of this tape's", tape.accumulate(x, {}));
}

BOOST_AUTO_TEST_CASE(a_value_from_an_earlier_path_throws_and_loses_nothing) {
  Real x = 3;
  Real y = 5;
  lg::RealTape tape;
  tape.watch(x);
  tape.watch(y);
  const auto mark = tape.mark();
  const Real cached = x * y;
  tape.accumulate(cached, mark);
  const Real again = x * y;
  CHECK_THROWS(TapeError, stale, cached * again);
  CHECK_THROWS(TapeError, stale, exp(cached));
  CHECK_THROWS(TapeError, stale, tape.accumulate(cached, mark));
  tape.accumulate(again, mark);
  BOOST_CHECK_EQUAL(tape.adjoint(x), 10);
}

BOOST_AUTO_TEST_CASE(only_watched_numbers_have_adjoints) {
  Real x = 3;
  std::list<std::vector<Real>> grid = {{1}, {2, 4}};
  lg::RealTape tape;
  tape.watch(x);
  const Real early = x * x;
  tape.watch(x);
  tape.watch(grid);
  Real middle = 2 * x * grid.back()[1];
  tape.watch(middle);
  tape.accumulate(early + middle * middle);
  BOOST_CHECK_EQUAL(tape.adjoint(middle), 48);
  BOOST_CHECK_EQUAL(tape.adjoint(x), 6 + 48 * 8);
  CHECK_VALUES(lg::tensor(tape.adjoint(grid).back()), {0, 48 * 6});
  for (const Real& other : {Real(3), early, x + 1, 2 * x}) {
    CHECK_THROWS(TapeError, "must be one that this tape watches", tape.adjoint(other));
  }
}

BOOST_AUTO_TEST_CASE(tapes_need_not_end_in_order) {
  Real x = 3;
  auto tape = std::make_unique<lg::RealTape>();
  tape->watch(x);
  tape->accumulate(x * x);
  const Real on_first = x;
  auto second = std::make_unique<lg::RealTape>();
  CHECK_THROWS(TapeError, "must be the newest", tape->mark());
  BOOST_CHECK_EQUAL(tape->adjoint(on_first), 6);
  second->watch(x);
  tape = std::move(second);
  const Real slope =
      lg::gradient([](const auto& z) { return z[0] * z[0] * z[0]; }, std::array{x})[0];
  tape->accumulate(slope);
  BOOST_CHECK_EQUAL(tape->adjoint(x), 18);
  tape = nullptr;
  CHECK_THROWS(TapeError, "stream_memory", lg::stream_memory());
}

BOOST_AUTO_TEST_CASE(a_path_that_runs_out_of_memory_can_be_dropped) {
  Market market;
  lg::RealTape tape;
  tape.watch(market.spot);
  const auto mark = tape.mark();
  tape.accumulate(price(market, market.spot, 0), mark);
  const Headroom headroom(200'000);
  BOOST_CHECK_THROW(price(market, market.spot, 0, 100'000), lg::OutOfMemory);
  tape.rewind(mark);
  tape.accumulate(price(market, market.spot, 0, 1000), mark);
  BOOST_CHECK_EQUAL(tape.adjoint(market.spot), 8);
}

BOOST_AUTO_TEST_CASE(watching_does_not_cut_an_enclosing_gradient) {
  const auto f = [](std::vector<Real> x) {
    lg::RealTape tape;
    tape.watch(x);
    return x[0].value();
  };
  CHECK_THROWS(TapeError, "an enclosing call", lg::gradient(f, Numbers{1}));
}

BOOST_AUTO_TEST_CASE(a_failed_sweep_gives_no_partial_sums) {
  const auto fails = lg::with_vjp([](const Numbers& x) { return x; },
                                  [](const Numbers&, const Numbers&, const Numbers&) -> Numbers {
                                    throw lg::DomainError("the user's own");
                                  });
  Real x = 3;
  lg::RealTape tape;
  tape.watch(x);
  const auto mark = tape.mark();
  const Real y = fails(std::array{x})[0] * x;
  CHECK_THROWS(DomainError, "the user's own", tape.accumulate(y, mark));
  CHECK_THROWS(TapeError, "adjoints are incomplete", tape.adjoint(x));
}

BOOST_AUTO_TEST_SUITE_END()
