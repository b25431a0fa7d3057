// Whole programs, random and natural, with and without saved formulas.
#include <array>
#include <random>

#include "../../benchmark/whole_programs.hpp"
#include "autodiff/formula_support.hpp"
#include "random_program.hpp"

namespace {

// Just over the threshold in `dtype`. The first has every axis, and the others broadcast.
Tensors formula_arguments(std::uint64_t seed, lg::DType dtype) {
  const std::array<Shape, 4> spaces{Shape{19, 21, 23}, {3, 5, 601}, {701, 4, 3}, {41, 1, 211}};
  std::mt19937_64 dice(seed);
  lg::Generator generator(seed);
  Shape space = spaces.at(dice() % spaces.size());
  if (dtype == lg::f32) space[0] *= 2;
  Tensors arguments;
  for (int i = 0; i < 3; ++i) {
    Shape shape;
    for (const std::int64_t size : space) shape.push_back(i > 0 && dice() % 2 == 0 ? 1 : size);
    arguments.push_back(lg::randn(generator, shape, {.dtype = dtype}));
  }
  return arguments;
}

using Link = Tensor (*)(Tensor&&, const Tensor&);
#define LINK(...) [](Tensor&& a, [[maybe_unused]] const Tensor& b) -> Tensor { return __VA_ARGS__; }

// They have zeros of both signs, infinities, and terms that a simplifier would like.
constexpr std::array formula_links = std::to_array<Link>({
    LINK(std::move(a) * b),
    LINK(std::move(a) * b + 0.1),
    LINK(b - std::move(a)),
    LINK(a + a),
    LINK(-std::move(a) * 0.5),
    LINK(std::move(a) / (2 + b * b)),
    LINK(lg::tanh(std::move(a))),
    LINK(lg::exp(-lg::square(std::move(a)))),
    LINK(lg::gelu(std::move(a))),
    LINK(lg::sigmoid(a) * a),
    LINK(lg::round(b) * std::move(a)),
    LINK(lg::atan(1 / lg::round(b) + std::move(a))),
    LINK(lg::where(b > 0, a, 0.1 * a)),
    LINK(std::move(a) * (b < 0.5)),
    LINK(lg::fuse([](auto u, auto v) { return lg::softplus(u) * v - u; })(std::move(a), b)),
    LINK(a - lg::logsumexp(a * b, 1, {.keepdim = true})),
    LINK(lg::transpose(lg::transpose(a, 0, 2) * lg::transpose(b, 0, 2), 0, 2)),
    LINK(lg::reshape(lg::reshape(a, -1) * lg::mean(b), a.shape())),
    LINK((a.to(lg::f32) * 1.1 * b).to(b.dtype())),
    LINK(lg::cumsum(a, 2) / 30),
});

Tensor pointwise_program(std::uint64_t seed, const Tensors& arguments) {
  std::mt19937_64 dice(seed);
  Tensors values = arguments;
  Tensor last = arguments[0];
  for (int step = 0; step < 8; ++step) {
    const Link link = formula_links.at(dice() % formula_links.size());
    last = link(std::move(last), values[dice() % values.size()]);
    if (dice() % 3 == 0) values.push_back(last);
  }
  return last;
}

// Returns how many formulas the programs saved.
std::size_t check_derivatives(Tensor (*program)(std::uint64_t, const Tensors&),
                              std::uint64_t seeds) {
  std::size_t formulas = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const Tensors x = formula_arguments(seed, seed % 2 == 0 ? lg::f64 : lg::f32);
      const auto loss = [&](const Tensors& a) { return lg::sum(program(seed, a) * a[0]); };
      CHECK_SAME_WITHOUT_FORMULAS(lg::grad(loss)(x));
      CHECK_SAME_WITHOUT_FORMULAS(lg::hvp(loss, x, x));
      const lg::MemoryReport report = tape_of(loss, x);
      const std::size_t stored = without_formulas([&] { return tape_of(loss, x); }).saved_bytes;
      BOOST_CHECK_LE(report.saved_bytes, stored + stored / 100);
      formulas += report.formulas;
    }
  }
  return formulas;
}

using whole_programs::Inputs;

// What the tape alone keeps, in arrays of `numel` elements. It also checks the gradient's bits.
double arrays_kept(Tensor (*loss)(const Tensors&, const Tensors&), const Inputs& inputs,
                   std::int64_t numel) {
  const auto f = [&](const Tensors& p) { return loss(p, inputs.data); };
  CHECK_SAME_WITHOUT_FORMULAS(lg::grad(f)(inputs.parameters));
  return static_cast<double>(tape_of(f, inputs.parameters).exclusive_bytes) /
         static_cast<double>(numel * 8);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_formula_programs, Fixture)

BOOST_AUTO_TEST_CASE(random_programs_have_the_same_derivatives, LARGE) {
  BOOST_CHECK_GT(check_derivatives(random_program, 24), 24);
}

BOOST_AUTO_TEST_CASE(random_pointwise_programs_have_the_same_derivatives) {
  const std::uint64_t seeds = is_run_on_gpu() ? 4 : 50;
  BOOST_CHECK_GT(check_derivatives(pointwise_program, seeds), 2 * seeds);
}

// The shapes give one task and many, tasks that divide the rows, and loops that change places.
BOOST_AUTO_TEST_CASE(a_sum_over_a_formula_keeps_its_order, CPU_ONLY) {
  const int before = lg::get_num_threads();
  for (const Shape& space : {Shape{1, 1, 8193}, {70, 31, 33}, {2, 1, 40'001}, {3001, 8, 3}}) {
    for (unsigned axes = 0; axes < 7; ++axes) {
      BOOST_TEST_CONTEXT(space << ", axes " << axes) {
        Shape shape = space;
        for (int axis = 0; axis < 3; ++axis)
          shape[axis] = (axes >> axis) % 2 == 1 ? space[axis] : 1;
        const Tensor data = lg::randn(rng, space);
        const Tensor row = lg::randn(rng, {space[1], 1});
        const auto slope = lg::grad([&](const Tensors& w) {
          return lg::sum(w[0] * lg::exp(data * row) + w[0] / (data - row));
        });
        const Tensors w{lg::randn(rng, shape)};
        lg::set_num_threads(1 + static_cast<int>(axes % 2));
        CHECK_SAME_WITHOUT_FORMULAS(slope(w));
      }
    }
  }
  lg::set_num_threads(before);
}

BOOST_AUTO_TEST_CASE(a_chain_keeps_two_arrays_and_not_five) {
  BOOST_CHECK_LE(arrays_kept(whole_programs::chain, whole_programs::chain_inputs(9000), 9000), 2);
}

BOOST_AUTO_TEST_CASE(a_gaussian_keeps_only_its_data) {
  using namespace whole_programs;
  BOOST_CHECK_LT(arrays_kept(gaussian, gaussian_inputs(9000), 9000), 0.01);
}

BOOST_AUTO_TEST_CASE(a_normalised_layer_keeps_one_array_and_not_four, LARGE) {
  using namespace whole_programs;
  BOOST_CHECK_LT(arrays_kept(mlp, mlp_inputs(128, 128, 3), 128L * 128) / 3, 1.02);
}

BOOST_AUTO_TEST_CASE(an_lstm_step_keeps_its_four_gates_and_its_cell, LARGE) {
  using namespace whole_programs;
  BOOST_CHECK_LT(arrays_kept(lstm, lstm_inputs(6), 64L * 128) / 6, 5.2);
}

BOOST_AUTO_TEST_CASE(pairwise_programs_keep_no_differences, LARGE) {
  using namespace whole_programs;
  BOOST_CHECK_LT(arrays_kept(gp, gp_inputs(120), 120L * 120), 3.2);
  BOOST_CHECK_LT(arrays_kept(n_body, n_body_inputs(120), 120L * 120), 1.01);
  BOOST_CHECK_LT(arrays_kept(k_means, k_means_inputs(150), 150L * 64), 0.02);
  BOOST_CHECK_LT(arrays_kept(gmm, gmm_inputs(300), 300L * 32), 1.2);
}

BOOST_AUTO_TEST_CASE(a_hundred_sinkhorn_steps_keep_one_matrix_and_their_potentials, LARGE) {
  using namespace whole_programs;
  BOOST_CHECK_LT(arrays_kept(sinkhorn, sinkhorn_inputs(210), 210L * 210), 1 + 301.0 / 210);
}

BOOST_AUTO_TEST_CASE(programs_without_formulas_keep_no_more_than_one_array_a_step, LARGE) {
  using namespace whole_programs;
  BOOST_CHECK_LE(arrays_kept(attention, attention_inputs(128, 1, 4), 128L * 128), 1.04);
  BOOST_CHECK_LE(arrays_kept(cross_entropy, cross_entropy_inputs(32, 500), 32L * 500), 1.01);
  BOOST_CHECK_LE(arrays_kept(factor_model, factor_model_inputs(100, 100), 100L * 100), 1.02);
  BOOST_CHECK_LE(arrays_kept(wave_loop<10>, wave_inputs(96), 96L * 96), 11);
}

BOOST_AUTO_TEST_SUITE_END()
