// It replaces operator new, so it is a program of its own.
#include <algorithm>
#include <cstdlib>
#include <new>

#include "core/sanitizer.hpp"
#include "random_program.hpp"

namespace {

// Requests in [first_failure, first_failure + 2) fail. Two do, since the allocator tries twice.
std::int64_t requests = 0;
std::int64_t first_failure = INT64_MAX;
std::int64_t blocks = 0;

void* try_allocate(std::size_t bytes, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  if (const std::int64_t late = requests++ - first_failure; late == 0 || late == 1) return nullptr;
  void* block = nullptr;
  if (posix_memalign(&block, std::max<std::size_t>(static_cast<std::size_t>(alignment), 16),
                     bytes) != 0) {
    return nullptr;
  }
  ++blocks;
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void release(void* block) noexcept {
  blocks -= block != nullptr ? 1 : 0;
  std::free(block);
}

}  // namespace

void* operator new(std::size_t n) { return or_throw(try_allocate(n)); }
void* operator new(std::size_t n, std::align_val_t a) { return or_throw(try_allocate(n, a)); }
void* operator new(std::size_t n, const std::nothrow_t& /*tag*/) noexcept {
  return try_allocate(n);
}
void* operator new(std::size_t n, std::align_val_t a, const std::nothrow_t& /*tag*/) noexcept {
  return try_allocate(n, a);
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*n*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*a*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*n*/, std::align_val_t /*a*/) noexcept {
  release(block);
}

namespace {

// Runs `work` with its nth request failing, and says whether it came that far.
template <class Work>
bool fails_at(std::int64_t n, Work work) {
  lg::release_cached_memory();
  first_failure = requests + n;
  try {
    work();
  } catch (const lg::OutOfMemory&) {
  } catch (const std::bad_alloc&) {
  }
  const bool was_reached = requests > std::exchange(first_failure, INT64_MAX);
  lg::release_cached_memory();
  return was_reached;
}

// Large enough for copied views, packed masks and buffers of their own.
Tensors large_arguments(std::uint64_t seed) {
  Tensors arguments = random_arguments(seed);
  for (Tensor& x : arguments) x = lg::repeat(x, {x.size(0) == 1 ? 1 : 30, 1, 1});
  return arguments;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(allocation_failures, Fixture)

// It comes first, since the rest turn the cache off.
BOOST_AUTO_TEST_CASE(a_steady_replay_asks_the_system_for_nothing) {
  const Tensor x = lg::randn(rng, {300, 20});
  const auto fast =
      lg::compile(lg::grad([](const Tensor& w, const Tensor& data, lg::Generator& generator) {
        const Tensor noisy = w + lg::exp(w[0]) * lg::randn(generator, w.shape());
        return dist::Normal(lg::matmul(data, noisy), lg::exp(w[1]))
                   .log_prob_sum(lg::select(data, 1, 0)) +
               dist::StudentT(3.0).log_prob_sum(w);
      }));
  const Tensor w = lg::zeros(20);
  for (int call = 0; call < 2; ++call) fast(w, x, rng);
  const std::int64_t before = requests;
  fast(w, x, rng);
  const std::int64_t during = requests - before;
  // Under a sanitizer, small blocks are not recycled.
  if (lg::detail::recycle_small_blocks) BOOST_CHECK_EQUAL(during, 0);
  BOOST_CHECK_EQUAL(fast.stats().hits, 2);
}

BOOST_AUTO_TEST_CASE(failing_each_allocation_in_turn_leaks_nothing) {
  lg::set_cache_limit(0);
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    const Tensors x = large_arguments(seed);
    const auto loss = [seed](const Tensors& a) { return lg::sum(random_program(seed, a)); };
    const auto work = [&] { return lg::hvp(loss, x, x); };
    const Tensor expected = work()[0];
    lg::release_cached_memory();

    const std::size_t bytes = live_bytes();
    const std::int64_t blocks_before = blocks;
    std::int64_t n = 0;
    while (fails_at(n, work) && live_bytes() == bytes && blocks == blocks_before) ++n;
    const std::int64_t leaked_blocks = blocks - blocks_before;
    BOOST_TEST_CONTEXT("seed " << seed << ", allocation " << n) {
      BOOST_CHECK_EQUAL(leaked_blocks, 0);
      BOOST_CHECK_EQUAL(live_bytes(), bytes);
      BOOST_CHECK_GT(n, 50);
      CHECK_AGREES(work()[0], expected, 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_compiled_function_survives_any_failure) {
  lg::set_cache_limit(0);
  const Tensors x = large_arguments(3);
  const auto slope =
      lg::grad([](const Tensors& a) { return lg::sum(lg::sin(a[0] * a[1]) * lg::amax(a[0])); });
  const Tensor expected = slope(x)[0];
  const std::size_t bytes = live_bytes();
  for (std::int64_t n = 0;; ++n) {
    BOOST_CHECK_EQUAL(live_bytes(), bytes);
    const auto fast = lg::compile(slope);
    if (!fails_at(n, [&] { fast(x); })) break;
    CHECK_AGREES(fast(x)[0], expected);
  }
}

// The last tile is too short for the first one's loop, so its own is made after `x` has changed.
BOOST_AUTO_TEST_CASE(a_temporary_is_overwritten_whole_or_not_at_all) {
  const Tensor i = lg::arange(4101.0);
  const Tensor keep = i < 4000;
  for (std::int64_t n = 0;; ++n) {
    const auto f =
        lg::fuse([n](lg::Expr x, lg::Expr p) { return lg::where(p, x * x, -x) + (n + 0.5); });
    Tensor x = i + 0;
    Tensor y;
    if (!fails_at(n, [&] { y = f(std::move(x), keep); })) break;
    CHECK_AGREES(y.defined() ? y : x, y.defined() ? lg::where(keep, i * i, -i) + (n + 0.5) : i);
  }
}

BOOST_AUTO_TEST_CASE(a_backward_pass_resumes_after_any_failure) {
  lg::set_cache_limit(0);
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    const Tensors x = large_arguments(seed);
    const auto f = [seed](const Tensors& a) { return lg::sum(random_program(seed, a)); };
    const Tensors expected = lg::grad(f)(x);
    for (std::int64_t n = 0;; ++n) {
      lg::Tape tape;
      Tensors watched;
      for (const Tensor& argument : x) watched.push_back(tape.watch(argument));
      const Tensor loss = f(watched);
      Tensors gradients;
      if (!fails_at(n, [&] { gradients = tape.gradient(loss, watched); })) break;
      if (gradients.empty()) gradients = tape.gradient(loss, watched);
      BOOST_TEST_CONTEXT("seed " << seed << ", allocation " << n) {
        for (std::size_t i = 0; i < x.size(); ++i) CHECK_AGREES(gradients[i], expected[i]);
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
