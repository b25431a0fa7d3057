#include "kernel/backend.hpp"

#include "cuda/runtime/queue.hpp"
#include "cuda/spaces.hpp"
#include "cuda/work.hpp"

namespace leangrad::detail {
namespace gpu {
namespace {

class CudaBackend final : public Backend {
 public:
  bool pointwise(const Launch& launch) const override { return run_pointwise(launch); }

  void matmul(const View& a, const View& b, const View& out, Zeros zeros) const override {
    multiply(a, b, out, zeros);
  }

  void factor(Factorisation kind, const View& matrices, const View& extra,
              const View& info) const override {
    if (kind == Factorisation::cholesky) return factor_cholesky(matrices, info);
    if (kind == Factorisation::lu) return factor_lu(matrices, extra, info);
    Queue("factor", info.device).clear(info);
    kind == Factorisation::qr ? factor_qr(matrices, extra) : factor_eigh(matrices, extra);
  }

  void solve(const Solve& solve, const View& b, const View& x) const override {
    solve_in_panels(solve, b, x);
  }

  void scan(const Scan& scan, const View& x, const View& links, const View& out) const override {
    gpu::scan_along(scan, x, links, out);
  }

  void order(const Ordering& ordering, const View& x, const View& out) const override {
    gpu::order_along(ordering, x, out);
  }

  void gather(int axis, const View& x, const View& index, const View& out) const override {
    const Tensor first = slice_view(x, axis, 0, 1);
    Queue("gather", out.device)
        .for_each(out.numel,
                  Gather{array_of(x), array_of(out), elements_of<Index>(index),
                         space_of(out.shape, *Access::view(first), index), x.strides[axis]});
  }

  void scatter_add(int axis, const View& x, const View& index, const View& out) const override {
    gpu::scatter_add_along(axis, x, index, out);
  }

  void recode(const View& from, const View& to) const override {
    const bool narrows = from.dtype == i64;
    const View& wide = narrows ? from : to;
    const View& narrow = narrows ? to : from;
    Queue("sort", to.device)
        .for_each(wide.numel, Recode{elements_of<Index>(wide), elements_of<std::uint8_t>(narrow),
                                     narrow.shape[-1], narrows});
  }

  void random(Noise noise, RandomStream stream, const View& out) const override {
    Queue("random", out.device)
        .for_each(divide_up(out.numel, 2), DrawPairs{array_of(out), out.numel, stream.seed,
                                                     stream.call, noise == Noise::normal});
  }

  void sample(Sampler sampler, RandomStream stream, const View& a, const View& b,
              const View& out) const override {
    Queue("sample", out.device)
        .for_each(out.numel, DrawByRejection{sampler, stream.seed, stream.call,
                                             elements_of<double>(a), elements_of<double>(b),
                                             elements_of<double>(out), space_of(out.shape, a, b)});
  }

  void search(const View& totals, const View& shares) const override {
    const int outer = totals.shape.rank() - 1;
    const Tensor rows = make_view(totals, axes_between(totals.shape, 0, outer),
                                  axes_between(totals.strides, 0, outer));
    Queue("sample", shares.device)
        .for_each(shares.numel,
                  SearchTotals{elements_of<double>(totals), elements_of<double>(shares),
                               totals.shape[-1], space_of(shares.shape, *Access::view(rows))});
  }
};

constexpr CudaBackend on_gpu;

}  // namespace
}  // namespace gpu

const Backend& cuda_backend() { return gpu::on_gpu; }

}  // namespace leangrad::detail
