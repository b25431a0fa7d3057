#pragma once

#include "leangrad/core/handle.hpp"

namespace leangrad::detail::gpu {

void factor_qr(const View& matrices, const View& r);
void factor_eigh(const View& matrices, const View& values);
void factor_svd(const View& matrices, const View& values, const View& vh);

}  // namespace leangrad::detail::gpu
