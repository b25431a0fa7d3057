// The system's limits on a stack and on the address space.
#include <fstream>
#include <future>

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/memory/sanitizer.hpp"
#include "support.hpp"

namespace {

// A sanitizer pads every frame, and maps terabytes.
constexpr bool is_sanitized = !lg::detail::recycle_small_blocks;

void run_on_stack(std::size_t bytes, const std::function<void()>& work) {
  std::packaged_task<void()> task(work);
  const auto start = [](void* given) -> void* {
    (*static_cast<std::packaged_task<void()>*>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, is_sanitized ? 8 * bytes : bytes);
  pthread_t thread;
  BOOST_REQUIRE_EQUAL(pthread_create(&thread, &attributes, start, &task), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  task.get_future().get();
}

// Limits the address space to `bytes` above what is mapped, until it is destroyed.
class AddressRoom {
 public:
  explicit AddressRoom(std::size_t bytes) {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit tight{pages * static_cast<std::size_t>(getpagesize()) + bytes, before_.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
  }
  ~AddressRoom() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

void run_the_deepest_paths() {
  lg::Generator rng(1);
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensor a =
        lg::randn(rng, {130, 130}, {.dtype = dtype}) / 30 + lg::eye(130, {.dtype = dtype});
    const auto algebra = [](const Tensor& m) {
      const Tensor s = lg::matmul(m, lg::transpose(m));
      return lg::sum(lg::solve(m, s) + lg::cholesky_solve(lg::cholesky(s), m)) +
             lg::sum(lg::eigh(s).eigenvalues) + lg::sum(lg::qr(m).r);
    };
    lg::grad(lg::checkpoint(algebra))(a);
  }

  // In-place kernels, with code that is generated inside them, under nested transforms.
  const auto step = [](const Tensor& x, std::int64_t /*i*/) {
    return lg::tanh(x) * dist::Gamma(2.0 + x * x, 1.0).log_prob(1.5);
  };
  const auto loop = [&](const Tensor& x) { return lg::sum(lg::scan(step, x, 2, {})); };
  const Tensor x = lg::rand(rng, 70'000);
  lg::hvp(lg::checkpoint(loop), x, x);
  lg::compile(lg::grad([&](const Tensor& u) { return lg::sum(step(u, 0)); }))(x);

  const auto model = [](lg::infer::Context& c, const Tensor& y) {
    const Tensor scale = c.sample("scale", dist::Gamma(2.0, 1.0));
    c.observe("y", dist::StudentT(4.0, 0.0, scale).expand(y.shape()).to_event(1), y);
  };
  const auto guide = [](lg::infer::Context& c, const Tensor& /*y*/) {
    c.sample("scale", dist::Gamma(lg::exp(c.param("shape", lg::scalar(1.0))), 1.0));
  };
  const Tensor y = lg::randn(rng, 600);
  lg::infer::NUTS({.num_samples = 2, .warmup_steps = 2, .num_chains = 2, .max_tree_depth = 3})
      .run(rng, model, y);
  lg::infer::SVI(model, guide, lg::optim::Adam(), {.compile = true}).run(rng, 2, y);

  const auto energy = [](const auto& v) { return sin(v[0]) * lgamma(v[1] + 2.0); };
  lg::hessian([&](const Tensor& v) { return lg::apply_scalar<std::vector>(energy, v); })(
      lg::ones(2));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cpu_limits, Fixture, CPU_ONLY)

BOOST_AUTO_TEST_CASE(a_stack_of_256_kb_is_enough) {
  run_on_stack(256 << 10, run_the_deepest_paths);
}

BOOST_AUTO_TEST_CASE(the_rule_checker_fits_in_a_megabyte_of_stack) {
  run_on_stack(1 << 20, [] {
    LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::tanh(x); }, lg::ones(600));
  });
}

BOOST_AUTO_TEST_CASE(an_operation_does_without_threads_that_cannot_start) {
  if (is_sanitized) return;
  const int before = lg::get_num_threads();
  lg::set_num_threads(32);
  const Tensor x = lg::expand(lg::ones(1 << 10), {1 << 10, 1 << 10});
  const Tensor column = lg::ones({1 << 10, 1});
  const auto f = lg::fuse([](lg::Expr a, lg::Expr b) { return a + b; });
  double total = 0;
  // A new thread has no workers yet.
  run_on_stack(1 << 20, [&] {
    f.sum(x[0], column[0]);
    const AddressRoom room(20 << 20);
    total = f.sum(x, column).item();
  });
  lg::set_num_threads(before);
  BOOST_CHECK_EQUAL(total, 2 << 20);
}

BOOST_AUTO_TEST_CASE(a_full_address_space_gives_out_of_memory) {
  if (is_sanitized) return;
  const Tensor many = lg::expand(lg::scalar(1.0), 1 << 28);
  const auto density = [](const Tensor& x) { return -lg::sum(x * x); };
  const AddressRoom room(64 << 20);
  CHECK_THROWS(OutOfMemory, "to_vector", many.to_vector());
  CHECK_THROWS(OutOfMemory, "", lg::infer::NUTS().run_density(rng, density, many));
  CHECK_THROWS(OutOfMemory, "", lg::infer::summary({{"x", lg::reshape(many, {4, -1})}}));
}

BOOST_AUTO_TEST_SUITE_END()
