#include "support.hpp"

namespace optim = lg::optim;

BOOST_FIXTURE_TEST_SUITE(optim_optimizer, Fixture)

// torch_references.py prints the expected values.
BOOST_AUTO_TEST_CASE(five_steps_match_pytorch_and_pyro) {
  const auto after_five = [](optim::Optimizer optimizer) {
    Tensor x = lg::tensor({1.0, -2.0});
    for (int step = 0; step < 5; ++step) x = optimizer.step({x}, {x * x * x})[0];
    return x;
  };
  CHECK_VALUES(after_five(optim::Adam({.learning_rate = 0.1})),
               {0.533922382303641, -1.51196636220827});
  CHECK_VALUES(after_five(optim::Adam(
                   {.learning_rate = 0.1, .betas = {0, 0.5}, .eps = 0.1, .weight_decay = 0.2})),
               {0.6163773598871, -1.5471039135117});
  CHECK_VALUES(
      after_five(optim::ClippedAdam(
          {.learning_rate = 0.1, .eps = 0.1, .weight_decay = 0.2, .clip_norm = 2, .lrd = 0.9})),
      {0.869085231890551, -1.80148580672674});
  CHECK_VALUES(after_five(optim::SGD({.learning_rate = 0.1})),
               {0.686700933019381, -0.781712621976355});
  CHECK_VALUES(after_five(optim::SGD({.learning_rate = 0.1, .momentum = 0.5, .weight_decay = 0.2})),
               {0.436602943260012, 0.0242535119422053});
  CHECK_VALUES(after_five(optim::SGD({.learning_rate = 0.1, .momentum = 0.5, .nesterov = true})),
               {0.533619846615467, -0.283731301941311});
}

BOOST_AUTO_TEST_CASE(an_outer_tape_differentiates_the_steps) {
  const auto after_three = [](const optim::Optimizer& fresh) {
    return [fresh](Tensor x, const Tensor& target) {
      optim::Optimizer optimizer = fresh;
      for (int step = 0; step < 3; ++step) x = optimizer.step({x}, {x - target})[0];
      return x;
    };
  };
  const auto plain = after_three(optim::SGD({.learning_rate = 0.5}));
  CHECK_VALUES(lg::grad(plain)(lg::scalar(1.0), lg::scalar(0.0)), {0.125});
  const Tensor x = lg::tensor({1.0, -2.0});
  const Tensor target = lg::tensor({0.3, 0.4});
  LEANGRAD_CHECK_RULE(plain, x, target, RuleOptions{.max_saved_bytes = 0});
  LEANGRAD_CHECK_RULE(after_three(optim::Adam({.learning_rate = 0.1, .eps = 0.1})), x, target);
}

BOOST_AUTO_TEST_CASE(a_bad_step_changes_nothing) {
  optim::Adam adam({.learning_rate = 0.5});
  const Tensor x = lg::ones(2, {.dtype = lg::f32});
  CHECK_THROWS(DomainError, "Adam: gradient 1 must be finite", adam.step({x, x}, {-x, x / 0}));
  CHECK_THROWS(ShapeError, "shape of its gradient", adam.step({x}, {lg::ones(3)}));
  const Tensors moved = adam.step({x, x}, {x, Tensor()});
  CHECK_VALUES(lg::cat(moved), {0.5, 0.5, 1, 1}, 1e-6);
  BOOST_CHECK(moved[0].dtype() == lg::f32);
  CHECK_THROWS(ShapeError, "it needs 2 parameters", adam.step({x}, {x}));
  CHECK_THROWS(DomainError, "SGD: learning_rate must be in [0, inf)",
               optim::SGD({.learning_rate = -1}));
}

BOOST_AUTO_TEST_SUITE_END()
