#include "transforms/loops/tile_sizer.hpp"

#include <algorithm>
#include <bit>

namespace leangrad::detail {
namespace {

// With what lives beside a tile, this stays under 1 MB, and so in a core's own cache.
constexpr std::size_t host_tile_bytes = std::size_t{896} << 10U;
// Each kernel of a tile must fill the GPU, and outlast its launch.
constexpr std::size_t gpu_tile_bytes = 128 * host_tile_bytes;

// Every tile repeats some work, such as the gradient of a shared matrix. The budget grows by this
// multiple of its bytes, so that the rows outweigh it.
constexpr double fixed_cost_multiple = 3;
// A few rows may take a shortcut, such as a view for a copy, that more of them cannot.
constexpr double most_growth = 64;
// With fewer rows, a product spends its time reading the shared matrix.
constexpr double rows_for_products = 32;

double bytes_per_row(const TileUsage& smaller, const TileUsage& larger) {
  return std::max((larger.taken - smaller.taken) / (larger.rows - smaller.rows), 1.0);
}

double fixed_bytes(const TileUsage& smaller, const TileUsage& larger) {
  return std::clamp(smaller.taken - smaller.rows * bytes_per_row(smaller, larger), 0.0,
                    std::min(smaller.peak, larger.peak));
}

}  // namespace

double TileBytes::on(Device device) {
  const std::size_t usual = device == cpu() ? host_tile_bytes : gpu_tile_bytes;
  return static_cast<double>(chosen_ != 0 ? chosen_ : usual);
}

TileSizer::TileSizer(Device device, double shared_bytes, std::int64_t least_rows,
                     std::int64_t most_rows)
    : budget_(TileBytes::on(device)),
      shared_bytes_(shared_bytes),
      least_rows_(std::max<std::int64_t>(least_rows, 1)),
      most_rows_(std::max(most_rows, least_rows_)),
      rows_(least_rows_),
      knows_fixed_cost_(least_rows > 0) {}

// Four significant bits keep tiles aligned for the vector kernels.
std::int64_t TileSizer::rounded(double rows) const {
  const auto whole =
      static_cast<std::uint64_t>(std::clamp(rows, 1.0, static_cast<double>(most_rows_)));
  const std::uint64_t unit = std::max<std::uint64_t>(std::bit_floor(whole) / 8, 1);
  return std::max(static_cast<std::int64_t>(whole / unit * unit), least_rows_);
}

void TileSizer::note(const TileUsage& tile) {
  if (is_settled_) return;
  const TileUsage earlier = std::exchange(last_, tile);
  const bool has_slope = earlier.rows > 0 && tile.rows > earlier.rows;
  if (has_slope && !std::exchange(knows_fixed_cost_, true))
    budget_ += fixed_cost_multiple * fixed_bytes(earlier, tile);

  // The peak grows at most in proportion to the rows, and at most by all that they allocate.
  const double rows_per_byte = tile.rows / std::max(tile.peak, 1.0);
  double next =
      std::max(budget_ * rows_per_byte, std::min(rows_for_products, shared_bytes_ * rows_per_byte));
  if (has_slope && tile.peak < budget_)
    next = std::max(next, tile.rows + (budget_ - tile.peak) / bytes_per_row(earlier, tile));
  if (!knows_fixed_cost_) next = std::max(next, 2 * tile.rows);
  rows_ = rounded(std::min(next, most_growth * tile.rows));
  is_settled_ = static_cast<double>(rows_) < 1.25 * tile.rows;
}

// The backward pass is taken to need as much again, and a gradient for all that is shared.
std::int64_t TileSizer::rows_by_forward_passes(const TileUsage& smaller,
                                               const TileUsage& larger) const {
  const double fixed = shared_bytes_ + fixed_bytes(smaller, larger);
  return rounded((budget_ + (fixed_cost_multiple - 1) * fixed) /
                 (2 * bytes_per_row(smaller, larger)));
}

}  // namespace leangrad::detail
