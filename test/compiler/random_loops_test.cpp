// Seeded programs that nest loops, stencils, products and gathers, so that the passes meet.
#include <random>

#include "replay_support.hpp"

namespace {

// Each choice keeps the shape of a matrix, and its values of order 1.
class LoopProgram {
 public:
  LoopProgram(std::uint32_t seed, int depth) : seed_(seed), depth_(depth) {}

  Tensor operator()(const Tensor& x, int time = 0) const {
    std::minstd_rand random(seed_);
    random.discard(3);
    Tensors values{x};
    for (auto left = 1 + random() % 4; left-- > 0;) {
      const Tensor earlier = values[random() % values.size()];
      const auto choice = static_cast<std::uint32_t>(random());
      values.push_back(depth_ > 0 && choice % 3 == 0
                           ? looped(choice / 3, values.back(), earlier)
                           : combined(choice / 3, values.back(), earlier, time));
    }
    return values.back();
  }

 private:
  static Tensor combined(std::uint32_t choice, const Tensor& x, const Tensor& y, int time) {
    const int axis = static_cast<int>(choice / 16 % 2);
    const std::int64_t size = x.size(axis);
    const auto part = [=](const Tensor& of, std::int64_t first, std::int64_t count) {
      return lg::slice(of, axis, first, first + count);
    };
    switch (choice % 10) {
      case 0:
        return lg::sin(x) * y;
      case 1: {
        const Tensor padded = axis == 1 ? lg::pad(x, {1, 1}) : lg::pad(x, {0, 0, 1, 1});
        return (part(padded, 0, size) + part(padded, 1, size) * y - part(padded, 2, size)) / 3;
      }
      case 2:
        return lg::cat({part(x, 1, size - 1), lg::cos(part(y, 0, 1))}, axis);
      case 3:
        return lg::tanh(lg::matmul(x, lg::matmul(lg::transpose(y), y) / y.numel()));
      case 4:
        return x - lg::mean(y, axis, {.keepdim = true});
      case 5:
        return lg::flip(x, axis) * lg::softmax(y, axis);
      case 6:
        return x / 2 + part(y, time % size, 1) / (time + 2.0);
      case 7:
        return lg::where(x > 0.1234, lg::log1p(x * x), y);
      case 8:
        return lg::exp(lg::sin(lg::slice(x, 1, 0, 1) * lg::slice(y, 0, 0, 1))) / 3;
      default: {
        const Tensor index = lg::floor(lg::arange(size) / 2).to(lg::i64);
        return lg::cos(lg::index_select(x, axis, index)) * y;
      }
    }
  }

  Tensor looped(std::uint32_t choice, const Tensor& x, const Tensor& y) const {
    const LoopProgram body(choice, depth_ - 1);
    if (choice % 4 == 0) {
      const auto step = [=](const Tensor& last, const Tensor& row) {
        return lg::sin(body(last) + row) / 2;
      };
      return lg::scan_over(step, x, lg::slice(y, 0, 0, 3));
    }
    if (choice % 4 == 1) {
      const auto step = [](const Tensor& last, const Tensor& row) {
        return std::pair(lg::sin(last + row) / 2, last * row);
      };
      return lg::scan_over(step, y[0], x).second;
    }
    Tensor state = x, lagged = y;
    for (int time = 0; time < static_cast<int>(12 + choice % 11); ++time) {
      const Tensor next = lg::sin(body(state, time)) / 2 + lagged / 3;
      if (choice % 4 == 2) lagged = state;
      state = next;
    }
    return state;
  }

  std::uint32_t seed_;
  int depth_;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_random_loops, Fixture)

BOOST_AUTO_TEST_CASE(gradients_agree_in_tiles_in_vmap_and_at_second_order, CPU_ONLY) {
  const std::vector<Shape> shapes{{3, 3}, {5, 2}, {70, 4}, {20, 20}, {9, 40}};
  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    const Tensor x = lg::rand(rng, shapes[seed % 5]) - 0.5, weights = lg::randn(rng, x.shape());
    const auto slopes =
        lg::grad([&](const Tensor& at) { return lg::sum(LoopProgram(seed + 1, 1)(at) * weights); });
    const std::vector<std::function<Tensor(const Tensor&)>> forms{
        slopes, slopes, lg::grad([&](const Tensor& at) { return lg::sum(slopes(at) * weights); }),
        [&](const Tensor& at) {
          return lg::vmap(slopes)(lg::stack({at, at / 2}));
        }};
    const std::size_t form = seed / 5 % 4;
    const lg::CompileOptions options{.tile_bytes = form == 1 ? x.logical_bytes() / 2 : 0};
    BOOST_TEST_CONTEXT("seed " << seed) {
      CHECK_AGREES(lg::compile(forms[form], options)(x), forms[form](x), 1e-9);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
