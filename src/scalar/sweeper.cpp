#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "core/memory/storage.hpp"
#include "leangrad/scalar/stream.hpp"
#include "scalar/matrix_rule.hpp"

namespace leangrad::detail {
namespace {

// A temporary has no other user, and a branch that says so is quicker than adding its zero.
double plus_rare(double total, const double& term) {
  if (std::bit_cast<std::uint64_t>(term) != 0) [[unlikely]]
    total += term;
  return total;
}

// Most statements use the one just before them. Its adjoint then stays in a register, since the
// round trip through memory would take longer than all the rest.
template <class Multiply>
void pull_statements(std::span<const Statement> run, std::uint32_t first, double* adjoints,
                     Multiply multiply) {
  if (run.empty()) return;
  auto node = static_cast<std::uint32_t>(first + run.size() - 1);
  double adjoint = adjoints[node];
  for (const Statement* statement = &run.back();; --statement) {
    const double to_a = multiply(adjoint, statement->partial_a);
    const double to_b = multiply(adjoint, statement->partial_b);
    const std::uint32_t a = statement->a;
    const std::uint32_t b = statement->b;
    if (node == first) {
      adjoints[a] += to_a;
      adjoints[b] += to_b;
      return;
    }
    --node;
    if (a == node) {
      adjoints[b] += to_b;
      adjoint = plus_rare(to_a, adjoints[node]);
    } else if (b == node) {
      adjoints[a] += to_a;
      adjoint = plus_rare(to_b, adjoints[node]);
    } else {
      adjoints[a] += to_a;
      adjoints[b] += to_b;
      adjoint = adjoints[node];
    }
  }
}

bool is_nan(double x) { return std::isnan(x); }

}  // namespace

Sweeper::Sweeper(const Stream& stream, std::span<const Real> outputs)
    : stream_(stream), outputs_(outputs) {
  if (stream.nodes_ > few_.size()) many_ = allocate(stream.operation_, stream.nodes_, f64, cpu());
  nodes_ = {many_.defined() ? data_of<double>(many_) : few_.data(), stream.nodes_};
}

template <class Multiply>
void Sweeper::pull(std::size_t first_output, std::span<const double> weights, Multiply multiply) {
  std::ranges::fill(nodes_, 0.0);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const Real& y = outputs_[first_output + i];
    if (!y.is_constant())
      nodes_[ChainRule::node(y) - stream_.base_] += weights[i] * ChainRule::slope(y);
  }
  pull_statements(stream_.last_.statements, stream_.last_.first, nodes_.data(), multiply);
  for (auto run = stream_.runs_.end(); run != stream_.runs_.begin();) {
    --run;
    if (run->rule != nullptr) {
      const auto outputs = nodes_.subspan(run->first + run->statements.size(), run->rule->outputs);
      const bool is_used = std::ranges::any_of(outputs, [](double x) { return x != 0; });
      if (is_used) run->rule->backward(outputs, nodes_.data());
    }
    pull_statements(run->statements, run->first, nodes_.data(), multiply);
  }
}

// Where zero meets infinity, plain products leave a NaN in the result. Only then is mul0 needed.
std::span<const double> Sweeper::pull(std::size_t first_output, std::span<const double> weights) {
  const std::span<const double> gradient = nodes_.first(stream_.inputs_);
  pull(first_output, weights, std::multiplies());
  if (std::ranges::any_of(gradient, is_nan)) pull(first_output, weights, product0);
  return gradient;
}

std::span<const double> Sweeper::backward(std::span<const double> weights) {
  return pull(0, weights);
}

template <class Multiply>
void Sweeper::push(std::span<const double> direction, std::span<double> tangents,
                   Multiply multiply) {
  std::ranges::copy(direction, nodes_.begin());
  const auto push_run = [&](const Stream::Run& run) {
    double* next = nodes_.data() + run.first;
    for (const auto& [partial_a, partial_b, a, b] : run.statements) {
      *next++ = multiply(partial_a, nodes_[a]) + multiply(partial_b, nodes_[b]);
    }
    if (run.rule == nullptr) return;
    read_elements(stream_.operation_, run.rule->forward(nodes_.data()), f64, next);
  };
  std::ranges::for_each(stream_.runs_, push_run);
  push_run(stream_.last_);
  std::ranges::transform(outputs_, tangents.begin(), [&](const Real& y) {
    return y.is_constant() ? 0 : ChainRule::slope(y) * nodes_[ChainRule::node(y) - stream_.base_];
  });
}

void Sweeper::forward(std::span<const double> direction, std::span<double> tangents) {
  push(direction, tangents, std::multiplies());
  if (std::ranges::any_of(tangents, is_nan)) push(direction, tangents, product0);
}

void Sweeper::jacobian(std::span<double> matrix) {
  const std::size_t m = outputs_.size();
  const std::size_t n = stream_.inputs_;
  if (m <= n) {
    for (std::size_t i = 0; i < m; ++i) std::ranges::copy(backward(i), matrix.data() + i * n);
    return;
  }
  std::vector<double> direction(n);
  std::vector<double> column(m);
  for (std::size_t j = 0; j < n; ++j) {
    direction[j] = 1;
    forward(direction, column);
    direction[j] = 0;
    for (std::size_t i = 0; i < m; ++i) matrix[i * n + j] = column[i];
  }
}

}  // namespace leangrad::detail
