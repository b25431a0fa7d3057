/// @file
/// A model as a log-density on the whole space.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "leangrad/infer/context.hpp"

namespace leangrad::infer {

/// The joint log-density of a model, with its Jacobians, as a function of one vector: the
/// unconstrained coordinates of its latent sites, in order.
///
/// Those must be continuous, and the same in every run. Entries that Context::mask leaves out have
/// standard normal coordinates in place of their prior, so they change no other posterior. Under a
/// mask on the distribution itself, the prior is flat.
class UnconstrainedModel {
 public:
  /// It keeps copies of the model and its arguments, and runs it to find the sites.
  template <class Model, class... Arguments>
  requires std::invocable<const Model&, Context&, const Arguments&...>
  explicit UnconstrainedModel(Model model, Arguments... arguments)
      : model_{nullptr, detail::type_for_numbers(arguments...).device} {
    model_.function = [model = std::move(model), ... held = std::move(arguments)](Context& c) {
      static_cast<void>(model(c, held...));
    };
    find_sites({});
  }

  /// The length of the vector.
  std::int64_t size() const noexcept { return size_; }
  /// The log-density.
  Tensor operator()(const Tensor& u) const;
  /// The values of the latent and deterministic sites.
  Samples constrain(const Tensor& u) const;
  /// `u`, but with the coordinates that give these values to these latent sites.
  Tensor unconstrain(const Samples& values, const Tensor& u) const;

 private:
  struct Block {
    std::string name;
    Shape shape;
  };
  class Reader;

  friend class NUTS;

  // A model may be valid only near some values.
  UnconstrainedModel(const Samples& valid, detail::ModelCall model) : model_(std::move(model)) {
    find_sites(valid);
  }

  void find_sites(const Samples& valid);

  detail::ModelCall model_;
  std::vector<Block> blocks_;
  std::int64_t size_ = 0;
};

}  // namespace leangrad::infer
