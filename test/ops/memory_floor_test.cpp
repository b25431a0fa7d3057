#include "../../benchmark/memory_cases.hpp"
#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_memory_floor, Fixture)

BOOST_AUTO_TEST_CASE(each_operation_stays_within_its_limit) {
  const Tensor x = lg::randn(rng, {1000, 500});
  const Tensor y = lg::randn(rng, {1000, 500});
  for (const MemoryCase& each : memory_cases()) {
    BOOST_TEST_CONTEXT(each.name) {
      const lg::MemoryReport report = lg::vjp(each.run, x, y).pullback.memory();
      BOOST_CHECK(!report.rows.empty());
      BOOST_CHECK_LE(report.saved_bytes, each.most_saved_bytes);
      if (each.most_saved_bytes == 0) BOOST_CHECK_LT(report.closure_bytes, 80);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
