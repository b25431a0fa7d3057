// What OutOfMemory says of the tapes.
#include <string>
#include <thread>

#include "support.hpp"

namespace {

std::string refusal() {
  try {
    const Headroom headroom(0);
    lg::zeros(1000);
  } catch (const lg::OutOfMemory& error) {
    return error.what();
  }
  return {};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_holders, Fixture)

BOOST_AUTO_TEST_CASE(the_three_largest_are_named_and_like_entries_count_together) {
  lg::Tape tape;
  Tensor many = tape.watch(lg::ones(100));
  for (int i = 0; i < 20; ++i) many = lg::sin(many);
  const Tensor one = lg::exp(tape.watch(lg::ones({30, 40})));
  const Tensor shares_its_buffer = lg::sin(one);
  const Tensor third = lg::exp(tape.watch(lg::ones(50)));
  const Tensor fourth = lg::exp(tape.watch(lg::ones(40)));
  BOOST_CHECK_MESSAGE(refusal().ends_with("; the largest holders on the tape are "
                                          "sin [100] with 16000 bytes in 20 buffers, "
                                          "exp [30, 40] with 9600 bytes, exp [50] with 400 bytes"),
                      refusal());
}

BOOST_AUTO_TEST_CASE(a_refusal_by_the_system_names_them_too) {
  lg::Tape outer;
  const Tensor y = lg::exp(outer.watch(lg::ones(1000)));
  const lg::Tape inner;
  CHECK_THROWS(OutOfMemory, "exp [1000] with 8000 bytes", lg::zeros(std::int64_t{1} << 58));
}

BOOST_AUTO_TEST_CASE(a_backward_pass_names_its_own_tape) {
  const auto f = [](const Tensor& x) { return lg::sum(lg::sin(x)); };
  const auto [value, pullback] = lg::vjp(f, lg::ones(1000));
  const lg::Pullback& backward = pullback;
  {
    const Headroom headroom(1000);
    CHECK_THROWS(OutOfMemory, "sin [1000] with 8000 bytes", backward(1.0));
  }
  BOOST_CHECK_EQUAL(refusal().find("holders"), std::string::npos);
}

BOOST_AUTO_TEST_CASE(another_threads_tape_is_not_read, CPU_ONLY) {
  lg::Tape tape;
  const Tensor y = lg::exp(tape.watch(lg::ones(1000)));
  std::string message;
  std::thread([&] { message = refusal(); }).join();
  BOOST_CHECK(message.starts_with("zeros: asked for 8000 bytes"));
  BOOST_CHECK_EQUAL(message.find("holders"), std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
