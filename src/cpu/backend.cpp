#include "kernel/backend.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "cpu/along_axis.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/jit/scalar_compiler.hpp"
#include "cpu/linalg/linalg.hpp"
#include "cpu/linalg/matmul.hpp"
#include "cpu/pointwise/executor.hpp"
#include "cpu/pointwise/one_element.hpp"
#include "cpu/pointwise/short_path.hpp"
#include "cpu/samplers.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {
namespace {

class CpuBackend final : public Backend {
 public:
  bool pointwise(const Launch& launch) const override {
    const Code& code = code_of(*launch.program);
    Verdict verdict =
        launch.numel == 1 && launch.dtype == f64 ? try_one_element(launch, code) : Verdict::not_run;
    if (verdict == Verdict::not_run) verdict = try_short_path(launch, code);
    return verdict == Verdict::not_run ? execute_in_tiles(launch, code)
                                       : verdict == Verdict::passed;
  }

  void matmul(const View& a, const View& b, const View& out, Zeros zeros) const override {
    multiply_batch(a, b, out, zeros);
  }

  void factor(Factorisation kind, const View& matrices, const View& extra,
              const View& info) const override {
    factor_batch(kind, matrices, extra, info);
  }

  void solve(const Solve& solve, const View& b, const View& x) const override {
    solve_batch(solve, b, x);
  }

  void scan(const Scan& scan, const View& x, const View& links, const View& out) const override {
    scan_along(scan, x, links, out);
  }

  void order(const Ordering& ordering, const View& x, const View& out) const override {
    order_along(ordering, x, out);
  }

  void gather(int axis, const View& x, const View& index, const View& out) const override {
    gather_along(axis, x, index, out);
  }

  void scatter_add(int axis, const View& x, const View& index, const View& out) const override {
    scatter_add_along(axis, x, index, out);
  }

  void recode(const View& from, const View& to) const override { recode_integers(from, to); }

  void random(Noise noise, RandomStream stream, const View& out) const override {
    constexpr std::int64_t draws_per_task = std::int64_t{1} << 14;
    const TypedKernels& kernels = kernels_for(out.dtype);
    const auto draw = noise == Noise::uniform ? kernels.uniform : kernels.normal;
    parallel_for(divide_up(out.numel, draws_per_task), [&](std::int64_t task) {
      const std::int64_t first = task * draws_per_task;
      draw({stream.seed, stream.call, first, std::min(draws_per_task, out.numel - first)},
           out.data + bytes_for(first, out.dtype));
    });
  }

  void sample(Sampler sampler, RandomStream stream, const View& a, const View& b,
              const View& out) const override {
    sample_by_rejection(sampler, stream, a, b, out);
  }

  void search(const View& totals, const View& shares) const override {
    search_totals(totals, shares);
  }

  std::unique_ptr<ScalarCompiler> scalar_compiler() const override {
    return make_scalar_compiler();
  }
};

constexpr CpuBackend on_cpu;

}  // namespace

const Backend& cpu_backend() { return on_cpu; }

}  // namespace leangrad::detail
