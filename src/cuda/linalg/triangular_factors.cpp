// Cholesky and LU factors, in place.
#include <algorithm>

#include "cuda/linalg/orthogonal_factors.hpp"
#include "cuda/runtime/libraries.hpp"
#include "cuda/spaces.hpp"
#include "kernel/primitive.hpp"

namespace leangrad::detail {
namespace gpu {
namespace {

// A larger matrix fills the GPU by itself.
constexpr Index largest_batched = 512;

struct Factoring {
  Factoring(const char* name, const View& given)
      : queue(name, given.device),
        matrices(given),
        n(given.shape[-1]),
        count(given.numel / (n * n)),
        type(data_type_of(given.dtype)),
        flags(queue, count * (n + 1)),
        statuses(queue, count),
        squares{array_of(given), n, flags.data(), flags.data() + count * n} {
    queue.clear(flags.view());
  }

  bool is_batched() const { return count > 1 && n <= largest_batched; }
  void* matrix(Index i) const { return matrices.data + bytes_for(i * n * n, matrices.dtype); }

  // Calls `call(routine, addresses, first, size)` for each part of the batch.
  template <class Single, class Double, class Call>
  void in_batches(Single single, Double real, Call call) const {
    Space<1> members = one_point<1>;
    add_axis(members, count, {n * n});
    const Index most = std::min(most_in_batch, INT32_MAX / (n * n));
    for (Index first = 0; first < count; first += most) {
      const int size = static_cast<int>(std::min(most, count - first));
      const auto list = queue.addresses(matrices, members, first, size);
      queue.check(matrices.dtype == f32
                      ? call(single, reinterpret_cast<float**>(list.data()), first, size)
                      : call(real, reinterpret_cast<double**>(list.data()), first, size));
    }
  }

  LibraryQueue queue;
  const View& matrices;
  Index n, count;
  cudaDataType type;
  Queue::Scratch<std::uint8_t> flags;
  Queue::Scratch<int> statuses;
  Squares squares;
};

// A row-major lower triangle is a column-major upper one.
void run_potrf(const Factoring& job) {
  constexpr cublasFillMode_t upper = CUBLAS_FILL_MODE_UPPER;
  const auto& [queue, matrices, n, count, type, flags, statuses, squares] = job;
  const Cusolver& api = cusolver(queue.operation);
  if (job.is_batched()) {
    return job.in_batches(api.cusolverDnSpotrfBatched, api.cusolverDnDpotrfBatched,
                          [&job](auto potrf, auto list, Index first, int size) {
                            const auto order = static_cast<int>(job.n);
                            return potrf(job.queue.solver(), upper, order, list, order,
                                         job.statuses.data() + first, size);
                          });
  }
  Workspace room(queue, [&job, &api](std::size_t* on_device, std::size_t* on_host) {
    return api.cusolverDnXpotrf_bufferSize(job.queue.solver(), job.queue.solver_params(), upper,
                                           job.n, job.type, job.matrix(0), job.n, job.type,
                                           on_device, on_host);
  });
  for (Index i = 0; i < count; ++i) {
    queue.check(api.cusolverDnXpotrf(queue.solver(), queue.solver_params(), upper, n, type,
                                     job.matrix(i), n, type, room.device->data(), room.device_bytes,
                                     room.host.data(), room.host_bytes, statuses.data() + i));
  }
}

void run_getrf(const Factoring& job, Index* swaps) {
  const auto& [queue, matrices, n, count, type, flags, statuses, squares] = job;
  if (job.is_batched()) {
    const Cublas& api = cublas(queue.operation);
    job.in_batches(api.cublasSgetrfBatched, api.cublasDgetrfBatched,
                   [&job, swaps](auto getrf, auto list, Index first, int size) {
                     const auto order = static_cast<int>(job.n);
                     return getrf(job.queue.blas(), order, list, order,
                                  reinterpret_cast<int*>(swaps) + first * order,
                                  job.statuses.data() + first, size);
                   });
    return;
  }
  const Cusolver& api = cusolver(queue.operation);
  Workspace room(queue, [&job, &api](std::size_t* on_device, std::size_t* on_host) {
    return api.cusolverDnXgetrf_bufferSize(job.queue.solver(), job.queue.solver_params(), job.n,
                                           job.n, job.type, job.matrix(0), job.n, job.type,
                                           on_device, on_host);
  });
  for (Index i = 0; i < count; ++i) {
    queue.check(api.cusolverDnXgetrf(queue.solver(), queue.solver_params(), n, n, type,
                                     job.matrix(i), n, swaps + i * n, type, room.device->data(),
                                     room.device_bytes, room.host.data(), room.host_bytes,
                                     statuses.data() + i));
  }
}

void find_bad_pivots(const Factoring& job, const View& info, bool is_cholesky) {
  const auto room = job.queue.scratch<double>(2 * job.count * job.n);
  job.queue.for_each(
      job.count, FindBadPivots{job.squares, elements_of<Index>(info), is_cholesky, room.data()});
}

void factor_cholesky(const View& matrices, const View& info) {
  const Factoring job("cholesky", matrices);
  run_potrf(job);
  job.queue.for_each(job.count * job.n, JudgeCholesky{job.squares, job.statuses.data()});
  find_bad_pivots(job, info, true);
}

// The libraries swap the rows of a column-major matrix, so it is transposed for them.
void factor_lu(const View& matrices, const View& permutations, const View& info) {
  const Factoring job("lu", matrices);
  const Queue& queue = job.queue;
  const auto room = queue.scratch<Index>(job.count * job.n);
  queue.for_each(matrices.numel, TransposeSquares{job.squares, true});
  run_getrf(job, room.data());
  queue.for_each(matrices.numel, TransposeSquares{job.squares, false});
  queue.for_each(job.count, ApplySwaps{room.data(), job.is_batched(), job.n,
                                       elements_of<Index>(permutations)});
  queue.for_each(job.count * job.n, JudgeLu{job.squares});
  find_bad_pivots(job, info, false);
}

}  // namespace
}  // namespace gpu

void primitive::Factor::on_cuda(Views /*reads*/, Views writes) const {
  const View &matrices = *writes[0], &extra = *writes[1], &info = *writes[2];
  if (kind == Factorisation::cholesky) return gpu::factor_cholesky(matrices, info);
  if (kind == Factorisation::lu) return gpu::factor_lu(matrices, extra, info);
  gpu::Queue(name, info.device).clear(info);
  if (kind == Factorisation::svd) return gpu::factor_svd(matrices, extra, *writes[3]);
  kind == Factorisation::qr ? gpu::factor_qr(matrices, extra) : gpu::factor_eigh(matrices, extra);
}

}  // namespace leangrad::detail
