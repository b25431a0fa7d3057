/// @file
/// Sums over processes that each hold a shard of the data.
///
/// Each process, or rank, runs the same program. It evaluates the likelihood of its own shard, and
/// every rank gets the total with its gradient:
/// @code
/// const lg::distributed::Communicator ranks;  // one process; lg::distributed::mpi() gives all
/// auto of_shard = [rows = ranks.shard(lg::ones(1000))](const lg::Tensor& mu) {
///   return dist::Normal(mu, 1.0).log_prob_sum(rows);
/// };
/// auto total = [&](const lg::Tensor& mu) { return ranks.all_reduce_scalar(of_shard, mu); };
/// lg::Tensor slope = lg::grad(total)(0.5);
/// @endcode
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

/// The ranks have made different calls, or one has left, or one has thrown an exception that is not
/// an Error.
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

/// A group of processes that sum their results.
///
/// Every rank must make the same calls in the same order, from the thread that made its
/// Communicator, or else they throw DistributedError.
///
/// No rank is left waiting. An exception in the function that is summed is thrown on every rank,
/// and an Error keeps its type. A rank that destroys its Communicator, as stack unwinding does,
/// makes the others' calls throw.
class Communicator {
 public:
  /// This process alone. See mpi() for more.
  Communicator();
  /// Takes over the other's rank. Using the other then throws DistributedError.
  Communicator(Communicator&& other) noexcept = default;
  Communicator& operator=(Communicator&&) = delete;
  /// Leaves the group. It waits until the other ranks make their next call or leave too, but for
  /// only five seconds during stack unwinding.
  ~Communicator();

  /// The number of this process, from 0.
  int rank() const;
  /// The number of ranks.
  int size() const;
  /// This rank's share of `x` along an axis, as a view. The shares are consecutive, and their
  /// lengths differ by at most one.
  /// @throws ShapeError If the axis is out of range.
  Tensor shard(const Tensor& x, std::int64_t axis = 0) const;

  /// The sum of every rank's `x`, with the same bits on all of them.
  /// @throws TypeError If `x` is not f32 or f64.
  /// @throws TapeError If a tape tracks `x`, or a compiled function calls this.
  /// @throws DistributedError If the ranks give different shapes or dtypes.
  Tensor all_reduce(const Tensor& x) const;

  /// The sum of every rank's `f(input, more...)`, with derivatives of every order that cover all
  /// ranks.
  /// @param f It captures this rank's shard, and returns a tensor. A copy of it runs again in the
  ///   backward pass.
  /// @param input,more Every tracked tensor that `f` uses. They must be equal on all ranks.
  /// @throws DistributedError If they are not, or if `f` itself communicates.
  /// @throws TapeError If `f` captures a tracked tensor, or a compiled function calls this.
  template <class F, std::same_as<Tensor>... More>
  Tensor all_reduce(F f, const Tensor& input, const More&... more) const {
    return reduce(on_list<1 + sizeof...(More)>(std::move(f)), {input, more...}, false);
  }

  /// all_reduce() for an `f` that gives one number, such as a log-likelihood.
  ///
  /// `f` runs once. Its gradient is summed together with its value, and the tape keeps only that
  /// gradient.
  /// @throws ShapeError If `f` does not give one element.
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
