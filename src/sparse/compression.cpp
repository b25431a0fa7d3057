// A forward sweep with the columns colored gives a row's entries apart if they differ in color, so
// it needs as many colors as the longest row has entries. A sweep backwards does the same for
// columns. Where both have long lines, the longest of one kind get a sweep of their own.
#include "leangrad/sparse/compression.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "leangrad/scalar/sweeps/linear_map.hpp"
#include "sparse/coloring.hpp"
#include "sparse/sparsity.hpp"

namespace leangrad::detail {

/// The entries that the sweeps in one direction give. These are seeded across the lines, and read
/// at each line.
struct ColoredSweeps {
  std::size_t colors = 0;
  std::vector<int> seed_colors;
  Sparsity entries;
  std::vector<int> positions;  // Of each of those among the matrix's values.
};

struct Compression {
  Sparsity columns;
  ColoredSweeps forward, backward;
  std::vector<int> mirrors;      // The position of each entry's transpose, if it is symmetric.
  bool is_all_backward = false;  // As a rule that asks for uses needs.
};

namespace {

/// A set of lines to be seeded, so that the others need fewer colors.
struct LongLines {
  std::vector<bool> has;
  std::size_t cost = SIZE_MAX;
};

/// A sweep costs about as much as a block of colors adds to it.
std::size_t sweep_cost(std::size_t colors) {
  return colors == 0 ? 0 : colors + Pages<Block>::block_lanes;
}

/// Tries each number of the longest lines. The colors are estimated by their lower bounds.
LongLines choose_long_lines(const Sparsity& lines) {
  std::vector<int> order(lines.lines());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int line) { return lines[line].size(); });
  std::vector<std::size_t> crossings(lines.width);
  std::size_t most_crossings = 0;
  std::size_t best = 0;
  LongLines chosen{std::vector<bool>(order.size())};
  for (std::size_t k = 0; k <= order.size(); ++k) {
    const std::span<const int> next = k < order.size() ? lines[order[k]] : std::span<const int>();
    if (const std::size_t cost = sweep_cost(most_crossings) + sweep_cost(next.size());
        cost < chosen.cost) {
      chosen.cost = cost;
      best = k;
    }
    for (const int index : next) most_crossings = std::max(most_crossings, ++crossings[index]);
  }
  for (std::size_t k = 0; k < best; ++k) chosen.has[order[k]] = true;
  return chosen;
}

/// Colors the entries of the lines that `takes(line, index)`. `position(line, index)` is where one
/// belongs.
template <class Takes, class Position>
ColoredSweeps color_entries(const Sparsity& lines, Takes takes, Position position) {
  ColoredSweeps sweeps;
  sweeps.entries.width = lines.width;
  std::vector<bool> is_seeded(lines.width);
  for (int line = 0; line < lines.lines(); ++line) {
    for (const int index : lines[line]) {
      if (!takes(line, index)) continue;
      sweeps.entries.indices.push_back(index);
      sweeps.positions.push_back(position(line, index));
      is_seeded[index] = true;
    }
    sweeps.entries.end_line();
  }
  if (sweeps.positions.empty()) return {};

  // A seed without entries here may have some in the other sweeps, which would be added to these.
  sweeps.seed_colors = color_across(sweeps.entries);
  for (int index = 0; index < lines.width; ++index) {
    if (!is_seeded[index]) sweeps.seed_colors[index] = -1;
  }
  sweeps.colors = std::ranges::max(sweeps.seed_colors) + 1;
  return sweeps;
}

Compression compress(Sparsity columns, bool is_symmetric, bool is_all_backward) {
  const Sparsity rows = transposed(columns);
  const auto position = [&](int row, int column) {
    return static_cast<int>(&*std::ranges::lower_bound(columns[column], row) -
                            columns.indices.data());
  };
  const LongLines long_rows = choose_long_lines(rows);
  const LongLines long_columns = is_symmetric ? LongLines() : choose_long_lines(columns);
  const auto goes_forward = [&](int row, int column) {
    if (is_all_backward) return false;
    return long_rows.cost <= long_columns.cost ? !long_rows.has[row] : long_columns.has[column];
  };

  Compression result;
  result.forward = color_entries(rows, goes_forward, position);
  result.backward = color_entries(
      columns, [&](int column, int row) { return !goes_forward(row, column); },
      [&](int column, int row) { return position(row, column); });
  for (int j = 0; is_symmetric && j < columns.lines(); ++j) {
    for (const int i : columns[j]) result.mirrors.push_back(position(j, i));
  }
  result.columns = std::move(columns);
  result.is_all_backward = is_all_backward;
  return result;
}

auto color_in(const ColoredSweeps& sweeps) {
  return [&](std::size_t index) { return static_cast<std::size_t>(sweeps.seed_colors[index]); };
}

auto writer_of(const ColoredSweeps& sweeps, std::vector<double>& values) {
  return [&](std::size_t line, std::size_t first, std::size_t end, const auto& slope) {
    for (int k = sweeps.entries.starts[line]; k < sweeps.entries.starts[line + 1]; ++k) {
      const std::size_t color = color_in(sweeps)(sweeps.entries.indices[k]);
      if (first <= color && color < end) values[sweeps.positions[k]] = slope(color);
    }
  };
}

}  // namespace

const Sparsity& columns_of(const Compression& compression) { return compression.columns; }

std::size_t colors_of(const Compression& compression) {
  return compression.forward.colors + compression.backward.colors;
}

Compressor::Compressor(const Compressor& other)
    : operation_(other.operation_), is_symmetric_(other.is_symmetric_), known_(other.known()) {}

Compressor& Compressor::operator=(const Compressor& other) {
  if (this == &other) return *this;
  Known copy = other.known();
  const std::lock_guard lock(mutex_);
  known_ = std::move(copy);
  return *this;
}

Compressor::Known Compressor::known() const {
  const std::lock_guard lock(mutex_);
  return known_;
}

void Compressor::require_inputs(std::size_t inputs) const {
  const auto compression = current();
  if (compression != nullptr && std::cmp_not_equal(inputs, compression->columns.lines())) {
    fail<ShapeError>(operation_, "the point must have ", compression->columns.lines(),
                     " elements, as it had at first, got ", inputs);
  }
}

std::shared_ptr<const Compression> Compressor::cover(const Stream& stream, std::size_t inputs,
                                                     std::span<const Real> outputs) const {
  const std::size_t structure = hash_structure(stream, outputs);
  const std::lock_guard lock(mutex_);
  auto& [compression, covered] = known_;
  if (compression != nullptr && std::cmp_not_equal(outputs.size(), compression->columns.width)) {
    fail<ShapeError>(operation_, "the function must give ", compression->columns.width,
                     " values, as it did at first, got ", outputs.size());
  }
  const bool can_sweep =
      compression != nullptr && (compression->is_all_backward || !stream.asks_for_uses());
  if (can_sweep && structure == covered) return compression;

  const Sparsity rows = find_sparsity(stream, inputs, outputs);
  Sparsity columns = is_symmetric_ ? united(operation_, rows, transposed(rows)) : transposed(rows);
  if (compression != nullptr) columns = united(operation_, columns, compression->columns);
  if (!can_sweep || columns.indices.size() > compression->columns.indices.size()) {
    compression = std::make_shared<Compression>(
        compress(std::move(columns), is_symmetric_, stream.asks_for_uses()));
  }
  covered = structure;
  return compression;
}

SparseEntries Compressor::jacobian(const Stream& stream, std::size_t inputs,
                                   std::span<const Real> outputs) const {
  const auto compression = cover(stream, inputs, outputs);
  const ColoredSweeps& forward = compression->forward;
  const ColoredSweeps& backward = compression->backward;
  const std::vector<int>& mirrors = compression->mirrors;
  std::vector<double> values(compression->columns.indices.size());
  const LinearMap<double> map(stream, inputs, outputs);
  const auto sweep = [&]<class B>(std::type_identity<B> /*block*/) {
    map.push_colors<B>(forward.colors, color_in(forward), writer_of(forward, values));
    map.pull_colors<B>(backward.colors, color_in(backward), writer_of(backward, values));
  };
  // The sweeps of a Hessian hold a block for every value, so few colors take a narrower one.
  using Narrow = Lanes<double, 4>;
  std::max(forward.colors, backward.colors) <= lanes_in<Narrow>
      ? sweep(std::type_identity<Narrow>())
      : sweep(std::type_identity<Block>());
  // A Hessian differs from its transpose by rounding.
  for (std::size_t k = 0; k < mirrors.size(); ++k) {
    if (std::cmp_less(k, mirrors[k])) {
      values[k] = values[mirrors[k]] = values[k] / 2 + values[mirrors[k]] / 2;
    }
  }
  return {compression, std::move(values)};
}

}  // namespace leangrad::detail
