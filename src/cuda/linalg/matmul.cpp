// cuBLAS sees a row-major matrix as its transpose, so it is asked for out^T = b^T a^T.
#include <algorithm>
#include <utility>

#include "cuda/runtime/libraries.hpp"
#include "cuda/spaces.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/primitive.hpp"

namespace leangrad::detail {
namespace gpu {
namespace {

enum Matrix : std::uint8_t { in_a, in_b, in_out };

// More summed products than this cost more as calls than as one product of stacked copies.
constexpr Index most_summed_calls = 8;

// A copy of `x` in which the batch axes that are summed have joined the axis `depth`.
Tensor stacked(const View& x, const View& out, int depth) {
  const int outer = out.shape.rank() - 2;
  Shape ordered;
  Strides strides;
  const auto take = [&](int axis) {
    ordered.push_back(x.shape[axis]);
    strides.push_back(x.strides[axis]);
  };
  Shape shape = x.shape;
  for (int axis = 0; axis < outer; ++axis) {
    if (out.shape[axis] != 1) take(axis);
  }
  if (depth == -1) take(-2);
  for (int axis = 0; axis < outer; ++axis) {
    if (out.shape[axis] != 1) continue;
    take(axis);
    shape[depth] *= std::exchange(shape[axis], 1);
  }
  take(depth);
  if (depth == -2) take(-1);
  const Tensor copy = materialise("matmul", *Access::view(make_view(x, ordered, strides)));
  return make_view(*Access::view(copy), shape, contiguous_strides(shape));
}

class Products {
 public:
  Products(const View& a, const View& b, const View& out) : a_(a), b_(b), out_(out) {
    const int rank = out.shape.rank();
    for (int axis = 0; axis < rank - 2; ++axis) {
      add_axis(out.shape[axis] == 1 ? terms_ : results_,
               std::max({a.shape[axis], b.shape[axis], out.shape[axis]}),
               {broadcast_stride(a, axis, rank), broadcast_stride(b, axis, rank),
                broadcast_stride(out, axis, rank)});
    }
  }

  Index terms() const { return terms_.count; }

  RedoProduct with_mul0() const {
    RedoProduct kernel{array_of(a_), array_of(b_), array_of(out_), results_, terms_};
    add_axis(kernel.elements, out_.shape[-2], {a_.strides[-2], 0, out_.shape[-1]});
    add_axis(kernel.elements, out_.shape[-1], {0, b_.strides[-1], 1});
    add_axis(kernel.terms, a_.shape[-1], {a_.strides[-1], b_.strides[-2], 0});
    return kernel;
  }

  // One call takes the longest of the batch axes.
  void run() && {
    Index batch = 1;
    Space<3>::Offsets steps = {};
    if (results_.rank > 0) {
      const auto longest =
          std::max_element(results_.sizes.begin(), results_.sizes.begin() + results_.rank);
      batch = std::exchange(*longest, 1);
      steps = results_.strides[longest - results_.sizes.begin()];
    }
    const LibraryQueue queue("matmul", out_.device);
    for (Index result = 0; result < results_.count / batch; ++result) {
      for (Index term = 0; term < terms_.count; ++term)
        call(queue, terms_.locate(term, results_.locate(result)), steps, batch, term > 0);
    }
  }

 private:
  void call(const LibraryQueue& queue, const Space<3>::Offsets& at, const Space<3>::Offsets& steps,
            Index batch, bool adds) const {
    static constexpr std::array<float, 2> singles = {0, 1};
    static constexpr std::array<double, 2> reals = {0, 1};
    const bool is_single = out_.dtype == f32;
    const auto number = [&](bool is_one) -> const void* {
      if (is_single) return &singles[is_one ? 1 : 0];
      return &reals[is_one ? 1 : 0];
    };
    const auto operation = [](const Stored& x) {
      return x.is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    };
    const auto size = static_cast<Index>(element_size(out_.dtype));
    const Stored a = *storage_of(a_);
    const Stored b = *storage_of(b_);
    const cudaDataType type = data_type_of(out_.dtype);
    queue.check(cublas(queue.operation)
                    .cublasGemmStridedBatchedEx_64(
                        queue.blas(), operation(b), operation(a), out_.shape[-1], out_.shape[-2],
                        a_.shape[-1], number(true), b_.data + at[in_b] * size, type, b.leading,
                        steps[in_b], a_.data + at[in_a] * size, type, a.leading, steps[in_a],
                        number(adds), out_.data + at[in_out] * size, type, out_.shape[-1],
                        steps[in_out], batch, is_single ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F,
                        CUBLAS_GEMM_DEFAULT));
  }

  const View& a_;
  const View& b_;
  const View& out_;
  Space<3> results_ = one_point<3>;
  Space<3> terms_ = one_point<3>;
};

bool sums_alike(const View& a, const View& b, const View& out) {
  for (int axis = 0; axis < out.shape.rank() - 2; ++axis) {
    if (out.shape[axis] == 1 && a.shape[axis] != b.shape[axis]) return false;
  }
  return true;
}

}  // namespace

}  // namespace gpu

void primitive::Matmul::on_cuda(Views reads, Views writes) const {
  using namespace gpu;
  const View &a = *reads[0], &b = *reads[1], &out = *writes[0];
  const bool stacks = Products(a, b, out).terms() > most_summed_calls && sums_alike(a, b, out);
  const Tensor left = stacks ? stacked(a, out, -1) : readable_matrices(name, a);
  const Tensor right = stacks ? stacked(b, out, -2) : readable_matrices(name, b);
  Products(*Access::view(left), *Access::view(right), out).run();
  if (zeros == Zeros::absorbing)
    Queue(name, out.device).for_each(out.numel, Products(a, b, out).with_mul0());
}

}  // namespace leangrad::detail
