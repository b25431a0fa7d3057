#include "linalg/rank_repair.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "leangrad/core/creation.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"
#include "linalg/matrices.hpp"

namespace leangrad::detail {
namespace {

// Eliminates with complete pivoting until only rounding is left, but leaves at least one row.
// Each remaining row and column is then paired off in `update`. It returns their number.
std::int64_t repair(std::span<double> a, std::span<double> update, std::size_t n, double epsilon) {
  std::vector<std::size_t> rows(n);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<std::size_t> columns = rows;
  const auto at = [&](std::size_t i, std::size_t j) -> double& {
    return a[rows[i] * n + columns[j]];
  };

  double first_pivot = 0;
  double last_pivot = 1;
  std::size_t rank = 0;
  for (; rank + 1 < n; ++rank) {
    std::size_t row = rank;
    std::size_t column = rank;
    for (std::size_t i = rank; i < n; ++i) {
      for (std::size_t j = rank; j < n; ++j) {
        if (std::abs(at(i, j)) > std::abs(at(row, column))) row = i, column = j;
      }
    }
    first_pivot = std::max(first_pivot, std::abs(at(row, column)));
    if (std::abs(at(row, column)) <= static_cast<double>(n) * epsilon * first_pivot) break;
    std::swap(rows[rank], rows[row]);
    std::swap(columns[rank], columns[column]);
    last_pivot = at(rank, rank);
    for (std::size_t i = rank + 1; i < n; ++i) {
      const double factor = at(i, rank) / last_pivot;
      for (std::size_t j = rank; j < n; ++j) at(i, j) -= factor * at(rank, j);
    }
  }
  // One step of elimination at most doubles an entry, so this cannot cancel what is left.
  for (std::size_t k = rank; k < n; ++k) update[rows[k] * n + columns[k]] = 4 * last_pivot;
  return static_cast<std::int64_t>(n - rank);
}

// The largest magnitude in each row or column. One that is all zeros counts as the smallest other.
Tensor sizes_along(const Tensor& a, int axis) {
  const Tensor sizes = amax(abs(a), axis, {.keepdim = true});
  const Tensor smallest = amin(where(sizes > 0, sizes, std::numeric_limits<double>::infinity()),
                               {-2, -1}, {.keepdim = true});
  return where(sizes > 0, sizes, where(isfinite(smallest), smallest, 1));
}

}  // namespace

std::optional<RankRepair> rank_repair(const Tensor& a, const Tensor& inverse_transposed,
                                      const Tensor& info) {
  if (a.numel() == 0) return {};
  // Rank is judged with the rows and columns brought to size 1, so that their units do not matter.
  const Tensor rows = sizes_along(a, -1);
  const Tensor columns = sizes_along(a / rows, -2);
  const double epsilon = epsilon_of(a.dtype());
  const Tensor is_moderate = abs(inverse_transposed) * rows * columns < 1 / std::sqrt(epsilon);
  const Tensor is_suspect = !all(is_moderate, {-2, -1}) && all(isfinite(a), {-2, -1});
  if (!may_have_failed(is_suspect)) return {};

  const auto n = static_cast<std::size_t>(a.size(-1));
  const std::vector<std::int64_t> failures = info.to_vector<std::int64_t>();
  std::vector<double> elements = (a.to(f64) / rows / columns).to_vector();
  std::vector<double> updates(elements.size());
  std::vector<std::int64_t> ranks = is_suspect.to_vector<std::int64_t>();
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] == 0) continue;
    const std::span update = std::span(updates).subspan(i * n * n, n * n);
    ranks[i] = repair(std::span(elements).subspan(i * n * n, n * n), update, n, epsilon);
    // With so many pivots that are small but not zero, the plain formula loses less.
    if (ranks[i] > most_repaired_rank && failures[i] == 0) {
      std::ranges::fill(update, 0);
      ranks[i] = 0;
    }
  }
  return RankRepair{tensor(updates, a.shape(), {a.dtype(), a.device()}) * rows * columns,
                    tensor(ranks, info.shape(), {.device = a.device()})};
}

}  // namespace leangrad::detail
