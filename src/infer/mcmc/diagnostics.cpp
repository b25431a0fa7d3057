#include "leangrad/infer/diagnostics.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <ostream>

#include "core/layout.hpp"
#include "core/non_finite.hpp"
#include "infer/io/text_table.hpp"
#include "infer/mcmc/autocovariance.hpp"
#include "infer/mcmc/mass_matrix.hpp"
#include "infer/model/run.hpp"
#include "leangrad/ops/gaussian.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::infer {

using namespace detail;

namespace {

double mean_of(std::span<const double> x) {
  return std::accumulate(x.begin(), x.end(), 0.0) / static_cast<double>(x.size());
}

double variance_of(std::span<const double> x) {
  const double mean = mean_of(x);
  double total = 0;
  for (const double each : x) total += (each - mean) * (each - mean);
  return total / (static_cast<double>(x.size()) - 1);
}

double quantile_of(const Reals& sorted, double probability) {
  const double place = probability * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

template <class F>
Reals mapped(Reals x, const F& f) {
  for (double& each : x) each = f(each);
  return x;
}

// The normal quantile of each rank. Ties share their mean rank.
Reals normal_scores(const Reals& x) {
  std::vector<std::size_t> order(x.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return x[i]; });
  Reals shares(x.size());
  for (std::size_t begin = 0, end = 0; begin < x.size(); begin = end) {
    while (end < x.size() && x[order[end]] == x[order[begin]]) ++end;
    const double rank = static_cast<double>(begin + end + 1) / 2;
    for (std::size_t i = begin; i < end; ++i)
      shares[order[i]] = (rank - 0.375) / (static_cast<double>(x.size()) + 0.25);
  }
  return ndtri(tensor(shares, {.device = cpu()})).to_vector();
}

// Chains of one length, each about its own mean.
class Mixing {
 public:
  Mixing(Reals draws, std::size_t length) : centred_(std::move(draws)), length_(length) {
    Reals means;
    for (std::size_t first = 0; first < centred_.size(); first += length) {
      const std::span chain(&centred_[first], length);
      means.push_back(mean_of(chain));
      for (double& each : chain) each -= means.back();
    }
    const auto n = static_cast<double>(length);
    within_ = autocovariance(0) * n / (n - 1);
    pooled_ = autocovariance(0) + variance_of(means);
  }

  double r_hat() const { return std::sqrt(pooled_ / within_); }

  // Geyer's initial monotone sequence: correlations are summed in pairs while those are positive.
  double effective_size() const {
    const auto count = static_cast<double>(centred_.size());
    if (pooled_ == 0) return count;
    // Chains that mix need few lags, which cost less one at a time than a transform for all.
    constexpr std::size_t most_direct_lags = 128;
    Reals products;
    const auto correlation = [&](std::size_t lag) {
      if (lag == most_direct_lags) products = lagged_products(centred_, length_);
      return 1 -
             (within_ - (products.empty() ? autocovariance(lag) : products[lag] / count)) / pooled_;
    };
    double time = -1;
    double even = 1;
    double pair = even + correlation(1);
    double least = pair;
    for (std::size_t lag = 2; lag + 2 < length_ && pair > 0; lag += 2) {
      least = std::min(least, pair);
      time += 2 * least;
      even = correlation(lag);
      pair = even + correlation(lag + 1);
    }
    if (even > 0 || pair >= 0) time += even;
    return count / std::max(time, 1 / std::log10(count));
  }

 private:
  double autocovariance(std::size_t lag) const {
    double total = 0;
    for (std::size_t first = 0; first < centred_.size(); first += length_)
      total += dot_of(&centred_[first], &centred_[first + lag], length_ - lag);
    return total / static_cast<double>(centred_.size());
  }

  Reals centred_;
  std::size_t length_;
  double within_, pooled_;
};

Summary::Row row_for(std::string name, const Reals& draws, std::size_t length) {
  constexpr double none = not_a_number;
  Summary::Row row{std::move(name), none, none, none, none, none, none, none, none, none};
  if (draws.empty() || !std::ranges::all_of(draws, [](double x) { return std::isfinite(x); }))
    return row;
  Reals sorted = draws;
  std::ranges::sort(sorted);
  row.mean = mean_of(draws);
  row.sd = std::sqrt(variance_of(draws));
  row.q5 = quantile_of(sorted, 0.05);
  row.median = quantile_of(sorted, 0.5);
  row.q95 = quantile_of(sorted, 0.95);
  if (length < 4 || sorted.front() == sorted.back()) return row;

  // Each chain counts as two, so that a drift shows. The middle of an odd number is left out.
  const std::size_t half = length / 2;
  Reals split;
  for (const double* chain = draws.data(); chain < draws.data() + draws.size(); chain += length) {
    split.insert(split.end(), chain, chain + half);
    split.insert(split.end(), chain + length - half, chain + length);
  }
  const auto size_below = [&](double bound) {
    return Mixing(mapped(split, [&](double x) { return x <= bound; }), half).effective_size();
  };
  std::ranges::sort(sorted = split);
  const double middle = quantile_of(sorted, 0.5);
  const Mixing ranks(normal_scores(split), half);
  const Mixing folded(normal_scores(mapped(split, [&](double x) { return std::abs(x - middle); })),
                      half);
  row.mcse_mean = row.sd / std::sqrt(Mixing(split, half).effective_size());
  row.ess_bulk = ranks.effective_size();
  row.ess_tail = std::min(size_below(row.q5), size_below(row.q95));
  row.r_hat = std::fmax(ranks.r_hat(), folded.r_hat());
  return row;
}

}  // namespace

Summary::Row Summary::operator[](std::string_view name) const {
  const auto found = std::ranges::find(rows, name, &Row::name);
  if (found == rows.end()) fail<ModelError>("summary", "it has no row named '", name, "'");
  return *found;
}

Summary summary(const Samples& samples) try {
  Summary table;
  for (const auto& [name, draws] : samples) {
    if (view_of("summary", draws).shape.rank() < 2) {
      fail<ShapeError>(site_label(name), "its draws need an axis of chains and one of draws, got ",
                       draws.shape());
    }
    const Shape each = axes_between(draws.shape(), 2, draws.dim());
    const Tensor columns = reshape(draws, {draws.size(0) * draws.size(1), numel_of(each)});
    for (std::int64_t i = 0; i < numel_of(each); ++i) {
      table.rows.push_back(row_for(each.empty() ? name : text_of(name, index_of(i, each)),
                                   select(columns, 1, i).to_vector(), draws.size(1)));
    }
  }
  return table;
} catch (const std::bad_alloc&) {
  throw_out_of_memory("summary");
}

std::ostream& operator<<(std::ostream& out, const Summary& summary) {
  const auto digits = [](double x) { return text_of(std::setprecision(4), x); };
  const auto places = [](double x, int count) {
    return text_of(std::fixed, std::setprecision(count), x);
  };
  Table table(1, "", "mean", "sd", "5%", "50%", "95%", "mcse_mean", "ess_bulk", "ess_tail",
              "r_hat");
  for (const Summary::Row& row : summary.rows) {
    table.add(row.name, digits(row.mean), digits(row.sd), digits(row.q5), digits(row.median),
              digits(row.q95), digits(row.mcse_mean), places(row.ess_bulk, 0),
              places(row.ess_tail, 0), places(row.r_hat, 3));
  }
  out << table.text() << text_of("divergences: ", summary.divergences, '\n');
  for (const auto& [reason, times] : summary.rejections)
    out << text_of("rejected ", times, " times: ", reason, '\n');
  if (!summary.why_not_compiled.empty())
    out << "not compiled, and so slower: " << summary.why_not_compiled << '\n';
  return out;
}

}  // namespace leangrad::infer
