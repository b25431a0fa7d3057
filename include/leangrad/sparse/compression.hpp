/// @file
/// The Jacobian of a stream, from a few sweeps that each find many entries. Nothing here is public.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "leangrad/scalar/stream.hpp"

namespace leangrad::detail {

/// For each line of a matrix, the places across it that have entries, in order. The lines are the
/// rows or the columns.
struct Sparsity {
  int lines() const { return static_cast<int>(starts.size()) - 1; }
  std::span<const int> operator[](int line) const {
    return {indices.data() + starts[line], indices.data() + starts[line + 1]};
  }
  /// Ends a line, whose places have been appended to `indices`.
  void end_line() { starts.push_back(static_cast<int>(indices.size())); }

  int width = 0;
  std::vector<int> starts = {0};
  std::vector<int> indices;
};

/// A pattern, its colors, and the sweep and color that give each entry.
struct Compression;

const Sparsity& columns_of(const Compression& compression);
std::size_t colors_of(const Compression& compression);

/// The entries of a matrix, in the order of its pattern's columns.
struct SparseEntries {
  std::shared_ptr<const Compression> compression;
  std::vector<double> values;
};

/// Keeps a pattern that has the entries of every stream that it has been given.
class Compressor {
 public:
  Compressor(const char* operation, bool is_symmetric)
      : operation_(operation), is_symmetric_(is_symmetric) {}
  Compressor(const Compressor& other);
  Compressor& operator=(const Compressor& other);

  const char* operation() const { return operation_; }
  std::shared_ptr<const Compression> current() const { return known().compression; }

  /// Throws ShapeError if an earlier stream had another number of inputs.
  void require_inputs(std::size_t inputs) const;
  /// Extends the pattern, if need be, for the outputs of a closed stream.
  std::shared_ptr<const Compression> cover(const Stream& stream, std::size_t inputs,
                                           std::span<const Real> outputs) const;
  SparseEntries jacobian(const Stream& stream, std::size_t inputs,
                         std::span<const Real> outputs) const;

 private:
  struct Known {
    std::shared_ptr<const Compression> compression;
    std::size_t structure = 0;  // The hash of a stream that it covers.
  };

  Known known() const;

  const char* operation_;
  bool is_symmetric_;
  mutable std::mutex mutex_;
  mutable Known known_;
};

/// The gradient of `y` for the inputs of a closed stream, recorded on the open one. Operations that
/// `y` does not depend on leave no trace there.
std::vector<Real> record_gradient(const Stream& closed, std::size_t inputs,
                                  const reals::Taped<Real>& y);

}  // namespace leangrad::detail
