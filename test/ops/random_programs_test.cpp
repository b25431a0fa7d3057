#include "random_program.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_random_programs, Fixture)

BOOST_AUTO_TEST_CASE(they_agree_with_finite_differences_and_leak_nothing) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const auto program = [seed](const Tensors& x) { return Tensors{random_program(seed, x)}; };
      LEANGRAD_CHECK_RULE(program, random_arguments(seed));
      BOOST_CHECK_EQUAL(live_bytes(), live_at_start);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
