// Batches of factorisations and solves. Backend gives their meaning.
#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail {

void factor_batch(Factorisation kind, const View& matrices, const View& extra, const View& info);
void solve_batch(const Solve& solve, const View& b, const View& x);

}  // namespace leangrad::detail
