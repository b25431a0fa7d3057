/// @file
/// Sums over processes that each hold a shard of the data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "leangrad/core/error.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Ranks that are out of step, one that has left, or another rank's exception that is no Error.
class DistributedError : public Error {
 public:
  using Error::Error;
};

namespace detail {

class Group;

/// Every rank calls each of these, and gets the same bits.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// If it may give up, it throws when the others are long in coming.
  virtual void maximum(std::span<std::int64_t> values, bool may_give_up) = 0;
  virtual void sum(std::span<double> values) = 0;
  virtual void broadcast(std::span<char> bytes, int root) = 0;

  /// Tells the other ranks that this one has left. Its Group sets it, for a process that exits
  /// without destroying its Communicator.
  std::function<void()> leave;
};

}  // namespace detail

/// Work over several processes.
namespace distributed {

/// Some processes that make the same calls in the same order, each from the thread that made it.
///
/// No rank is left waiting. An exception in a sum's function is thrown on every rank, with its
/// type. A rank that destroys its Communicator, as unwinding does, makes the others' calls throw.
class Communicator {
 public:
  /// This process alone. See mpi() for more.
  Communicator();
  /// Takes over the other's place.
  Communicator(Communicator&& other) noexcept = default;
  Communicator& operator=(Communicator&&) = delete;
  /// Waits for the other ranks' next call, or for them to leave too; but in unwinding only briefly.
  ~Communicator();

  /// The number of this process, from 0.
  int rank() const;
  /// How many there are.
  int size() const;
  /// This rank's share of `x` along an axis, as a view. The shares differ by at most one row.
  Tensor shard(const Tensor& x, std::int64_t axis = 0) const;

  /// The sum of every rank's `x`, which must be untracked and floating-point.
  Tensor all_reduce(const Tensor& x) const;

  /// The sum of every rank's `f(inputs...)`, with its whole derivatives, to any order.
  ///
  /// `f` captures the shard, and takes every tracked tensor as an input. The inputs must be the
  /// same on every rank. A copy of `f` runs again in the backward pass.
  template <class F, std::same_as<Tensor>... More>
  Tensor all_reduce(F f, const Tensor& input, const More&... more) const {
    return reduce(on_list<1 + sizeof...(More)>(std::move(f)), {input, more...}, false);
  }

  /// The same for an `f` that gives one number, such as a log-likelihood. It runs once, its
  /// gradient travels with its value, and the tape keeps only that gradient.
  template <class F, std::same_as<Tensor>... More>
  Tensor all_reduce_scalar(F f, const Tensor& input, const More&... more) const {
    return reduce(on_list<1 + sizeof...(More)>(std::move(f)), {input, more...}, true);
  }

  /// Calls `work` on every rank. What it throws on any is thrown on all, which can then go on.
  void together(const std::function<void()>& work) const;

  /// @cond
  explicit Communicator(std::unique_ptr<detail::Transport> transport);
  /// @endcond

 private:
  using Local = std::function<Tensor(const std::vector<Tensor>&)>;

  template <std::size_t Count, class F>
  static Local on_list(F f) {
    return [f = std::move(f)](const std::vector<Tensor>& x) {
      return [&]<std::size_t... I>(std::index_sequence<I...>)->Tensor { return f(x[I]...); }
      (std::make_index_sequence<Count>());
    };
  }

  const std::shared_ptr<detail::Group>& group() const;
  Tensor reduce(const Local& f, const std::vector<Tensor>& inputs, bool is_scalar) const;

  std::shared_ptr<detail::Group> group_;
};

}  // namespace distributed
}  // namespace leangrad
