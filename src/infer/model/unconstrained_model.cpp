#include "leangrad/infer/unconstrained_model.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "distributions/base/law.hpp"
#include "infer/model/run.hpp"
#include "kernel/special/bernoulli.hpp"
#include "leangrad/distributions/composite.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::infer {

using namespace detail;
using distributions::Transform;

namespace {

constexpr const char* model_name = "UnconstrainedModel";
constexpr int most_tries = 100;

// The values are not scored, so they need no logarithms.
Trace run_with(const ModelCall& model, const std::function<Tensor(Run&, const Site&)>& choose) {
  Stage stage;
  return Run(stage, [&](Run& run, const Site& site) { return Point{choose(run, site)}; })(model);
}

// The Jacobian of an entry without a prior would drive it off to infinity, and the step size of a
// sampler to zero. So the coordinates of an entry that a scope leaves out are standard normal.
Tensor log_measure_of(const Site& site, const Transform& transform, const Tensor& free) {
  const Tensor log_det = transform.log_abs_det_jacobian(free);
  const Tensor kept = both(site.kept, site.weights.defined() ? site.weights != 0 : Tensor());
  if (!kept.defined()) return sum(log_det);
  const Tensor is_kept = with_inner_axes(kept, free.dim() - log_det.dim());
  return sum(where(kept, log_det, 0)) -
         sum(where(is_kept, 0, 0.5 * square(free) + half_log_two_pi));
}

// The prior and the Jacobian together stay accurate where the value rounds to a bound.
Tensor prior_of(Site site, const Transform& transform, const Tensor& free) {
  const Batch& batch = site.fn.batch();
  if (!batch.mask.defined() && !batch.is_all_masked && site.scale == 1 && !site.weights.defined())
    return at_site(site.name, [&] { return unconstrained(site.fn).log_prob_sum(free); });
  set_value(site, constrained(site, transform, free));
  return site.log_prob_sum() + log_measure_of(site, transform, free);
}

}  // namespace

// Hands out the coordinates of each latent site in turn.
class UnconstrainedModel::Reader {
 public:
  Reader(const UnconstrainedModel& model, const Tensor& u)
      : blocks_(model.blocks_), u_(u), scope_(view_of(model_name, u).device) {
    if (u.shape() != Shape(model.size_))
      fail<ShapeError>(model_name, "it takes a vector of ", model.size_, ", got shape ", u.shape());
  }

  Tensor next(const Site& site, const Transform& transform) {
    const Shape shape = transform.inverse_shape(shape_of_draw(site.fn));
    if (block_ == blocks_.size() || blocks_[block_].name != site.name ||
        blocks_[block_].shape != shape) {
      reject(site.name);
    }
    ++block_;
    const std::int64_t first = std::exchange(used_, used_ + numel_of(shape));
    if (shape.empty()) return u_[first];
    const Tensor part = slice(u_, 0, first, used_);
    return shape.rank() == 1 ? part : reshape(part, shape);
  }

  void finish() const {
    if (block_ < blocks_.size()) reject(blocks_[block_].name);
  }

 private:
  [[noreturn]] static void reject(const std::string& name) {
    fail<ModelError>(site_label(name),
                     "the latent sites must have the same order and shapes in every run");
  }

  const std::vector<Block>& blocks_;
  const Tensor& u_;
  DeviceScope scope_;
  std::size_t block_ = 0;
  std::int64_t used_ = 0;
};

// The model's own code may throw at the origin, so other points are tried too.
void UnconstrainedModel::find_sites(const Samples& valid) {
  const DeviceScope scope(model_.device);
  Generator generator(0);
  for (int tries = 0;; ++tries) {
    blocks_.clear();
    try {
      run_with(model_, [&](Run&, const Site& site) {
        const Transform transform = transform_for(site);
        blocks_.push_back({site.name, transform.inverse_shape(shape_of_draw(site.fn))});
        if (const auto given = valid.find(site.name); given != valid.end())
          return at_site(site.name,
                         [&] { return expand(given->second, shape_of_draw(site.fn)).to(f64); });
        const Tensor free = std::min(tries, 1) * (4 * rand(generator, blocks_.back().shape) - 2);
        return at_site(site.name, [&] { return transform(free); });
      });
      break;
    } catch (const Error& error) {
      if (!depends_on_values(error)) throw;
      if (tries == most_tries) rethrow_within("the model is invalid wherever it was tried", error);
    }
  }
  for (const Block& block : blocks_) size_ += numel_of(block.shape);
}

Tensor UnconstrainedModel::operator()(const Tensor& u) const {
  Reader reader(*this, u);
  Total total;
  const Trace trace = run_with(model_, [&](Run&, const Site& site) {
    const Transform transform = transform_for(site);
    const Tensor free = reader.next(site, transform);
    Tensor value = at_site(site.name, [&] { return transform(free); });
    total += prior_of(site, transform, free);
    return value;
  });
  reader.finish();
  for (const Site& site : trace.sites()) {
    if (site.kind != Site::Kind::sample && has_terms(site)) total += site.log_prob_sum();
  }
  return total.value();
}

Samples UnconstrainedModel::constrain(const Tensor& u) const {
  Reader reader(*this, u);
  const Trace trace = run_with(model_, [&](Run&, const Site& site) {
    const Transform transform = transform_for(site);
    return transform(reader.next(site, transform));
  });
  reader.finish();
  Samples values;
  for (const Site& site : trace.sites()) {
    if (site.kind == Site::Kind::sample || site.kind == Site::Kind::deterministic)
      values[site.name] = site.value;
  }
  return values;
}

Tensor UnconstrainedModel::unconstrain(const Samples& values, const Tensor& u) const {
  for (const auto& given : values) {
    if (std::ranges::count(blocks_, given.first, &Block::name) == 0)
      fail<ModelError>(site_label(given.first), "it is given a value, but is no latent site");
  }
  Reader reader(*this, u);
  std::vector<Tensor> parts;
  run_with(model_, [&](Run&, const Site& site) {
    const Transform transform = transform_for(site);
    Tensor free = reader.next(site, transform);
    return at_site(site.name, [&] {
      if (const auto given = values.find(site.name); given != values.end())
        free = cast(transform.inv(expand(given->second, shape_of_draw(site.fn))), u.dtype());
      parts.push_back(reshape(free, free.numel()));
      return transform(free);
    });
  });
  reader.finish();
  return parts.empty() ? u : cat(parts);
}

}  // namespace leangrad::infer
