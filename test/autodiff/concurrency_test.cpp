// ThreadSanitizer runs these too.
#include <array>
#include <latch>
#include <thread>
#include <utility>

#include "support.hpp"

namespace {

template <class Work>
void on_two_threads(Work work) {
  const std::jthread other(work, 1);
  work(0);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_concurrency, Fixture)

BOOST_AUTO_TEST_CASE(threads_differentiate_at_once) {
  std::array<std::vector<double>, 2> slopes;
  on_two_threads([&](int thread) {
    for (int i = 0; i < 200; ++i) {
      slopes[thread].push_back(
          lg::grad([](const Tensor& x) { return x * lg::sin(x); })(thread + 1.0).item());
    }
  });
  CHECK_VALUES(lg::tensor(slopes[0]), std::vector(200, 1.3817732906760362));
  CHECK_VALUES(lg::tensor(slopes[1]), std::vector(200, 0.077003753731396921));
}

BOOST_AUTO_TEST_CASE(threads_share_data_programs_and_the_allocator) {
  const Tensor data = lg::ones({8, 500});
  const Tensor mask = data > 0;
  std::array<std::vector<double>, 2> curvatures;
  on_two_threads([&](int thread) {
    const auto f = [&](const Tensor& mu) {
      const lg::Scope scope("shared");
      const Tensor fused = lg::fuse([](auto a, auto b) { return a * a * b; }).sum(mu, data[thread]);
      return fused + dist::Normal(mu, 1.0).mask(mask).log_prob_sum(data) +
             lg::sum(lg::where(mask, mu, data));
    };
    for (int i = 0; i < 50; ++i) curvatures[thread].push_back(lg::hessian(f)(0.5).item());
  });
  for (const std::vector<double>& found : curvatures) {
    CHECK_VALUES(lg::tensor(found), std::vector(50, -3000.0));
  }
}

BOOST_AUTO_TEST_CASE(threads_share_a_compiled_function_while_its_plans_come_and_go) {
  const auto fast = lg::compile([](const Tensor& x) { return lg::sum(x * x); }, {.max_plans = 2});
  std::array<std::vector<double>, 2> errors;
  on_two_threads([&](int thread) {
    for (int i = 0; i < 200; ++i) {
      const int size = 40 + i / 7 % 3;
      const Tensor x = lg::full(size, thread + 1);
      errors[thread].push_back((fast(x) - lg::sum(lg::grad(fast)(x) * x) / 2).item());
      errors[thread].push_back(fast(x).item() - size * (thread + 1) * (thread + 1));
    }
  });
  for (const std::vector<double>& found : errors)
    CHECK_VALUES(lg::tensor(found), std::vector(400, 0.0));
}

BOOST_AUTO_TEST_CASE(threads_share_a_tiled_plan_and_ask_for_its_report) {
  const Threads each_call_on(1);
  const auto fast = lg::compile(
      [](const Tensor& x) { return lg::sum(lg::amax(lg::matmul(x, lg::transpose(x)), 1)); },
      {.tile_bytes = 1000});
  std::array<std::vector<double>, 2> sums;
  on_two_threads([&](int thread) {
    const Tensor x = lg::full({30, 2}, thread + 1);
    for (int i = 0; i < 50; ++i)
      sums[thread].push_back(fast.plan(x).record_bytes > 0 ? fast(x).item() : 0);
  });
  CHECK_VALUES(lg::tensor(sums[0]), std::vector(50, 60.0));
  CHECK_VALUES(lg::tensor(sums[1]), std::vector(50, 240.0));
}

BOOST_AUTO_TEST_CASE(another_threads_variable_throws_while_its_tape_records) {
  lg::Tape tape;
  const Tensor w = tape.watch(lg::scalar(3.0));
  Tensor dropped_there = w * w;
  int refusals = 0;
  on_two_threads([&](int thread) {
    for (int i = 0; i < 200; ++i) {
      try {
        static_cast<void>(lg::exp(w));
      } catch (const lg::TapeError&) {
        ++refusals;
      }
    }
    if (thread == 1) dropped_there = {};
  });
  BOOST_CHECK_EQUAL(refusals, 200);
  CHECK_VALUES(tape.gradient(w * w, {w})[0], {6});
}

// The message of OutOfMemory reads the tapes of its thread.
BOOST_AUTO_TEST_CASE(another_thread_may_destroy_a_tape_while_memory_runs_out) {
  const Tensor x = lg::ones(100);
  for (int i = 0; i < 50; ++i) {
    lg::Tape tape;
    const Tensor y = lg::sin(tape.watch(x));
    const Headroom headroom(0);
    std::thread owner([&] { const lg::Tape taken = std::move(tape); });
    CHECK_THROWS(OutOfMemory, "zeros: asked for 8000 bytes", lg::zeros(1000));
    owner.join();
  }
}

// The tape may or may not get hold of the source in time, and has the right factor either way.
BOOST_AUTO_TEST_CASE(a_source_is_freed_or_overwritten_while_another_thread_saves_its_formula) {
  const Tensor start = lg::ones(8000);
  for (int i = 0; i < 100; ++i) {
    lg::Tape tape;
    const Tensor x = tape.watch(start);
    Tensor source = lg::cumsum(start, 0);
    Tensor factor = source * 2;
    Tensor loss;
    std::latch both(2);
    on_two_threads([&](int thread) {
      both.arrive_and_wait();
      if (thread == 0) {
        loss = lg::sum(x * std::exchange(factor, {}));
      } else {
        source = i % 2 == 0 ? Tensor() : std::move(source) * 0;
      }
    });
    BOOST_CHECK_EQUAL(lg::sum(tape.gradient(loss, {x})[0]).item(), 8000 * 8001);
  }
}

BOOST_AUTO_TEST_CASE(threads_save_formulas_of_one_source) {
  std::array<double, 2> totals = {};
  for (int i = 0; i < 20; ++i) {
    const Tensor data = lg::cumsum(lg::ones(8000), 0);
    on_two_threads([&](int thread) {
      const auto f = [&](const Tensor& w) { return lg::sum(w * (data * (thread + 1.0))); };
      totals.at(thread) += lg::grad(f)(1.0).item();
    });
  }
  BOOST_CHECK_EQUAL(totals[0], 20.0 * 4000 * 8001);
  BOOST_CHECK_EQUAL(totals[1], 2 * totals[0]);
}

BOOST_AUTO_TEST_SUITE_END()
