/// @file
/// A tape for scalar code whose inputs live in the members of existing classes.
/// @code
/// lg::RealTape tape;
/// tape.watch(market.spot);  // a Real, or a range of them
/// const auto mark = tape.mark();
/// for (const Path& path : paths) tape.accumulate(price(market, path) / paths.size(), mark);
/// double delta = tape.adjoint(market.spot);
/// @endcode
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <vector>

#include "leangrad/autodiff/memory_report.hpp"
#include "leangrad/scalar/container.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad {

namespace detail {
struct RealTapeState;
}

/// Records all arithmetic on Real that this thread does while it lives, and sums derivatives.
///
/// Each thread may have its own. A newer tape, or a call of gradient() at a plain point, takes over
/// the thread's recording until it ends.
///
/// A Real that depends on a watched one lasts as long as the tape, or until accumulate() rewinds
/// past it. Computing with it later throws TapeError. To use the same objects again, watch their
/// inputs on a new tape, or make those constant with `x = lg::detach(x)`.
class RealTape {
 public:
  /// A place on a tape, to which accumulate() rewinds it.
  class Mark {
   public:
    /// A place on no tape.
    Mark() = default;

   private:
    friend class RealTape;
    Mark(std::size_t number, std::uint32_t ticket) : number_(number), ticket_(ticket) {}

    std::size_t number_ = 0;
    std::uint32_t ticket_ = 0;
  };

  /// Starts recording.
  RealTape();
  ~RealTape();
  RealTape(const RealTape&) = delete;
  RealTape& operator=(const RealTape&) = delete;

  /// Makes `x` an input, in place and with the value that it has. Copies that were made earlier do
  /// not follow it. If it was computed on this tape, its own inputs still get their derivatives.
  /// @throws TapeError If `x` belongs to an enclosing call of gradient(). Also, as from all that
  ///   records, on another thread or while a newer tape is recording.
  void watch(Real& x);

  /// Watches each element of a range of Real, of a range of those, or of an Eigen matrix.
  template <class Range>
  requires(!detail::ScalarOperand<Range>) void watch(Range&& range) {
    if constexpr (detail::Container<Range>) {
      detail::AdapterOf<Range>::for_each_mutable(range, [this](Real& x) { watch(x); });
    } else {
      static_assert(
          requires { std::begin(range); },
          "leangrad: watch takes a Real or a range of them. Watch the members of a struct one by "
          "one.");
      for (auto&& each : range) watch(each);
    }
  }

  /// The present place. Take it after the work that all paths share, which is then swept only once.
  Mark mark();

  /// Adds the derivatives of `y` to the sums, and frees all that was recorded since `mark`.
  /// @throws TapeError If `y` or the mark is another tape's, or lies in a part that was freed.
  void accumulate(const Real& y, Mark mark);

  /// Adds the derivatives of `y` to the sums, and frees nothing.
  /// @throws TapeError If `y` is another tape's, or lies in a part that was freed.
  void accumulate(const Real& y);

  /// Frees all that was recorded since `mark`, as for a path that has failed. The sums stay.
  /// @throws TapeError If the mark is another tape's, or lies in a part that was freed.
  void rewind(Mark mark);

  /// The derivative of the sum of all that was accumulated. More may be accumulated afterwards.
  /// @param x A watched number, or a copy of one.
  /// @throws TapeError If it is neither, or if a backward pass of this tape has thrown.
  double adjoint(const Real& x) const;

  /// The same for each element of what watch() takes. A vector, an array or an Eigen matrix of Real
  /// gives its like of `double`, and any other range gives a `std::vector`.
  template <class Range>
  requires(!detail::ScalarOperand<Range>) auto adjoint(const Range& range) const {
    if constexpr (detail::Container<Range>) {
      return detail::transformed<double>(range, [this](const Real& x) { return adjoint(x); });
    } else {
      std::vector<decltype(adjoint(*std::begin(range)))> all;
      for (const auto& each : range) all.push_back(adjoint(each));
      return all;
    }
  }

  /// What it holds now, as for stream_memory().
  MemoryReport memory() const;

 private:
  void require_own(const char* operation, Mark mark) const;

  std::shared_ptr<detail::RealTapeState> state_;
};

}  // namespace leangrad
