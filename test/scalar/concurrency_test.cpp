#include <memory>
#include <thread>

#include "scalar/generic.hpp"

BOOST_FIXTURE_TEST_SUITE(scalar_concurrency, Fixture)

BOOST_AUTO_TEST_CASE(each_thread_has_its_own_stream) {
  // The sum is long enough to take chunks from the allocator, and erf shares a program.
  const auto slopes_at = [](double point, Numbers& slopes) {
    const auto f = [](const std::vector<Real>& x) {
      Real total = 0 * erf(x[0]);
      for (int i = 0; i < 256; ++i) total += x[0] * sin(x[0]) / 256;
      return total;
    };
    for (double& slope : slopes) slope = lg::gradient(f, Numbers{point})[0];
  };
  Numbers at_one(200);
  Numbers at_two(200);
  std::thread other(slopes_at, 2.0, std::ref(at_two));
  slopes_at(1, at_one);
  other.join();
  CHECK_VALUES(lg::tensor(at_one), Numbers(200, 1.3817732906760362));
  CHECK_VALUES(lg::tensor(at_two), Numbers(200, 0.077003753731396921));
}

BOOST_AUTO_TEST_CASE(a_real_from_another_thread_throws) {
  using Function = std::function<Real(const std::vector<Real>&)>;
  const Function lends = [](const std::vector<Real>& x) {
    const Function borrows = [&](const std::vector<Real>& z) { return z[0] * x[0]; };
    std::thread([&] {
      CHECK_THROWS(TapeError, "another thread", borrows({2}));
      CHECK_THROWS(TapeError, "another thread", lg::gradient(borrows, Numbers{2}));
    }).join();
    return x[0] * x[0];
  };
  CHECK_VALUES(lg::tensor(lg::gradient(lends, Numbers{3})), {6});
}

BOOST_AUTO_TEST_CASE(each_thread_has_its_own_real_tape) {
  struct Pricer {
    Real spot;
    std::unique_ptr<lg::RealTape> tape;

    void run() {
      tape = std::make_unique<lg::RealTape>();
      tape->watch(spot);
      const auto mark = tape->mark();
      for (int path = 0; path < 1000; ++path) tape->accumulate(spot * (spot + 1) + spot, mark);
    }
  };
  Pricer here{1, nullptr};
  Pricer there{2, nullptr};
  std::thread other(&Pricer::run, &there);
  here.run();
  other.join();
  BOOST_CHECK_EQUAL(here.tape->adjoint(here.spot), 4000);
  BOOST_CHECK_EQUAL(there.tape->adjoint(there.spot), 6000);
  CHECK_THROWS(TapeError, "only on the thread that made it", there.tape->mark());
  CHECK_THROWS(TapeError, "another thread", here.spot * there.spot);
}

BOOST_AUTO_TEST_SUITE_END()
