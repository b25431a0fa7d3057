#include "linalg/degeneracy.hpp"

#include <algorithm>
#include <cmath>

#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/moments.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/factored_matrix.hpp"
#include "linalg/matrices.hpp"

namespace leangrad::detail {
namespace {

// A difference that is this share of its terms keeps about seven digits in f64, and two in f32.
double close_share(DType dtype) { return dtype == f32 ? 1e-5 : 1e-9; }

}  // namespace

// For columns of unit length, the size of that change is one over the length of a column of R^-1.
Tensor dependent_columns(const char* name, const Tensor& r, std::int64_t column_length) {
  const Tensor unit = r / norm(r, -2, {.keepdim = true});
  const Tensor inverse_transposed = triangle(unit, true).solve(name, identity_like(r), true);
  // The first term is the rounding of the data, and the second that of qr(), which runs in f64.
  const double rounding = 4 * std::max(epsilon_of(r.dtype()) * std::sqrt(r.size(-1)),
                                       epsilon_of(f64) * static_cast<double>(column_length));
  return diagonal(r, 0, -2, -1) == 0 || rounding * norm(inverse_transposed, -1) >= 1;
}

bool may_have_dependent_columns(const Tensor& r) {
  if (r.numel() == 0) return false;
  if (!is_at_hand(r)) return true;
  const double share = 4 * std::cbrt(epsilon_of(r.dtype()));
  return any(diagonal(r, 0, -2, -1) <= share * amax(abs(r), -2)).item<bool>();
}

bool may_have_close_eigenvalues(const Tensor& w) {
  if (w.numel() == 0) return false;
  if (!is_at_hand(w)) return true;
  const std::int64_t n = w.size(-1);
  const Tensor gaps = slice(w, -1, 1, n) - slice(w, -1, 0, n - 1);
  return any(gaps <= close_share(w.dtype()) * amax(abs(w), -1, {.keepdim = true})).item<bool>();
}

Tensor unresolved_eigenvectors(const Tensor& w, const Tensor& v, const Tensor& dv) {
  // An eigenvalue has the rounding of the largest whose vector overlaps its own. So the small ones
  // of a diagonal matrix stay apart.
  const Tensor in_row = amax(where(v != 0, abs(unsqueeze(w, -2)), 0), -1, {.keepdim = true});
  const Tensor sizes = amax(where(v != 0, in_row, 0), -2, {.keepdim = true});
  const Tensor size = minimum(sizes, transpose(sizes));
  const Tensor gaps = abs(unsqueeze(w, -2) - unsqueeze(w, -1));
  // Both dtypes are computed in f64, but the data of f32 have rounded before that.
  const Tensor is_tied =
      gaps <= std::max(16 * epsilon_of(w.dtype()), 1024 * epsilon_of(f64)) * size;

  // For a function of the matrix, what a gap divides shrinks with it, but its rounding does not.
  const double share = close_share(w.dtype());
  const Tensor turn = matmul(transpose(v), dv);
  const Tensor lengths = norm(dv, -2, {.keepdim = true});
  const Tensor cancels = abs(turn - transpose(turn)) < share * maximum(lengths, transpose(lengths));
  return any((is_tied || (gaps <= share * size && cancels)) && identity_like(v) == 0, -1);
}

}  // namespace leangrad::detail
