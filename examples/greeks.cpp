// Monte Carlo Greeks from classes that know nothing of derivatives, checked against bumping.
// Usage: greeks [PATHS]
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

namespace {

// The one line that differs from a pricer in plain numbers.
using Number = lg::Real;
using Path = std::vector<Number>;

constexpr int steps = 48;
constexpr double step_years = 1.0 / steps;

struct Market {
  Number spot = 100;
  Number rate = 0.03;
  std::vector<Number> vols = {0.25, 0.22, 0.2, 0.19};  // One for each quarter.
};

class BlackScholes {
 public:
  // All paths share this work.
  explicit BlackScholes(const Market& market) : spot_(market.spot), discount_(exp(-market.rate)) {
    for (int step = 0; step < steps; ++step) {
      const Number& vol = market.vols[step * market.vols.size() / steps];
      drifts_.push_back((market.rate - vol * vol / 2) * step_years);
      spreads_.push_back(vol * std::sqrt(step_years));
    }
  }

  Path path(std::mt19937_64& random) const {
    std::normal_distribution<double> normal;
    Path prices = {spot_};
    for (int step = 0; step < steps; ++step) {
      prices.push_back(prices.back() * exp(drifts_[step] + spreads_[step] * normal(random)));
    }
    return prices;
  }

  const Number& discount() const { return discount_; }

 private:
  Number spot_, discount_;
  std::vector<Number> drifts_, spreads_;
};

class Option {
 public:
  virtual ~Option() = default;
  virtual Number payoff(const Path& prices) const = 0;
};

class EuropeanPut final : public Option {
 public:
  explicit EuropeanPut(double strike) : strike_(strike) {}
  Number payoff(const Path& prices) const override { return max(strike_ - prices.back(), 0); }

 private:
  double strike_;
};

class AsianCall final : public Option {
 public:
  explicit AsianCall(double strike) : strike_(strike) {}
  Number payoff(const Path& prices) const override {
    Number total = 0;
    for (const Number& price : prices) total += price;
    return max(total / prices.size() - strike_, 0);
  }

 private:
  double strike_;
};

using Book = std::vector<std::unique_ptr<Option>>;

// Gives `use` each path's share of the book's price. Every run draws the same paths.
template <class Use>
void simulate(const BlackScholes& model, const Book& book, int paths, Use use) {
  std::mt19937_64 random(1);
  for (int i = 0; i < paths; ++i) {
    const Path prices = model.path(random);
    Number total = 0;
    for (const auto& option : book) total += option->payoff(prices);
    use(total * model.discount() / paths);
  }
}

double price(const Market& market, const Book& book, int paths) {
  double total = 0;
  simulate(BlackScholes(market), book, paths, [&](const Number& share) { total += share.value(); });
  return total;
}

std::vector<std::pair<std::string, Number*>> inputs_of(Market& market) {
  std::vector<std::pair<std::string, Number*>> inputs = {{"delta", &market.spot},
                                                         {"rho", &market.rate}};
  for (std::size_t i = 0; i < market.vols.size(); ++i) {
    inputs.emplace_back("vega " + std::to_string(i + 1), &market.vols[i]);
  }
  return inputs;
}

// One run gives them all, and holds the records of one path.
std::vector<double> greeks(Market market, const Book& book, int paths) {
  lg::RealTape tape;
  tape.watch(market.spot);
  tape.watch(market.rate);
  tape.watch(market.vols);
  const BlackScholes model(market);
  const auto mark = tape.mark();
  simulate(model, book, paths, [&](const Number& share) { tape.accumulate(share, mark); });

  std::vector<double> slopes;
  for (const auto& [name, input] : inputs_of(market)) slopes.push_back(tape.adjoint(*input));
  return slopes;
}

// The bump is small, since a path that it moves across a strike would bias the difference.
double bumped(const Market& market, Number& input, const Book& book, int paths) {
  const double middle = input.value();
  const double bump = 1e-7 * middle;
  input = middle + bump;
  const double above = price(market, book, paths);
  input = middle - bump;
  const double below = price(market, book, paths);
  input = middle;
  return (above - below) / (2 * bump);
}

}  // namespace

int main(int argc, char** argv) {
  const int paths = argc > 1 ? std::atoi(argv[1]) : 100'000;
  if (paths <= 0) {
    std::fprintf(stderr, "usage: greeks [PATHS], where PATHS is a positive whole number\n");
    return 2;
  }
  Market market;
  Book book;
  book.push_back(std::make_unique<EuropeanPut>(95));
  book.push_back(std::make_unique<AsianCall>(100));

  const std::vector<double> slopes = greeks(market, book, paths);
  std::printf("The price is %.4f, from %d paths.\n\n", price(market, book, paths), paths);
  std::printf("%-8s %12s %12s\n", "", "adjoint", "bumped");
  bool agree = true;
  auto slope = slopes.begin();
  for (const auto& [name, input] : inputs_of(market)) {
    const double difference = bumped(market, *input, book, paths);
    std::printf("%-8s %12.6f %12.6f\n", name.c_str(), *slope, difference);
    agree &= std::abs(*slope++ - difference) <= 1e-4 * std::max(std::abs(difference), 1.0);
  }
  std::puts(agree ? "\nThey agree." : "\nThey differ.");
  return agree ? 0 : 1;
}
