#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(core_memory, Fixture)

BOOST_AUTO_TEST_CASE(live_and_peak_bytes_are_exact) {
  const Tensor kept = lg::zeros(3, {.dtype = lg::f32});
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, 12);
  BOOST_CHECK_EQUAL(peak_bytes_of([] { lg::zeros(1001); }), 8008);
}

BOOST_AUTO_TEST_CASE(the_cache_is_bounded_and_can_be_emptied) {
  lg::release_cached_memory();
  lg::zeros(1 << 20);
  BOOST_CHECK_EQUAL(lg::memory_stats().cached_bytes, 8 << 20);
  lg::zeros(1 << 20);
  BOOST_CHECK_EQUAL(lg::memory_stats().cached_bytes, 8 << 20);
  lg::set_cache_limit(1 << 20);
  BOOST_CHECK_EQUAL(lg::memory_stats().cached_bytes, 0);
  lg::reset_cache_limit();
}

BOOST_AUTO_TEST_CASE(an_allocation_over_the_limit_throws) {
  const Tensor x = lg::ones(1000);
  const Headroom headroom(8000);
  CHECK_VALUES(lg::zeros(1000)[0], {0});
  CHECK_THROWS(OutOfMemory, "zeros: asked for 8008 bytes", lg::zeros(1001));
  CHECK_THROWS(OutOfMemory, "over the memory limit", lg::exp(x) + lg::log(x));
}

BOOST_AUTO_TEST_CASE(an_allocation_that_the_system_refuses_throws) {
  CHECK_THROWS(OutOfMemory, "zeros: the system refused", lg::zeros(std::int64_t{1} << 58));
}

BOOST_AUTO_TEST_SUITE_END()
