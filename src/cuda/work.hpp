// The backend's methods. Backend says what each does.
#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail::gpu {

bool run_pointwise(const Launch& launch);
void multiply(const View& a, const View& b, const View& out, Zeros zeros);
void solve_in_panels(const Solve& solve, const View& b, const View& x);

void factor_cholesky(const View& matrices, const View& info);
void factor_lu(const View& matrices, const View& permutations, const View& info);
void factor_qr(const View& matrices, const View& r);
void factor_eigh(const View& matrices, const View& values);

void scan_along(const Scan& scan, const View& x, const View& links, const View& out);
void order_along(const Ordering& ordering, const View& x, const View& out);
void scatter_add_along(int axis, const View& x, const View& index, const View& out);

}  // namespace leangrad::detail::gpu
