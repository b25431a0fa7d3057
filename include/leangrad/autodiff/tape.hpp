/// @file
/// The tape, which records operations and runs them backwards.
///
/// grad() and the other transforms open one for you. Use it directly where the computation is not
/// one function, or to see what it holds:
/// @code
/// lg::Tape tape;
/// const lg::Tensor w = tape.watch(lg::tensor({1.0, 2.0}));
/// const lg::Tensor loss = lg::sum(w * w);
/// lg::Tensor slope = tape.gradient(loss, {w})[0];  // 2, 4
/// @endcode
///
/// A cotangent is the gradient of the final loss with respect to an output. The backward pass turns
/// the outputs' cotangents into the gradients of the sources, which are the watched tensors.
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

/// The backward pass of a finished tape, from Tape::pullback(): a vector-Jacobian product.
///
/// It keeps what the tape saved, so it can be called many times, on the tape's thread.
class Pullback {
 public:
  /// The gradient of each source, for a tape with one output.
  /// @param cotangent A tensor of the output's shape and dtype, or a number for each of its
  ///   elements.
  template <class = void>  // As a template it loses the tie for `{dy}`.
  std::vector<Tensor> operator()(const Operand& cotangent) const {
    return call_on_one(cotangent);
  }

  /// The gradient of each source, for any number of outputs.
  /// @param cotangents One for each output. An undefined one stands for zero.
  /// @throws ShapeError If their number or their shapes are not those of the outputs.
  /// @throws TypeError If their dtypes or devices are not.
  std::vector<Tensor> operator()(const std::vector<Tensor>& cotangents) const;

  /// The gradient of each source, given an array of one cotangent for each output.
  template <std::size_t N>
  std::vector<Tensor> operator()(const std::array<Tensor, N>& cotangents) const {
    return (*this)(std::vector(cotangents.begin(), cotangents.end()));
  }

  /// The same, from a struct or any other Tree like the result of the function given to vjp().
  /// @throws ShapeError if its structure is not the result's.
  template <Tree T>
  requires(!detail::FlatTree<T>) std::vector<Tensor>
  operator()(const T& cotangent) const { return call_on_tree(detail::tree_ref(cotangent)); }

  /// What it holds for its backward passes.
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
  /// Whether it notes the caller of each operation, for MemoryRow::location. That takes some
  /// microseconds each time, and the report runs `addr2line`, which comes with the linker.
  bool locations = false;
};

/// Records the operations on the tensors that it watches, and on all that is computed from them.
///
/// A tape belongs to the thread that made it, and throws TapeError on any other. Tapes nest: an
/// older one differentiates the gradients of a newer one, which must finish first. gradient() or
/// pullback() finishes a tape, and its tensors are then constants.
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

  /// Makes a source: a tensor with the elements of `x`, whose gradient can be asked for.
  ///
  /// Compute with the result, since `x` itself does not change. Watching does not keep the storage
  /// alive.
  /// @throws TypeError If `x` is not f32 or f64.
  /// @throws TapeError If this tape has finished, or a newer one tracks `x`.
  [[nodiscard]] Tensor watch(const Tensor& x);
  /// A number as a source, in f64.
  [[nodiscard]] Tensor watch(double x);

  /// Runs the backward pass, and finishes the tape.
  ///
  /// It frees what each operation saved as it passes. If it throws on the way, as when memory runs
  /// out, the same call carries on from that point.
  /// @param loss A floating-point tensor with one element.
  /// @param sources Tensors that watch() returned.
  /// @return A gradient for each source, in its shape and dtype. It is zeros for one that the loss
  ///   does not depend on.
  /// @throws ShapeError If `loss` does not have one element.
  /// @throws TypeError If it is not f32 or f64.
  /// @throws TapeError If a source is not this tape's, the tape has finished, or a newer one is
  ///   still recording.
  std::vector<Tensor> gradient(const Tensor& loss, const std::vector<Tensor>& sources);

  /// Runs the backward pass from several outputs of any shapes, and finishes the tape.
  /// @param outputs Tensors that were computed from the sources.
  /// @param sources Tensors that watch() returned.
  /// @param cotangents One for each output, in its shape and dtype. An undefined one stands for
  ///   zero.
  /// @throws ShapeError If their number or their shapes are not those of the outputs.
  /// @throws TypeError If their dtypes or devices are not.
  std::vector<Tensor> gradient(const std::vector<Tensor>& outputs,
                               const std::vector<Tensor>& sources, std::vector<Tensor> cotangents);

  /// Finishes the tape, and keeps its entries for any number of backward passes from `outputs` to
  /// `sources`.
  /// @throws TapeError Where gradient() does.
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
