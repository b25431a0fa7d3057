// A plan's small kernels go to the GPU as CUDA graphs. Each call must still see its own arguments.
#include <atomic>
#include <cstdlib>
#include <future>
#include <string_view>

#include <leangrad/leangrad.hpp>

#include "cuda/on_gpu.hpp"

namespace {

// A kernel must have run alone, and its run of kernels once more, before they make a graph.
constexpr int calls_before_replay = 4;

// Neither scans nor sorts fuse, so each round takes several kernels. The bits of `pattern` choose.
Tensor rounds(Tensor x, int count, unsigned pattern = 0) {
  for (int i = 0; i < count; ++i) {
    const Tensor mixed = (pattern >> i & 1U) != 0 ? lg::sort(x).values : lg::cumsum(x, 0);
    x = lg::sin(mixed / 8) + lg::mean(x) / 2;
  }
  return x;
}

// Otherwise each allocation takes its place in the stream, which ends a run of kernels.
Outcome recycles_blocks(boost::unit_test::test_unit_id /*test*/) {
  const char* setting = std::getenv("LEANGRAD_CUDA_RECYCLE");
  return setting == nullptr || std::string_view(setting) != "0";
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cuda_graphs, BesideGpu, NEEDS_GPU)

BOOST_AUTO_TEST_CASE(a_replay_reaches_the_driver_in_few_calls,
                     NEEDS_SIMULATOR* boost::unit_test::precondition(recycles_blocks)) {
  const auto fast = lg::compile([](const Tensor& a) { return rounds(a, 10); });
  const Tensor x = lg::rand(rng, 6).to(gpu);
  for (int call = 0; call < calls_before_replay; ++call) fast(x);
  const long launches = count_of("launches", [&] { fast(x); });
  BOOST_CHECK_GE(launches, 30);
  BOOST_CHECK_LE(count_of("submissions", [&] { fast(x); }), launches / 8 + 2);
  BOOST_CHECK_EQUAL(count_of("graphs", [&] { fast(x); }), 0);
}

BOOST_AUTO_TEST_CASE(each_call_has_its_own_arrays_and_draws) {
  const auto f = [](lg::Generator& generator, const Tensor& x) {
    return rounds(x + lg::randn(generator, x.shape(), {.device = x.device()}), 12, 0b100101);
  };
  const auto fast = lg::compile(f);
  lg::Generator here(7), there(7);
  Tensors expected, found;
  // Nothing waits, so a graph is changed while its earlier launches may be under way.
  for (std::int64_t call = 0; call < 40; ++call) {
    const Tensor x = lg::rand(rng, call % 3 == 0 ? 9 : 12);
    expected.push_back(f(here, x));
    found.push_back(fast(there, x.to(gpu)));
  }
  for (std::size_t i = 0; i < found.size(); ++i) CHECK_AGREES(found[i].to(lg::cpu()), expected[i]);
}

BOOST_AUTO_TEST_CASE(libraries_and_the_host_keep_their_place_among_held_kernels) {
  const auto f = [](const Tensor& x) {
    const Tensor a = rounds(x, 2), b = rounds(lg::matmul(a, lg::transpose(a)), 2);
    const Tensor c = rounds(lg::solve(b + 20 * lg::eye(9, {.device = x.device()}), a), 2);
    return lg::sum(rounds(lg::cumsum(c.to(lg::cpu()), 0).to(x.device()), 2));
  };
  const auto fast = lg::compile(lg::grad(f));
  for (int call = 0; call < 2 * calls_before_replay; ++call) {
    const Tensor x = lg::rand(rng, {9, 9});
    CHECK_AGREES(fast(x.to(gpu)).to(lg::cpu()), lg::grad(f)(x));
  }
}

BOOST_AUTO_TEST_CASE(a_check_within_a_graph_still_throws) {
  const auto f = [](const Tensor& x, const Tensor& scale) {
    return rounds(dist::Normal(rounds(x, 3), scale).log_prob(x), 3);
  };
  const auto fast = lg::compile(f);
  const Tensor x = lg::rand(rng, 10), scale = x + 1;
  for (int call = 0; call < calls_before_replay; ++call) fast(x.to(gpu), scale.to(gpu));
  CHECK_THROWS(DomainError, "scale", fast(x.to(gpu), (-scale).to(gpu)));
  CHECK_AGREES(fast(x.to(gpu), scale.to(gpu)).to(lg::cpu()), f(x, scale));
}

BOOST_AUTO_TEST_CASE(more_plans_than_a_stream_keeps_graphs_for) {
  const Tensor x = lg::rand(rng, 6);
  for (unsigned pattern = 0; pattern < 80; ++pattern) {
    const auto fast = lg::compile([=](const Tensor& a) { return rounds(a, 7, pattern); });
    Tensor found;
    for (int call = 0; call < calls_before_replay; ++call) found = fast(x.to(gpu));
    CHECK_AGREES(found.to(lg::cpu()), rounds(x, 7, pattern));
  }
}

BOOST_AUTO_TEST_CASE(another_thread_may_free_the_blocks_of_held_kernels) {
  const auto fast = lg::compile([](const Tensor& a) { return rounds(a, 10); });
  std::atomic<bool> is_done = false;
  auto tidier = std::async(std::launch::async, [&] {
    while (!is_done) lg::release_cached_memory();
  });
  Tensors inputs, found;
  BOOST_CHECK_NO_THROW(for (int call = 0; call < 60; ++call)
                           found.push_back(fast(inputs.emplace_back(lg::rand(rng, 6)).to(gpu))));
  is_done = true;
  tidier.get();
  for (std::size_t i = 0; i < found.size(); ++i)
    CHECK_AGREES(found[i].to(lg::cpu()), rounds(inputs[i], 10));
}

BOOST_AUTO_TEST_SUITE_END()
