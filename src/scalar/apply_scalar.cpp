// Three rules, for y = f(x), for products with its Jacobian J, and for products with a Hessian.
// Each one's pullback is written with the next, and the last has no derivative for x.
#include "leangrad/scalar/apply_scalar.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>

#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/autodiff/imminent_backward.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/views.hpp"
#include "leangrad/scalar/derivatives.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* name = "apply_scalar";

// A Jacobian is formed only if it has no more rows, or no more columns, than this.
constexpr std::size_t most_directions = 8;

using Tensors = std::vector<Tensor>;

std::span<double> elements_of(const Tensor& x) {
  return {data_of<double>(x), static_cast<std::size_t>(x.numel())};
}

/// What is known of one call, but for its storage.
struct Linearisation {
  std::size_t inputs = 0;
  std::size_t outputs = 0;
  std::optional<std::uint64_t> fingerprint;  // Of the function, as it was when it was called.
  std::shared_ptr<ScalarFunction> function;  // Only where a second derivative can be asked for.
  std::shared_ptr<const Stream> stream;      // Without one, the only buffer is the Jacobian.
  std::shared_ptr<const std::vector<Real>> results;

  std::size_t owned_bytes() const {
    return (function != nullptr ? function->bytes() : 0) +
           (stream != nullptr ? sizeof(Stream) + stream->heap_bytes() + heap_bytes_of(*results)
                              : 0);
  }
};

/// A run on Dual along a direction.
class SecondRun {
 public:
  SecondRun(ScalarFunction& function, const std::vector<double>& x,
            const std::vector<double>& direction)
      : stream_(name, std::type_identity<Jet<double>>()),
        inputs_(x.size()),
        y_(function.call(watched_along(stream_, x, direction.data())).elements) {
    close<Dual>(stream_, y_);
  }

  const std::vector<Dual>& outputs() const { return y_; }

  /// The Hessian of a weighted sum of the outputs, times the direction.
  std::vector<double> curvature(const std::vector<double>& weights) const {
    std::vector<double> product(inputs_);
    LinearMap<Jet<double>>(stream_, inputs_, y_)
        .pull(flattened<Jet<double>>(weights), [&](std::size_t j, const Jet<double>& slope) {
          product[j] = ChainRule<Jet<double>>::tangent(slope);
        });
    return product;
  }

 private:
  Stream stream_;
  std::size_t inputs_;
  std::vector<Dual> y_;
};

/// Fixed numbers in [1, 2), with no pattern that a function's terms could cancel in.
std::vector<double> patternless(std::size_t count) {
  std::minstd_rand random;
  std::vector<double> numbers(count);
  for (double& number : numbers) number = 1 + std::ldexp(static_cast<double>(random()), -31);
  return numbers;
}

// A function that depends on its own earlier calls could match its fingerprint and still not be
// the one that gave `values`. Real and Dual round differently, so this check has to be loose.
bool has_values_near(const std::vector<Dual>& y, std::span<const double> values) {
  return std::ranges::equal(y, values, [](const Dual& again, double first) {
    return !(std::abs(again.value() - first) > 1e-6 * (1 + std::abs(first)));
  });
}

/// A hash of each output's value and slope, and of the curvature, along a fixed direction. Values
/// alone would miss a change at a root. Each number counts to 11 digits, whatever its scale.
std::uint64_t fingerprint_of(const SecondRun& run) {
  constexpr int unheeded_bits = 16;
  std::uint64_t hash = 0;
  const auto mix = [&](double number) {
    const std::uint64_t bits =
        std::isnan(number) ? ~std::uint64_t{0} : std::bit_cast<std::uint64_t>(number + 0.0);
    hash = (hash + (bits >> unheeded_bits) + 1) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  };
  for (const Dual& y : run.outputs()) {
    mix(y.value());
    mix(ChainRule<Jet<double>>::tangent(inner(y)));
  }
  std::ranges::for_each(run.curvature(patternless(run.outputs().size())), mix);
  return hash;
}

/// The fingerprint of a function that has just given `y`, if it has a second derivative.
std::optional<std::uint64_t> first_fingerprint(ScalarFunction& function, const Tensor& x,
                                               const Tensor& y) {
  const std::vector<double> point = untracked(x).to_vector();
  try {
    const SecondRun run(function, point, patternless(point.size()));
    if (has_values_near(run.outputs(), untracked(y).to_vector())) return fingerprint_of(run);
  } catch (const TapeError&) {
    // Nobody may ever ask for that derivative. Whoever does will meet this error again.
  }
  return std::nullopt;
}

void require_unchanged(bool is_unchanged) {
  if (is_unchanged) return;
  fail<TapeError>(name,
                  "the function must give the same result when it is run again for a "
                  "second derivative, but something that it refers to has changed");
}

/// The Hessian of w.f at x, times u, from a rerun on Dual.
struct Curvature {
  static constexpr auto name = detail::name;
  const Linearisation& call;

  Tensor forward(const Tensor& x, const Tensor& w, const Tensor& u) const {
    const std::vector<double> point = x.to_vector();
    const std::uint64_t now =
        fingerprint_of(SecondRun(*call.function, point, patternless(point.size())));
    require_unchanged(now == call.fingerprint);
    const SecondRun run(*call.function, point, u.to_vector());
    require_unchanged(run.outputs().size() == call.outputs);
    return tensor(run.curvature(w.to_vector()), {.device = cpu()});
  }

  auto pullback(Capture& capture, const Tensor& x, const Tensor& w, const Tensor& /*u*/,
                const Tensor& /*y*/) const {
    const Linearisation rerun{call.inputs, call.outputs, call.fingerprint, call.function, {}, {}};
    return [call = capture.keep(rerun, rerun.owned_bytes()), x = capture.save(x),
            w = capture.save(w)](const Tensor& dy, Gradients& gradients) {
      if (gradients.needs(0) || gradients.needs(1)) {
        fail<TapeError>(name, "scalar code has first and second derivatives, but not a third");
      }
      gradients.add(2, apply_builtin(Curvature{*call}, *x, *w, dy));
    };
  }
};

/// A Linearisation on a tape, with its storage and, if an outer tape may need it, the point.
class Derivative {
 public:
  Derivative(Capture& capture, Linearisation call, const Tensors& buffers, const Tensor& x) {
    if (!x.defined()) call.function = nullptr;
    Held held{std::move(call), {}, capture.save_if(x.defined(), x)};
    held.buffers.reserve(buffers.size());
    for (const Tensor& buffer : buffers) held.buffers.push_back(capture.save(buffer));
    const std::size_t owned = held.call.owned_bytes() + heap_bytes_of(held.buffers);
    held_ = capture.keep(std::move(held), owned);
  }

  Tensor times(const Tensor& v, bool transposed) const;

  Tensor curvature(const Tensor& w, const Tensor& u) const {
    return apply_builtin(Curvature{held_->call}, *held_->x, w, u);
  }

 private:
  struct Held {
    Linearisation call;
    std::vector<Saved> buffers;
    Saved x;
  };
  Kept<Held> held_;
};

/// J v, or J^T v. The point is an input only if a tape tracks it.
struct JacobianProduct {
  static constexpr auto name = detail::name;
  const Linearisation& call;
  const Tensors& buffers;
  bool transposed;

  Tensor forward(const Tensor& v, const Tensors& /*x*/) const {
    const std::vector<double> given = v.to_vector();
    Tensor product = allocate(name, transposed ? call.inputs : call.outputs, f64, cpu());
    const std::span<double> result = elements_of(product);
    if (call.stream == nullptr) {
      multiply(data_of<double>(buffers[0]), given, result);
    } else {
      const LinearMap<double> map(*call.stream, call.inputs, *call.results);
      const auto write = [&](std::size_t i, double slope) { result[i] = slope; };
      transposed ? map.pull(given, write) : map.push(given, write);
    }
    return product;
  }

  auto pullback(Capture& capture, const Tensor& v, const Tensors& x, const Tensor& /*y*/) const {
    const bool needs_x = !x.empty() && capture.needs(1);
    const bool keeps_x = needs_x || (!x.empty() && x[0].requires_grad());
    return [derivative = Derivative(capture, call, buffers, keeps_x ? x[0] : Tensor()),
            v = capture.save_if(needs_x, v),
            transposed = transposed](const Tensor& dy, Gradients& gradients) {
      if (gradients.needs(0)) gradients.add(0, derivative.times(dy, !transposed));
      if (!v) return;
      gradients.add(1, transposed ? derivative.curvature(*v, dy) : derivative.curvature(dy, *v));
    };
  }

 private:
  // A zero cotangent contributes zero here too, which matmul would not see to.
  void multiply(const double* jacobian, std::span<const double> v, std::span<double> result) const {
    std::ranges::fill(result, 0.0);
    for (std::size_t i = 0; i < call.outputs; ++i) {
      for (std::size_t j = 0; j < call.inputs; ++j) {
        result[transposed ? j : i] += product0(*jacobian++, v[transposed ? i : j]);
      }
    }
  }
};

Tensor Derivative::times(const Tensor& v, bool transposed) const {
  Tensors buffers;
  for (const Saved buffer : held_->buffers) buffers.push_back(*buffer);
  const bool is_tracked = held_->x && held_->x->requires_grad();
  return apply_builtin(JacobianProduct{held_->call, buffers, transposed}, v,
                       is_tracked ? Tensors{*held_->x} : Tensors());
}

/// y = f(x), for a flat x in f64.
struct ScalarFunctionRule {
  static constexpr auto name = detail::name;
  const std::shared_ptr<ScalarFunction>& function;

  struct Recorded {
    Linearisation call;
    Tensors buffers;
  };

  WithResidual<Tensor, Recorded> forward(Needs needs, const Tensor& x) const {
    const std::vector<double> point = x.to_vector();
    const auto stream = std::make_shared<Stream>(name, std::type_identity<double>());
    auto [shape, y] =
        function->call(needs(0) ? watched<double>(*stream, point) : flattened<Real>(point));
    close<Real>(*stream, y);
    Tensor values = tensor(values_of(y), shape, {.device = cpu()});
    if (!needs(0)) return {values, {}};

    const std::size_t m = y.size();
    const std::size_t n = point.size();
    Linearisation call{n, m, {}, function, {}, {}};
    const std::size_t stream_bytes = sizeof(Stream) + stream->saved_bytes() + m * sizeof(Real);
    const bool is_small =
        std::min(m, n) <= most_directions && m * n * sizeof(double) <= stream_bytes;
    // In a Jacobian, a cotangent of zero would hide the NaN of a tied eigenvector.
    if (m == 1 || (is_small && !stream->asks_for_uses() && !ImminentBackward::claim())) {
      const Tensor jacobian = allocate(name, m * n, f64, cpu());
      LinearMap<double>(*stream, n, y)
          .for_each_element(
              [matrix = elements_of(jacobian), n](std::size_t i, std::size_t j, double slope) {
                matrix[i * n + j] = slope;
              });
      return {values, {call, {jacobian}}};
    }
    call.stream = stream;
    call.results = std::make_shared<const std::vector<Real>>(std::move(y));
    return {values, {call, stream->release_buffers()}};
  }

  static auto pullback(Capture& capture, const Tensor& x, const Tensor& y,
                       const Recorded& recorded) {
    Linearisation call = recorded.call;
    if (x.requires_grad()) call.fingerprint = first_fingerprint(*call.function, x, y);
    const Derivative derivative(capture, std::move(call), recorded.buffers,
                                x.requires_grad() ? x : Tensor());
    return
        [derivative](const Tensor& dy) { return derivative.times(reshape(dy, dy.numel()), true); };
  }
};

}  // namespace

void throw_not_generic() {
  fail<TapeError>(name,
                  "for a second derivative the function must be generic in its number type, "
                  "but it takes only Real");
}

Tensor run_scalar(const std::shared_ptr<ScalarFunction>& function, std::span<const Tensor> inputs) {
  Tensors flat;
  DType widest = boolean;
  for (const Tensor& x : inputs) {
    require_host(name, x.device());
    widest = std::max(widest, x.dtype());
    flat.push_back(cast(x.dim() == 1 ? x : reshape(x, x.numel()), f64));
  }
  const auto region = [function](const Tensors& x) {
    return Tensors{apply_builtin(ScalarFunctionRule{function}, x[0])};
  };
  const Tensor y = call_rerunnable(name, {flat.size() == 1 ? flat[0] : cat(flat)}, region)[0];
  return widest == f32 ? cast(y, f32) : y;
}

}  // namespace leangrad::detail
