// Chooses how many rows each tile of a sum takes, from the storage that the earlier ones took.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "leangrad/core/device.hpp"

namespace leangrad::detail {

/// What one tile's buffers may total. While one of these lives, it replaces the default on its
/// thread.
class TileBytes {
 public:
  explicit TileBytes(std::size_t bytes) : outer_(std::exchange(chosen_, bytes)) {}
  ~TileBytes() { chosen_ = outer_; }
  TileBytes(const TileBytes&) = delete;
  TileBytes& operator=(const TileBytes&) = delete;

  static double on(Device device);

 private:
  static inline constinit thread_local std::size_t chosen_ = 0;

  std::size_t outer_;
};

/// The storage of one tile, by ThreadUsage, which no cache and no other thread affects.
struct TileUsage {
  double rows = 0;
  double peak = 0;
  double taken = 0;  // All that it allocated. Unlike the peak, that is affine in the rows.
};

/// Tiles grow until they fill their budget, by steps that the last measurement shows to be safe.
class TileSizer {
 public:
  /// With `least_rows` of zero it starts from one row, and finds out what a tile costs whatever its
  /// size. Otherwise the caller knows that so many rows outweigh that.
  TileSizer(Device device, double shared_bytes, std::int64_t least_rows, std::int64_t most_rows);

  /// The rows of the next tile.
  std::int64_t rows() const { return rows_; }
  void note(const TileUsage& tile);

  /// One size for all tiles, from the forward passes of two small ones.
  std::int64_t rows_by_forward_passes(const TileUsage& smaller, const TileUsage& larger) const;

 private:
  std::int64_t rounded(double rows) const;

  double budget_;
  double shared_bytes_;
  std::int64_t least_rows_, most_rows_, rows_;
  TileUsage last_;
  bool knows_fixed_cost_;
  bool is_settled_ = false;
};

}  // namespace leangrad::detail
