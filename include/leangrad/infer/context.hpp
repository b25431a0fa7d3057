/// @file
/// What a model is written with. A model is any function of a Context and its data.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "leangrad/autodiff/apply.hpp"
#include "leangrad/infer/trace.hpp"
#include "leangrad/random/generator.hpp"

namespace leangrad {

namespace detail {
struct Enclosure;
class Run;
}  // namespace detail

namespace infer {

/// A plate, a mask or a scale. It applies to every site until it is destroyed.
class [[nodiscard]] Scope {
 public:
  /// @cond
  explicit Scope(std::shared_ptr<const detail::Enclosure> held) : enclosure_(std::move(held)) {}

 protected:
  std::shared_ptr<const detail::Enclosure> enclosure_;
  /// @endcond
};

/// One batch axis, along which the sites inside it are independent.
class [[nodiscard]] Plate : public Scope {
 public:
  using Scope::Scope;

  /// How many members it stands for.
  std::int64_t size() const;
  /// How many of those this run has.
  std::int64_t subsample_size() const;
  /// Its batch axis, counted from the end.
  int axis() const;
  /// Which members this run has, in i64. A model has those of its guide.
  Tensor indices() const;
  /// Those members of `x`, which has all of them along `axis`.
  Tensor subsample(const Tensor& x, std::int64_t axis = 0) const;
};

/// Which members of a plate one run has. Its sites are scaled up to stand for all of them.
struct PlateOptions {
  /// This many. Plate::indices() draws them; or else pass the model that many of your own.
  std::optional<std::int64_t> subsample_size = std::nullopt;
  Tensor subsample = {};  ///< Or these, as a vector of i64.
};

/// The options of a deterministic site.
struct DeterministicOptions {
  std::optional<int> event_dim = std::nullopt;  ///< How many axes are the event. Unset: all.
};

/// Gives a model the values of its sites. Names must differ, but for those of parameters.
class Context {
 public:
  /// A latent variable, with the plates' sizes on their axes.
  Tensor sample(std::string_view name, const distributions::Distribution& fn);
  /// Data. It returns `value`, but in a prediction a new draw; only there may that be undefined.
  Tensor observe(std::string_view name, const distributions::Distribution& fn,
                 const Operand& value);
  /// Records `value` as a masked Delta that shares its storage, and returns it.
  Tensor deterministic(std::string_view name, const Tensor& value,
                       const DeterministicOptions& options = {});
  /// Adds to the log-probability, once for each member of the plates.
  void factor(std::string_view name, const Operand& log_factor);

  /// A value that SVI fits. The first call gives its start, and the fixed set that it stays in.
  /// Other algorithms leave it at that start.
  Tensor param(std::string_view name, const Operand& init,
               const distributions::Constraint& constraint = distributions::constraints::real);
  /// The same, with a start that is made only when it is needed, from a generator of its own.
  Tensor param(std::string_view name, const std::function<Tensor(Generator&)>& init,
               const distributions::Constraint& constraint = distributions::constraints::real);
  /// A parameter that has been declared already.
  Tensor param(std::string_view name);

  /// A plate on the last batch axis that no other has. Inside plates, every batch axis of a site
  /// must have size 1, or else belong to one of them.
  Plate plate(std::string_view name, std::int64_t size, const PlateOptions& options = {});
  /// A plate on a batch axis, which must be negative.
  template <Integer Axis>
  Plate plate(std::string_view name, std::int64_t size, Axis axis,
              const PlateOptions& options = {}) {
    return open_plate(name, size, detail::to_int64(axis), options);
  }

  /// Leaves out the terms where the boolean `observed`, which broadcasts with batches, is false.
  /// NUTS gives the latent entries that it leaves out standard normal unconstrained coordinates.
  Scope mask(const Tensor& observed);
  /// Leaves out nothing or everything.
  template <std::same_as<bool> Bool>
  Scope mask(Bool observed) {
    return mask_all(!observed);
  }
  /// Multiplies the terms by something that is finite and not negative. A tensor broadcasts with
  /// batches.
  Scope scale(const Operand& factor);

  /// The source of this run's draws, for noise that is no site. NUTS has none, so there it throws.
  Generator& generator();

  /// @cond
  explicit Context(detail::Run& run) : run_(run) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  detail::Run& run() const noexcept { return run_; }
  /// @endcond

 private:
  Plate open_plate(std::string_view name, std::int64_t size, std::optional<std::int64_t> axis,
                   const PlateOptions& options);
  Scope mask_all(bool hides);

  detail::Run& run_;
};

}  // namespace infer

namespace detail {

/// A model with its data.
struct ModelCall {
  std::function<void(infer::Context&)> function;
  Device device = default_device();  // Of the data.

  void operator()(infer::Context& c) const { function(c); }
};

/// It refers to both.
template <class Model, class... Arguments>
ModelCall bind_model(Model& model, const Arguments&... arguments) {
  return {[&](infer::Context& c) { static_cast<void>(model(c, arguments...)); },
          type_for_numbers(arguments...).device};
}

}  // namespace detail
}  // namespace leangrad
