#include "linalg/rank_repair.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "leangrad/core/creation.hpp"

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

}  // namespace

RankRepair rank_repair(const Tensor& a, const Tensor& info) {
  const auto n = static_cast<std::size_t>(a.size(-1));
  const double epsilon = a.dtype() == f32 ? std::numeric_limits<float>::epsilon()
                                          : std::numeric_limits<double>::epsilon();
  std::vector<double> elements = untracked(a).to_vector();
  std::vector<double> updates(elements.size());
  std::vector<std::int64_t> ranks = info.to_vector<std::int64_t>();
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] == 0) continue;
    ranks[i] = repair(std::span(elements).subspan(i * n * n), std::span(updates).subspan(i * n * n),
                      n, epsilon);
  }
  return {tensor(updates, a.shape(), {.dtype = a.dtype()}), tensor(ranks, info.shape())};
}

}  // namespace leangrad::detail
