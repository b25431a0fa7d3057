#include <sstream>

#include "support.hpp"

namespace {

template <class T>
std::string text_of(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(core_tensor, Fixture)

BOOST_AUTO_TEST_CASE(containers_keep_their_element_type) {
  BOOST_CHECK_EQUAL(lg::tensor({1.0, 2.0}).dtype(), lg::f64);
  BOOST_CHECK_EQUAL(lg::tensor(std::vector<float>{1, 2}).dtype(), lg::f32);
  BOOST_CHECK_EQUAL(lg::tensor(std::vector<std::int64_t>{1, 2}).dtype(), lg::i64);
  BOOST_CHECK_EQUAL(lg::tensor(std::vector<bool>{true, false}, {2, 1}).dtype(), lg::boolean);
  const Tensor m = lg::tensor(std::vector<double>{1, 2, 3, 4, 5, 6}, {2U, std::size_t{3}});
  BOOST_CHECK_EQUAL(m.shape(), Shape(2, 3));
  BOOST_CHECK_EQUAL(m.size(-1), 3);
  CHECK_VALUES(lg::transpose(m), {1, 4, 2, 5, 3, 6});
}

BOOST_AUTO_TEST_CASE(factories) {
  CHECK_AGREES(lg::eye(2, {}), lg::tensor({{1.0, 0.0}, {0.0, 1.0}}));
  CHECK_VALUES(lg::arange(2, {}), {0, 1});
  CHECK_VALUES(lg::eye(2, 3), {1, 0, 0, 0, 1, 0});
  CHECK_VALUES(lg::arange(1, 0, -0.25), {1, 0.75, 0.5, 0.25});
  CHECK_VALUES(lg::full(2, 2.5, {.dtype = lg::i64}), {2, 2});
  CHECK_VALUES(lg::zeros_like(lg::ones(2)), {0, 0});
  BOOST_CHECK(std::signbit(lg::scalar(-0.0).item()));
  BOOST_CHECK_EQUAL(lg::scalar(0.5).dim(), 0);
  BOOST_CHECK_EQUAL(lg::zeros({3, 0}).numel(), 0);
}

BOOST_AUTO_TEST_CASE(a_broadcast_view_tells_logical_from_storage_bytes) {
  const Tensor wide = lg::expand(lg::zeros({8192, 9}, {.dtype = lg::f32}), {8192, 1, 8192, 9});
  BOOST_CHECK_EQUAL(wide.logical_bytes(), std::size_t{9} << 28);  // 2.25 GiB
  BOOST_CHECK_EQUAL(wide.storage_bytes(), 294'912);
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, 294'912);
}

BOOST_AUTO_TEST_CASE(an_adopted_buffer_is_never_written_and_is_freed_once) {
  std::vector<double> buffer = {1, 2, 3, 4};
  int deletions = 0;
  const auto count = [&](double* /*data*/) { ++deletions; };
  Tensor row = lg::adopt(buffer.data(), {2, 2}, count)[1];
  BOOST_CHECK_EQUAL(deletions, 0);
  CHECK_VALUES(row, {3, 4});
  row = {};
  BOOST_CHECK_EQUAL(deletions, 1);

  CHECK_VALUES(lg::adopt(buffer.data(), 4, count) * 2, {2, 4, 6, 8});
  BOOST_CHECK_EQUAL(buffer[3], 4);
  CHECK_THROWS(ShapeError, "adopt: sizes must not be negative",
               lg::adopt(buffer.data(), -1, count));
  BOOST_CHECK_EQUAL(deletions, 3);
}

BOOST_AUTO_TEST_CASE(printing) {
  BOOST_CHECK_EQUAL(text_of(lg::scalar(0.5)), "tensor(0.5, shape=[], dtype=f64)");
  BOOST_CHECK_EQUAL(text_of(lg::tensor({1.0, 20.0, 3.0, 4.0}, {2, 2})),
                    "tensor([[ 1, 20],\n        [ 3,  4]], shape=[2, 2], dtype=f64)");
  BOOST_CHECK_EQUAL(
      text_of(lg::arange(2000) < 2),
      "tensor([true, true, false, ..., false, false, false], shape=[2000], dtype=boolean)");
}

BOOST_AUTO_TEST_CASE(bad_shapes_throw_at_once) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  CHECK_THROWS(ShapeError, "tensor: shape [2, 2] needs 4 values, got 3",
               lg::tensor({1.0, 2.0, 3.0}, {2, 2}));
  CHECK_THROWS(ShapeError, "zeros: the element count must be below 2^60", lg::zeros({huge, huge}));
  CHECK_THROWS(ShapeError, "expand: the element count must be below 2^60",
               lg::expand(1.0, {huge, huge}));
  CHECK_THROWS(ShapeError, "overflows", lg::zeros(SIZE_MAX));
  CHECK_THROWS(ShapeError, "the rank must be at most 16", lg::zeros(std::vector(17, 1)));
  CHECK_THROWS(ShapeError, "size: the axis must be in [-1, 0], got 1", lg::zeros(3).size(1));
  CHECK_VALUES(
      lg::grad([](const Tensor& x) { return lg::sum(x * x); })(lg::ones(std::vector(16, 1))), {2});
}

BOOST_AUTO_TEST_CASE(bad_reads_throw) {
  CHECK_THROWS(ShapeError, "item: the tensor must have one element, got shape [2]",
               lg::zeros(2).item());
  CHECK_THROWS(DomainError, "item: a value must be finite", lg::scalar(not_a_number).item<int>());
  CHECK_THROWS(DomainError, "must fit the integer type", lg::scalar(-1.0).item<unsigned>());
  CHECK_THROWS(TypeError, "shape: a tensor must be defined", Tensor().shape());
  CHECK_THROWS(DeviceError, "to: ", lg::zeros(1).to(lg::cuda(255)));
}

BOOST_AUTO_TEST_SUITE_END()
