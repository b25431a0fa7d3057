/// @file
/// Records operations, and runs them backwards.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "leangrad/autodiff/memory_report.hpp"
#include "leangrad/core/operand.hpp"
#include "leangrad/core/tensor.hpp"
#include "leangrad/core/tree.hpp"

namespace leangrad {

namespace detail {
class Differentiation;
struct TapeState;
class Timeline;
}  // namespace detail

/// The backward pass of a finished tape. It can be called many times, on the tape's thread.
class Pullback {
 public:
  /// The gradient of each source, given the cotangent of the only output.
  /// A number stands for a tensor that is full of it.
  template <class = void>  // As a template it loses the tie for `{dy}`.
  std::vector<Tensor> operator()(const Operand& cotangent) const {
    return call_on_one(cotangent);
  }

  /// The same, given one cotangent for each output. An undefined one stands for zero.
  std::vector<Tensor> operator()(const std::vector<Tensor>& cotangents) const;

  /// The same, from an array.
  template <std::size_t N>
  std::vector<Tensor> operator()(const std::array<Tensor, N>& cotangents) const {
    return (*this)(std::vector(cotangents.begin(), cotangents.end()));
  }

  /// The same, from a struct or any other Tree like the result of the function given to vjp().
  /// @throws ShapeError if its structure is not the result's.
  template <Tree T>
  requires(!detail::FlatTree<T>) std::vector<Tensor>
  operator()(const T& cotangent) const { return call_on_tree(detail::tree_ref(cotangent)); }

  /// What it holds.
  MemoryReport memory() const;

 private:
  friend class Tape;
  friend class detail::Differentiation;
  explicit Pullback(std::shared_ptr<detail::TapeState> state) : state_(std::move(state)) {}

  std::vector<Tensor> call_on_one(const Operand& cotangent) const;
  std::vector<Tensor> call_on_tree(const detail::TreeRef& cotangent) const {
    if (!outline_.empty())
      detail::require_outline("pullback", "the cotangent must be like the result", cotangent,
                              outline_);
    return (*this)(detail::leaves_of(cotangent));
  }

  std::shared_ptr<detail::TapeState> state_;
  detail::Outline outline_;  // Of a result with structs in it.
};

/// What a tape does besides recording.
struct TapeOptions {
  /// Whether it samples the live storage after each operation and pullback, for MemoryReport.
  bool timeline = false;
};

/// Records the operations on the tensors that it watches.
///
/// A tape belongs to the thread that made it. Tapes nest: an older one differentiates the gradients
/// of a newer one, which must finish first. Once a tape has finished, its tensors are constants.
class Tape {
 public:
  /// Starts recording.
  Tape() : Tape(TapeOptions()) {}
  /// Starts recording, with options.
  explicit Tape(const TapeOptions& options);
  /// Takes over the recording.
  Tape(Tape&& other) noexcept;
  /// Drops this recording, and takes over the other.
  Tape& operator=(Tape&& other) noexcept;
  ~Tape();

  /// The same elements as a source of this tape. It does not keep their storage alive.
  [[nodiscard]] Tensor watch(const Tensor& x);
  /// A number as a source, in f64.
  [[nodiscard]] Tensor watch(double x);

  /// The gradient of a one-element `loss` for each of `sources`, which watch() returned.
  ///
  /// It frees each entry as it passes, and finishes the tape. If it throws on the way, the same
  /// call carries on from that point.
  std::vector<Tensor> gradient(const Tensor& loss, const std::vector<Tensor>& sources);

  /// The same for any outputs, given a cotangent for each. An undefined one stands for zero.
  std::vector<Tensor> gradient(const std::vector<Tensor>& outputs,
                               const std::vector<Tensor>& sources, std::vector<Tensor> cotangents);

  /// Finishes the tape, and keeps its entries for any number of backward passes.
  Pullback pullback(const std::vector<Tensor>& outputs, const std::vector<Tensor>& sources);

  /// What the tape holds now. Once it has finished, that is nothing but any timeline.
  MemoryReport memory() const;

 private:
  friend class detail::Differentiation;

  // In these an undefined source gets an undefined gradient.
  std::vector<Tensor> consume(const char* operation, const Tensor& loss,
                              const std::vector<Tensor>& sources);
  std::vector<Tensor> consume(const char* operation, std::span<const Tensor> outputs,
                              const std::vector<Tensor>& sources, std::span<Tensor> cotangents);
  Pullback retain(const char* operation, const std::vector<Tensor>& outputs,
                  const std::vector<Tensor>& sources);

  std::shared_ptr<detail::Timeline> timeline_;
  std::shared_ptr<detail::TapeState> state_;
};

}  // namespace leangrad
