// Random draws, and the samplers that are not pointwise functions of noise.
#include "cuda/runtime/queue.hpp"
#include "cuda/spaces.hpp"
#include "kernel/primitive.hpp"

namespace leangrad::detail {

void primitive::Random::on_cuda(Views /*reads*/, Views writes) const {
  using namespace gpu;
  const View& out = *writes[0];
  Queue(name, out.device)
      .for_each(divide_up(out.numel, 2),
                DrawPairs{array_of(out), out.numel, stream.seed, stream.call, stream.first / 2,
                          noise == Noise::normal});
}

void primitive::Sample::on_cuda(Views reads, Views writes) const {
  using namespace gpu;
  const View &a = *reads[0], &b = *reads[1], &out = *writes[0];
  Queue(name, out.device)
      .for_each(out.numel, DrawByRejection{sampler, stream.seed, stream.call, stream.first,
                                           elements_of<double>(a), elements_of<double>(b),
                                           elements_of<double>(out), space_of(out.shape, a, b)});
}

void primitive::Search::on_cuda(Views reads, Views writes) const {
  using namespace gpu;
  const View &totals = *reads[0], &shares = *writes[0];
  const int outer = totals.shape.rank() - 1;
  const Tensor rows = make_view(totals, axes_between(totals.shape, 0, outer),
                                axes_between(totals.strides, 0, outer));
  Queue("sample", shares.device)
      .for_each(shares.numel,
                SearchTotals{elements_of<double>(totals), elements_of<double>(shares),
                             totals.shape[-1], space_of(shares.shape, *Access::view(rows))});
}

}  // namespace leangrad::detail
