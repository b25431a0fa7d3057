// Kernels on both sides of each limit of fusion, and of each that a GPU has.
#include <array>
#include <bit>
#include <random>
#include <tuple>

#include "compiler/passes/open_kernel.hpp"
#include "core/memory/storage.hpp"
#include "cuda/agreement.hpp"
#include "cuda/on_gpu.hpp"
#include "cuda/pointwise/schedule.hpp"
#include "cuda/runtime/queue.hpp"
#include "kernel/launch.hpp"
#include "random_program.hpp"

namespace {

constexpr int operand_limit = lg::detail::most_fused_operands;
constexpr int instruction_limit = lg::detail::most_fused_instructions;

using ToTensors = std::function<Tensors(const Tensors&)>;
using ToExprs = std::function<std::vector<lg::Expr>(std::span<const lg::Expr>)>;

// Arithmetic on small integers is exact in any order, so these tests need no tolerance.
Tensors small_integers(lg::Generator& rng, int count, const Shape& shape, lg::DType dtype) {
  Tensors arrays(count);
  for (Tensor& each : arrays) each = lg::floor(lg::rand(rng, shape) * 7 - 3).to(dtype);
  return arrays;
}

// The steps follow no period, or compile() would roll them into a loop instead of fusing them.
Tensor irregular_step(std::size_t i, const Tensor& x, const Tensor& y) {
  return std::popcount(i) % 2 == 0 ? x + y : x - y;
}

// One instruction for each step, on numbers or on tensors. Each step takes the one before, so none
// is dead, and the first ones take each input in turn. The values stay small integers.
template <class T>
std::vector<T> random_steps(unsigned seed, std::vector<T> values, std::size_t steps,
                            std::size_t results) {
  std::minstd_rand random(seed);
  const std::size_t inputs = values.size();
  for (std::size_t i = 0; i < steps; ++i) {
    const T last = values.back(), any = values[i < inputs ? i : random() % values.size()];
    const T input = values[random() % inputs];
    const std::array<std::function<T()>, 4> choices = {
        [&] { return last + input; }, [&] { return input - last; },
        [&] { return lg::minimum(last, any); }, [&] { return lg::maximum(last, any); }};
    values.push_back(choices[i < inputs ? 2 + random() % 2 : random() % 4]());
  }
  std::vector<T> chosen = {values.back()};
  while (chosen.size() < results) chosen.push_back(values[inputs + random() % steps]);
  return chosen;
}

Tensors moved_to_gpu(Tensors arrays) {
  for (Tensor& each : arrays) each = each.to(gpu);
  return arrays;
}

void check_each_equal(const Tensors& actual, const Tensors& expected) {
  BOOST_REQUIRE_EQUAL(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    BOOST_TEST_CONTEXT("result " << i) {
      BOOST_CHECK_EQUAL(actual[i].device(), gpu);
      CHECK_AGREES(actual[i], expected[i], 0);
    }
  }
}

// Compares the compiled function on a GPU with the plain one on the CPU. It returns its kernels.
std::size_t fused_kernels_of(const ToTensors& f, const Tensors& x) {
  const auto fast = lg::compile(f);
  const Tensors there = moved_to_gpu(x);
  check_each_equal(fast(there), f(x));
  return fast.plan(there).kernels.size();
}

// Runs `body` as one launch, whatever its size, within the workspace that the backend states.
void launch_whole(const ToExprs& body, const Shape& space, const Tensors& x, const Tensors& out) {
  namespace detail = lg::detail;
  const detail::Program program(detail::Program::Verbatim{}, "whole", [&] {
    detail::Trace trace(x.size());
    return trace.finish(body(trace.inputs()));
  }());
  std::vector<detail::Argument> inputs;
  std::vector<const detail::View*> outputs;
  for (const Tensor& each : x) inputs.push_back(detail::Argument::of(each));
  for (const Tensor& each : out) outputs.push_back(detail::Access::view(each));
  const detail::Launch launch{"whole", &program, x[0].dtype(), space, detail::numel_of(space),
                              inputs,  outputs};
  BOOST_CHECK_LE(peak_on_gpu([&] { detail::launch(launch); }), detail::workspace_bytes_of(launch));
}

Tensors unwritten_on_gpu(const Tensors& like) {
  Tensors arrays;
  for (const Tensor& each : like)
    arrays.push_back(lg::detail::allocate("whole", each.shape(), each.dtype(), gpu));
  return arrays;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cuda_limits, BesideGpu, NEEDS_GPU)

// Several blocks share each total, so another launch folds their parts.
BOOST_AUTO_TEST_CASE(any_number_of_sums) {
  for (const lg::DType dtype : {lg::f32, lg::f64, lg::i64}) {
    for (const int count : {31, 32, 33, 64, 65}) {
      BOOST_TEST_CONTEXT(count << " of " << dtype) {
        const auto sums = [count](const Tensors& x) {
          Tensors results;
          for (int k = 0; k < count; ++k) results.push_back(lg::sum(lg::abs(x[0] + k)));
          return results;
        };
        BOOST_CHECK_EQUAL(fused_kernels_of(sums, small_integers(rng, 1, 8200, dtype)), 1);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(many_sums_over_different_axes_beside_a_store_in_place) {
  const Shape space{2, 8200};
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensor x = small_integers(rng, 1, space, dtype)[0];
    const int count = dtype == lg::f32 ? 66 : operand_limit;
    Tensors expected = {-x};
    for (int k = 0; k < count; ++k)
      expected.push_back(lg::sum(x + k, 1 - k % 2, {.keepdim = true}));
    Tensors out = unwritten_on_gpu(expected);
    out[0] = x.to(gpu);
    const auto body = [count](std::span<const lg::Expr> a) {
      std::vector<lg::Expr> results = {-a[0]};
      for (int k = 0; k < count; ++k) results.push_back(a[0] + k);
      return results;
    };
    launch_whole(body, space, {out[0]}, out);
    check_each_equal(out, expected);
  }
}

BOOST_AUTO_TEST_CASE(as_many_operands_as_fusion_allows) {
  const auto one_result = [](const Tensors& x) {
    Tensor y = x[0];
    for (std::size_t i = 1; i < x.size(); ++i) y = irregular_step(i, x[i], y);
    return Tensors{y};
  };
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    for (const int count : {63, 64, 65, operand_limit - 1, operand_limit, operand_limit + 1}) {
      const auto many_results = [count](const Tensors& x) {
        Tensors results = {x[0]};
        for (int i = 2; i < count; ++i) results.push_back(irregular_step(i, x[0], results.back()));
        return results;
      };
      const auto many_sums = [count](const Tensors& x) {
        Tensors results;
        for (int i = 1; i < count; ++i)
          results.push_back(lg::sum(std::popcount(unsigned(i)) % 2 == 0 ? x[0] + i : i - x[0], 0));
        return results;
      };
      BOOST_TEST_CONTEXT(count << " of " << dtype) {
        const Tensors x = small_integers(rng, count - 1, {2, 3}, dtype);
        BOOST_CHECK_LE(fused_kernels_of(one_result, x), 2);
        BOOST_CHECK_LE(fused_kernels_of(many_results, {x[0]}), 2);
        BOOST_CHECK_LE(fused_kernels_of(many_sums, {x[0]}), 4);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(as_many_instructions_as_fusion_allows) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    std::vector<std::size_t> kernels;
    for (int count = instruction_limit - 6; count <= instruction_limit + 1; ++count) {
      const auto chain = [count](const Tensors& x) {
        Tensor y = x[0];
        for (int i = 0; i < count; ++i) y = irregular_step(i, x[1], y);
        return Tensors{y};
      };
      kernels.push_back(fused_kernels_of(chain, small_integers(rng, 2, 5, dtype)));
    }
    BOOST_CHECK_EQUAL(kernels.front(), 1);
    BOOST_CHECK_EQUAL(kernels.back(), 2);
  }
}

// Ten other words come first. So 502 fill the arguments, and 1011 fill one launch that stores more.
BOOST_AUTO_TEST_CASE(more_constants_than_fit_the_arguments) {
  for (const lg::DType dtype : {lg::f32, lg::f64, lg::i64}) {
    for (const int count : {501, 502, 503, 1010, 1011, 1012, 4200}) {
      BOOST_TEST_CONTEXT(count << " of " << dtype) {
        const auto chain = [count](auto y) {
          for (int k = 2; k < count + 2; ++k) y = k - y;
          return y;
        };
        const Tensor x = small_integers(rng, 1, 5, dtype)[0];
        const Tensors out = unwritten_on_gpu({x});
        const auto body = [&](std::span<const lg::Expr> a) { return std::vector{chain(a[0])}; };
        launch_whole(body, 5, {x.to(gpu)}, out);
        check_each_equal(out, {chain(x.to(lg::f64)).to(dtype)});
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(more_scalars_than_fit_the_registers) {
  const auto body = [](const auto& x) {
    auto y = x[0];
    for (std::size_t i = 1; i + 1 < x.size(); i += 2) y = x[i] * x[0] - y + x[i + 1] / 4;
    return std::vector{y};
  };
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    for (const int count : {64, 66, 140}) {
      Tensors x = small_integers(rng, count + 1, {2, 1}, dtype);
      x[0] = small_integers(rng, 1, {2, 700}, dtype)[0];
      const Tensors expected = {lg::sum(body(x)[0], 1, {.keepdim = true})};
      const Tensors out = unwritten_on_gpu(expected);
      launch_whole(body, x[0].shape(), moved_to_gpu(x), out);
      check_each_equal(out, expected);
    }
  }
}

// No two axes merge, so each array takes 17 words and the last two do not fit.
BOOST_AUTO_TEST_CASE(many_arrays_of_the_highest_rank) {
  const auto body = [](const auto& x) {
    auto y = x[0];
    for (std::size_t i = 1; i < x.size(); ++i) y = x[i] - y;
    return std::vector{y};
  };
  Shape space;
  for (int axis = 0; axis < lg::max_rank; ++axis) space.push_back(2);
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    Tensors x = small_integers(rng, 29, space, dtype);
    Tensors there = moved_to_gpu(x);
    for (int i = 0; i < lg::max_rank; ++i) {
      x[i] = lg::flip(x[i], i);
      there[i] = lg::flip(there[i], i);
    }
    const Tensor y = body(x)[0];
    const Tensors expected = {
        dtype == lg::f32 ? y : lg::sum(y, {0, 2, 4, 6, 8, 10, 12, 14}, {.keepdim = true})};
    const Tensors out = unwritten_on_gpu(expected);
    launch_whole(body, space, there, out);
    check_each_equal(out, expected);
  }
}

// Each result is ready before the input that it replaces is needed.
BOOST_AUTO_TEST_CASE(a_reordered_kernel_loads_an_input_before_it_overwrites_it) {
  const auto body = [](const auto& x) {
    std::vector results = {-x.back()};
    for (std::size_t i = 0; i + 1 < x.size(); ++i) results.push_back(-x[i]);
    return results;
  };
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensors x = small_integers(rng, 50, 8192, dtype);
    const Tensors there = moved_to_gpu(x);
    launch_whole(body, 8192, there, there);
    check_each_equal(there, body(x));
  }
}

BOOST_AUTO_TEST_CASE(any_of_many_checks_can_fail) {
  constexpr int count = 300;
  const auto density = [](const Tensors& x, lg::Generator& /*generator*/) {
    Tensor y = x[0];
    for (int i = 1; i < count; ++i)
      y = irregular_step(i, dist::Exponential(x[i]).log_prob(x[0]), y);
    return Tensors{y};
  };
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const auto fast = lg::compile(density);
    for (const int bad : {0, 1, 64, 65, count - 1}) {
      Tensors x = small_integers(rng, count, 3, dtype);
      for (int i = 0; i < count; ++i) x[i] = x[i] + (i == bad && bad > 0 ? -4 : 4);
      const CallResult actual = result_of(fast, moved_to_gpu(x), 0);
      const CallResult expected = result_of(density, x, 0);
      BOOST_CHECK_EQUAL(actual.error, expected.error);
      BOOST_REQUIRE_EQUAL(actual.error.empty(), bad == 0);
      if (bad == 0)
        CHECK_AGREES(actual.tensors[0], expected.tensors[0], dtype == lg::f32 ? 1e-5 : 1e-12);
    }
  }
}

BOOST_AUTO_TEST_CASE(as_many_arguments_and_results_as_fuse_allows) {
  const auto f = lg::fuse([](auto... x) {
    const auto total = (x + ...);
    return std::array{lg::sin(x * total)...};
  });
  const auto stacked = [&](const Tensors& x) {
    std::array<Tensor, lg::max_fused_operands> all;
    std::ranges::copy(x, all.begin());
    all = std::apply(f, all);
    return lg::stack(Tensors(all.begin(), all.end()));
  };
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    Tensors x(lg::max_fused_operands);
    for (int i = 0; i < std::ssize(x); ++i) {
      const Shape shape{1 + i % 2, 1 + i / 2 % 2, 1 + i / 4 % 2, 1 + i / 8};
      x[i] = lg::rand(rng, shape, {.dtype = dtype}) / 4;
    }
    check_agreement(stacked, x, 2, dtype == lg::f32 ? 1e-4 : 1e-11);
  }
}

// Steps on single elements fuse even if they share no array, so those give the largest kernels.
BOOST_AUTO_TEST_CASE(random_programs_at_every_limit) {
  struct Case {
    int inputs, results, instructions, rank;
  };
  unsigned seed = 0;
  for (const Case& size : {Case{64, 64, 200, 2}, Case{65, 65, 200, 2},
                           Case{operand_limit - 1, 1, instruction_limit, 1},
                           Case{1, operand_limit - 1, instruction_limit, 2},
                           Case{operand_limit / 2, operand_limit / 2, instruction_limit, 3},
                           Case{33, 33, 100, lg::max_rank}}) {
    for (const lg::DType dtype : {lg::f32, lg::f64}) {
      std::minstd_rand random(++seed);
      Shape space;
      for (int axis = 0; axis < size.rank; ++axis)
        space.push_back(axis % 4 == 0 ? 3 : axis < 3 ? 2 : 1);
      const Tensors x = small_integers(rng, size.inputs, space, dtype);
      const auto steps = [&]<class T>(std::vector<T> inputs) {
        return random_steps(seed, std::move(inputs), size.instructions - size.inputs, size.results);
      };
      // A result is stored, or summed over the first axis, or over all.
      Tensors expected = steps(x);
      for (Tensor& each : expected) {
        if (const auto kind = random() % 4; kind > 0)
          each = kind == 1 ? lg::sum(each, 0) : lg::sum(each);
      }
      const Tensors found = unwritten_on_gpu(expected);
      launch_whole(
          [&](std::span<const lg::Expr> in) { return steps(std::vector(in.begin(), in.end())); },
          space, moved_to_gpu(x), found);
      BOOST_TEST_CONTEXT("seed " << seed) { check_each_equal(found, expected); }
    }
  }
}

BOOST_AUTO_TEST_CASE(many_random_programs_in_one_function) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    for (const Shape& shape : {Shape(1, 1, 1), Shape(2, 3, 2)}) {
      const std::uint64_t count = shape[0] == 1 ? 100 : 15;
      const auto loss = [count](const Tensors& x) {
        Tensor total = lg::sum(x[0]);
        for (std::uint64_t seed = 0; seed < count; ++seed)
          total = total + lg::sum(lg::sin(random_program(seed, x)));
        return total;
      };
      const Tensors x = {lg::randn(rng, shape, {.dtype = dtype}),
                         lg::randn(rng, shape, {.dtype = dtype})};
      const Tensors expected = lg::grad(loss)(x);
      const lg::DeviceScope scope(gpu);
      const Tensors actual = lg::compile(lg::grad(loss))(moved_to_gpu(x));
      for (std::size_t i = 0; i < x.size(); ++i)
        CHECK_AGREES(actual[i], expected[i], dtype == lg::f32 ? 1e-4 : 1e-10);
    }
  }
}

// As in a gradient, every first step is added before any that reads one.
BOOST_AUTO_TEST_CASE(a_schedule_finishes_one_term_before_it_starts_the_next) {
  lg::detail::gpu::Schedule schedule;
  constexpr std::size_t terms = 200;
  const std::size_t x = schedule.add({});
  for (std::size_t i = 0; i < terms; ++i) schedule.add({x});
  std::size_t total = x;
  for (std::size_t i = terms; i > 0; --i) total = schedule.add({total, schedule.add({i, x})});
  BOOST_CHECK_GT(schedule.most_live(schedule.as_added()), terms);
  BOOST_CHECK_EQUAL(schedule.most_live(schedule.frugal()), 3);
  BOOST_CHECK(std::ranges::is_permutation(schedule.frugal(), schedule.as_added()));
}

BOOST_AUTO_TEST_CASE(the_simulator_refuses_more_than_4096_bytes_of_arguments, NEEDS_SIMULATOR) {
  const auto load_with = [](int words) {
    return lg::detail::gpu::Queue("planted", gpu)
        .kernel_for("#include \"cuda/device/access.hpp\"\ntypedef struct { double x[" +
                    std::to_string(words) + "]; } Arguments;\nKERNEL(Arguments) {}\n");
  };
  BOOST_CHECK(load_with(512) != nullptr);
  CHECK_THROWS(DeviceError, "4104 bytes of arguments", load_with(513));
}

BOOST_AUTO_TEST_SUITE_END()
