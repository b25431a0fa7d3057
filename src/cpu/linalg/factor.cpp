#include "core/memory/storage.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/threads.hpp"
#include "kernel/primitive.hpp"

namespace leangrad::detail {

void primitive::Factor::on_cpu(Views /*reads*/, Views writes) const {
  const View &matrices = *writes[0], &extra = *writes[1], &info = *writes[2];
  const TypedKernels& kernels = kernels_for(matrices.dtype);
  const std::int64_t m = matrices.shape[-2];
  const std::int64_t n = matrices.shape[-1];
  const std::size_t matrix_bytes = bytes_for(m * n, matrices.dtype);
  const std::size_t extra_bytes = bytes_for(extra.numel / info.numel, extra.dtype);

  const double work = static_cast<double>(matrices.numel) * static_cast<double>(n + 16);
  share_out("factor", info.numel, work, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      void* a = matrices.data + i * matrix_bytes;
      void* more = extra.data + i * extra_bytes;
      std::int64_t& status = reinterpret_cast<std::int64_t*>(info.data)[i] = 0;
      if (kind == Factorisation::cholesky) status = kernels.cholesky(a, n);
      if (kind == Factorisation::lu) status = kernels.lu(a, n, static_cast<std::int64_t*>(more));
      if (kind == Factorisation::qr) kernels.qr(a, m, n, more);
      if (kind == Factorisation::eigh) kernels.eigh(a, n, more);
      if (kind == Factorisation::svd) {
        const std::int64_t k = extra.shape[-1];
        kernels.svd(a, m, n, k, more, writes[3]->data + i * k * extra_bytes);
      }
    }
  });
}

}  // namespace leangrad::detail
