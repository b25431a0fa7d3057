/// @file
/// Records a function once for each kind of arguments, optimises it, and replays it.
///
/// @code
/// auto step = lg::compile(lg::value_and_grad(loss, {.argnums = {0}}));
/// auto [value, grads] = step(w, x);  // records a plan, which later calls only run
/// std::cout << step.plan(w, x);
/// @endcode
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "leangrad/core/memory.hpp"
#include "leangrad/transforms/plan_report.hpp"
#include "leangrad/transforms/replay.hpp"
#include "leangrad/transforms/results.hpp"

namespace leangrad {

/// How much compile() keeps, and how much its calls may hold.
struct CompileOptions {
  std::int64_t max_plans = 64;  ///< Beyond this many, the one that was used longest ago goes.
  /// The most storage that a call may hold above its arguments, its results included. To keep to
  /// it, a plan takes smaller tiles and computes values again.
  std::size_t budget_bytes = no_memory_limit;
  /// About how many bytes the buffers of one tile total. Zero lets each loop choose, for speed, and
  /// `no_memory_limit` turns tiles off.
  std::size_t tile_bytes = 0;
};

namespace detail {

class Plan;
class PlanCache;

/// One argument of a compiled function: a tree or a generator.
struct CallArgument {
  template <class T>
  explicit CallArgument(const T& argument) : tree(tree_ref<Reach::all>(argument)) {}
  explicit CallArgument(Generator& argument) : generator(&argument) {}

  TreeRef tree;
  Generator* generator = nullptr;
};

/// An argument as the function gets it if it needs tensors for its real numbers.
template <class T>
using Converted = std::conditional_t<RealNumber<T>, Tensor, Passed<T>>;

template <class F, class... Arguments>
concept Takes = std::is_invocable_v<F&, Passed<Arguments>...> ||
    std::is_invocable_v<F&, Converted<Arguments>...>;

/// A call without its types.
struct CompiledCall {
  const void* signature;  // Its own for each list of argument types.
  std::span<const CallArgument> arguments;
  std::function<Replay()> make_replay;
};

/// Takes the result of a call.
using ResultSink = std::function<void(const AnySkeleton& skeleton, std::span<Tensor> leaves)>;

std::shared_ptr<PlanCache> make_plan_cache(const CompileOptions& options);
void run_compiled(PlanCache& cache, const CompiledCall& call, const ResultSink& sink);
PlanReport report_plan(PlanCache& cache, const CompiledCall& call);
PlanReport report_of(const Plan& plan);
CacheStats stats_of(const PlanCache& cache);

}  // namespace detail

/// What compile() returns. Copies share one cache, and any number of threads may call it at once.
template <class F>
class Compiled {
 public:
  /// The same as compile().
  /// @param function What to record.
  /// @param options How many plans to keep, and their budget.
  Compiled(F function, const CompileOptions& options) try
      : function_(std::make_shared<F>(std::move(function))),
        cache_(detail::make_plan_cache(options)) {
  } catch (const std::bad_alloc&) {
    detail::throw_out_of_memory("compile");
  }

  /// Gives what the function gives. A generator advances only if nothing is thrown.
  /// @param arguments The function's. A plan is recorded if none serves them yet.
  /// @throws TapeError as compile() says, and otherwise what the function would throw.
  template <class... Arguments>
  requires detail::Takes<F, std::remove_reference_t<Arguments>...>
  auto operator()(Arguments&&... arguments) const {
    return with_call(
        [this]<class Result>(const detail::CompiledCall& call, std::optional<Result> result) {
          detail::run_compiled(*cache_, call,
                               [&](const detail::AnySkeleton& skeleton, std::span<Tensor> leaves) {
                                 result.emplace(detail::result_from<Result>(skeleton, leaves));
                               });
          return *std::move(result);
        },
        arguments...);
  }

  /// The plan for these arguments. It is recorded if need be, but not run.
  /// @param arguments As for a call.
  template <class... Arguments>
  PlanReport plan(Arguments&&... arguments) const {
    return with_call([this](const detail::CompiledCall& call,
                            const auto& /*result*/) { return detail::report_plan(*cache_, call); },
                     arguments...);
  }

  /// The counts so far.
  CacheStats stats() const { return detail::stats_of(*cache_); }

 private:
  // Its address is what matters. A linker may not merge those of variables that can change.
  template <class... Arguments>
  static inline char signature = 0;

  template <class Use, class... Arguments>
  auto with_call(const Use& use, Arguments&... arguments) const {
    using namespace detail;
    if constexpr ((RealNumber<Arguments> || ...) &&
                  !std::is_invocable_v<F&, Passed<Arguments>...>) {
      const TensorOptions type = type_for_numbers(arguments...);
      return [&](auto&&... held) {
        return with_call(use, held...);
      }(hold_argument<true>(arguments, type)...);
    } else {
      const auto make = [&] {
        return CallInputs().bind(
            [f = function_]<class... Given>(Frame& frame, Given&&... given) {
              return leaves_of_result((*f)(std::forward<Given>(given)...), frame, true);
            },
            arguments...);
      };
      const std::array<CallArgument, sizeof...(Arguments)> given{CallArgument(arguments)...};
      using Result = std::remove_cvref_t<std::invoke_result_t<F&, Passed<Arguments>...>>;
      static_assert(!std::is_void_v<Result>,
                    "leangrad: a compiled function must return something; it has no side effects.");
      return use({&signature<std::remove_const_t<Arguments>...>, given, std::cref(make)},
                 std::optional<Result>());
    }
  }

  std::shared_ptr<F> function_;
  std::shared_ptr<detail::PlanCache> cache_;
};

/// The same function, recorded once and replayed with its pointwise work fused.
///
/// A plan serves the shapes, strides and dtypes of the tensors and the values of the numbers that
/// it was recorded with; other ones record another. So pass a number that changes often as a
/// tensor. Every member of a struct counts, listed or not. With tracked arguments the call is one
/// tape entry, which saves only those.
///
/// In two cases `f` runs uncompiled, and PlanReport::is_compiled says so. One is a struct with a
/// member that cannot be compared, such as a pointer to data or a `std::function`. The other is a
/// rule, or a function given to apply_scalar() or custom_root(), that refers to a local variable of
/// `f`, as a `[&]` lambda may, since a plan would keep a copy of it.
/// @param f Takes and returns tensors and numbers, alone or in containers and structs, and may take
///   `Generator&`. What it captures is frozen when a plan is recorded.
/// @param options How many plans to keep, and their budget.
/// @throws DomainError if `max_plans` is below 1.
/// @throws TapeError from a call, if `f` captures a tracked tensor or a Generator, or reads a value
///   that depends on its arguments.
/// @throws OutOfMemory from a call, before its plan runs, if no plan keeps to the budget. The
///   message gives the least that was found, and the buffers that make it up.
template <class F>
Compiled<F> compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace leangrad
