#include <thread>

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(autodiff_tape, Fixture)

BOOST_AUTO_TEST_CASE(gives_each_source_its_gradient) {
  lg::Tape tape;
  const Tensor w = tape.watch(lg::tensor({0.0, 1.0}));
  const Tensor unused = tape.watch(lg::ones({2, 3}, {.dtype = lg::f32}));
  const Tensor middle = tape.watch(lg::exp(w));
  const Tensors g = tape.gradient(lg::sum(middle * w), {w, unused, middle, w});
  CHECK_VALUES(g[0], {1, 2 * std::exp(1.0)});
  CHECK_AGREES(g[1], lg::zeros({2, 3}));
  BOOST_CHECK_EQUAL(g[1].dtype(), lg::f32);
  CHECK_VALUES(g[2], {0, 1});
  CHECK_AGREES(g[3], g[0]);
  BOOST_CHECK(!w.requires_grad());
}

BOOST_AUTO_TEST_CASE(an_outer_tape_differentiates_an_inner_gradient) {
  lg::Tape outer;
  const Tensor x = outer.watch(lg::scalar(2.0));
  lg::Tape inner;
  const Tensor y = inner.watch(x);
  const Tensor slope = inner.gradient(y * y * y * x, {y})[0];  // 3 y^2 x, with x held still
  CHECK_VALUES(slope, {24});
  CHECK_VALUES(outer.gradient(slope, {x})[0], {36});
}

BOOST_AUTO_TEST_CASE(misuse_throws_and_leaves_the_tape_usable) {
  lg::Tape tape;
  const Tensor w = tape.watch(lg::tensor({1.0, 2.0}));
  const Tensor loss = lg::sum(w * w);
  CHECK_THROWS(TapeError, "gradient: each source must be a tensor that this tape's watch returned",
               tape.gradient(loss, {lg::ones(2)}));
  CHECK_THROWS(TapeError, "but source 1 is not", tape.gradient(loss, {w, loss}));
  CHECK_THROWS(ShapeError, "gradient: the loss must have one element, got shape [2]",
               tape.gradient(w, {w}));
  CHECK_THROWS(TypeError, "watch: only f32 and f64 tensors have gradients, got boolean",
               tape.watch(w > 0));
  {
    lg::Tape newer;
    CHECK_THROWS(TapeError, "tapes must finish newest first", tape.gradient(loss, {w}));
    CHECK_THROWS(TapeError, "an outer tape must watch a tensor before", tape.watch(newer.watch(w)));
  }
  CHECK_VALUES(tape.gradient(loss, {w})[0], {2, 4});
  CHECK_THROWS(TapeError, "the tape was consumed", tape.gradient(loss, {w}));
  CHECK_THROWS(TapeError, "watch: the tape was consumed", tape.watch(w));
}

BOOST_AUTO_TEST_CASE(tensors_outlive_their_tape_as_constants) {
  Tensor survivor;
  {
    lg::Tape tape;
    survivor = lg::exp(tape.watch(lg::zeros(2))) * 3;
  }
  CHECK_VALUES(lg::grad([&](const Tensor& x) { return lg::sum(x * survivor); })(lg::ones(2)),
               {3, 3});
}

BOOST_AUTO_TEST_CASE(a_tape_stays_on_its_thread) {
  lg::Tape tape;
  const Tensor w = tape.watch(lg::scalar(3.0));
  std::vector<Outcome> outcomes;
  std::thread([&] {
    outcomes.push_back(throws<lg::TapeError>([&] { lg::exp(w); }, "exp: a tape and the tensors"));
    outcomes.push_back(throws<lg::TapeError>([&] { lg::sum(w); }, "another thread"));
    outcomes.push_back(throws<lg::TapeError>([&] { tape.gradient(w, {w}); }, "another thread"));
  }).join();
  for (const Outcome& outcome : outcomes) BOOST_CHECK(outcome);
  CHECK_VALUES(tape.gradient(w * w, {w})[0], {6});
}

BOOST_AUTO_TEST_CASE(a_long_chain_needs_no_recursion) {
  const auto grow = [](Tensor y, int steps) {
    for (int i = 0; i < steps; ++i) y = y + y * 0x1p-20;
    return y;
  };
  const auto [value, grads] = lg::value_and_grad(grow)(lg::scalar(1.0), 100'000);
  CHECK_VALUES(value, {1.1000629287977000}, 1e-10);
  CHECK_VALUES(grads[0], {1.1000629287977000}, 1e-10);
  CHECK_VALUES(lg::grad(grow)(1.0, 1'000'000), {std::exp(1e6 * std::log1p(0x1p-20))}, 1e-10);

  lg::Tape tape;
  grow(tape.watch(lg::scalar(1.0)), 1'000'000);
  BOOST_CHECK(tape.memory().rows.empty());
  const Tensor held_to_the_end = grow(tape.watch(lg::scalar(1.0)), 1'000'000);
  tape = lg::Tape();
  BOOST_CHECK(!held_to_the_end.requires_grad());
}

BOOST_AUTO_TEST_CASE(a_backward_pass_that_runs_out_of_memory_carries_on) {
  const Tensor start = lg::rand(rng, {40, 50});
  const auto f = [](const Tensor& x) {
    const Tensors halves = lg::chunk(lg::exp(x) * x, 2);
    return lg::sum(lg::matmul(halves[0], lg::transpose(halves[1] / (1 + x[3])))) +
           lg::sum(x[5] * x);
  };
  const Tensor expected = lg::grad(f)(start);

  lg::Tape tape;
  const Tensor x = tape.watch(start);
  const Tensor loss = f(x);
  int failures = 0;
  for (std::size_t room = 8;; room += 200, ++failures) {
    try {
      const Headroom headroom(room);
      const Tensor gradient = tape.gradient(loss, {x})[0];
      CHECK_AGREES(gradient, expected);
      break;
    } catch (const lg::OutOfMemory&) {
      CHECK_THROWS(TapeError, "it can only be resumed", tape.gradient(loss, {}));
    }
  }
  BOOST_CHECK_GT(failures, 10);
}

BOOST_AUTO_TEST_SUITE_END()
