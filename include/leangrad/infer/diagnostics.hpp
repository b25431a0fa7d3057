/// @file
/// How well some chains have mixed, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "leangrad/infer/trace.hpp"

namespace leangrad::infer {

/// A table with one row for each number in each site.
struct Summary {
  /// The last four figures are NaN if a chain has under four draws, or all are equal. All are if a
  /// draw is not finite.
  struct Row {
    std::string name;  ///< That of the site, with an index from 0: `theta[2]`.
    double mean;       ///< Over all chains.
    double sd;         ///< The standard deviation.
    double q5;         ///< The 5% quantile.
    double median;     ///< The 50% quantile.
    double q95;        ///< The 95% quantile.
    double mcse_mean;  ///< The Monte Carlo error of the mean.
    double ess_bulk;   ///< The effective sample size of the ranks.
    double ess_tail;   ///< The smaller of those of the outer quantiles.
    double r_hat;      ///< Split R-hat of the ranks, folded or not. Trust it below 1.01.
  };

  std::vector<Row> rows;                                ///< In the order of the sites' names.
  std::int64_t divergences = 0;                         ///< Since the warm-up.
  std::map<std::string, std::int64_t> rejections = {};  ///< See Draws::rejections.

  /// The row with this name. If there is none, it throws ModelError.
  Row operator[](std::string_view name) const;
};

/// Prints the table, the divergences and the rejections.
std::ostream& operator<<(std::ostream& out, const Summary& summary);

/// The rows for draws whose first two axes are the chain and the draw.
Summary summary(const Samples& samples);

}  // namespace leangrad::infer
