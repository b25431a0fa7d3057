// A solve as one entry of a tape. There are three rules: for the solution, for products with its
// Jacobian, and for products with its second derivative. Each one's pullback is written with the
// next, and the last has no derivative for the inputs.
//
// The solvers run as host steps, so compile and vmap record them as they do any other work.
#include <array>
#include <utility>

#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "kernel/record/step_recorder.hpp"
#include "kernel/run.hpp"
#include "leangrad/autodiff/rule.hpp"
#include "leangrad/ode/odeint.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/views.hpp"
#include "ode/adjoint.hpp"
#include "ode/sensitivities.hpp"

namespace leangrad::detail {
namespace ode {
namespace {

using Tensors = std::vector<Tensor>;
using Numbers = std::vector<double>;

/// The start, the parameters and the times, as vectors in f64. They are the first inputs of each
/// rule.
using Arguments = Tensors;
constexpr std::size_t argument_count = 3;

/// A problem, and which of its arguments any tape tracks. Derivatives have an element for each of
/// theirs.
struct Call {
  OdeProblem problem;
  std::array<bool, argument_count> is_tracked = {};

  std::array<std::size_t, argument_count> sizes() const {
    return {problem.states, problem.parameters, problem.times};
  }

  std::vector<std::size_t> varying() const {
    std::vector<std::size_t> indices;
    for (std::size_t k = 0, first = 0; k < argument_count; first += sizes()[k++]) {
      for (std::size_t j = 0; is_tracked[k] && j < sizes()[k]; ++j) indices.push_back(first + j);
    }
    return indices;
  }

  std::size_t varying_count() const {
    std::size_t count = 0;
    for (std::size_t k = 0; k < argument_count; ++k) count += is_tracked[k] ? sizes()[k] : 0;
    return count;
  }

  Numbers direction(const Numbers& rates) const { return direction_of(problem, varying(), rates); }
};

/// Runs `work(x, operands, results)` now or in each replay, where `x` has all the inputs.
template <class Work>
Tensors on_host(const Arguments& arguments, const Tensors& operands,
                const std::vector<Shape>& shapes, Work work) {
  const auto run = [work](Views reads, Views writes, RandomStream /*stream*/) {
    const StepRecorder::Scope pause(nullptr);
    Numbers x;
    std::vector<Numbers> given;
    for (std::size_t k = 0; k < reads.size(); ++k) {
      Numbers elements = Access::share(reads[k]).to_vector();
      if (k < argument_count) x.insert(x.end(), elements.begin(), elements.end());
      if (k >= argument_count) given.push_back(std::move(elements));
    }
    std::vector<std::span<double>> results;
    results.reserve(writes.size());
    for (const View* write : writes)
      results.emplace_back(reinterpret_cast<double*>(write->data), write->numel);
    work(x, given, results);
  };
  Tensors results;
  std::vector<const View*> reads;
  std::vector<const View*> writes;
  reads.reserve(arguments.size() + operands.size());
  writes.reserve(shapes.size());
  for (const Tensor& each : arguments) reads.push_back(Access::view(each));
  for (const Tensor& each : operands) reads.push_back(Access::view(each));
  for (const Shape& shape : shapes)
    writes.push_back(Access::view(results.emplace_back(allocate(name, shape, f64, cpu()))));
  run_on_views(primitive::Host{name, run}, reads, writes);
  return results;
}

/// What a solve leaves for its derivatives. Only forward sensitivities give the Jacobian.
struct Linearised {
  Tensor witness, jacobian;
};

/// All that on a tape. A Jacobian is enough, unless an older tape may differentiate it.
class SavedCall {
 public:
  SavedCall(Capture& capture, const Call& call, const Arguments& arguments, const Linearised& found,
            bool needs_curvature) {
    const bool reruns = needs_curvature || !found.jacobian.defined() ||
                        std::ranges::any_of(arguments, &Tensor::requires_grad);
    Held held{call,
              {},
              capture.save_if(reruns, found.witness),
              capture.save_if(found.jacobian.defined(), found.jacobian)};
    for (std::size_t k = 0; k < argument_count; ++k)
      held.arguments[k] = capture.save_if(reruns, arguments[k]);
    if (!reruns) held.call.problem.rhs = nullptr;
    held_ = capture.keep(std::move(held), reruns ? call.problem.rhs->bytes() : 0);
  }

  /// J v, or else J^T v.
  Tensor times(const Tensor& v, bool transposed) const;
  /// H[a, b], or else the gradient of a^T J b.
  Tensor curvature(const Tensor& a, const Tensor& b, bool transposed) const;

  /// Shares a gradient out among the arguments.
  void add(const Tensor& gradient, Gradients& gradients) const {
    const Call& call = held_->call;
    std::int64_t end = 0;
    for (std::size_t k = 0; k < argument_count; ++k) {
      if (!call.is_tracked[k]) continue;
      const std::int64_t first =
          std::exchange(end, end + static_cast<std::int64_t>(call.sizes()[k]));
      if (gradients.needs(k)) gradients.add(k, slice(gradient, 0, first, end));
    }
  }

 private:
  struct Held {
    Call call;
    std::array<Saved, argument_count> arguments;
    Saved witness, jacobian;
  };

  Arguments arguments() const {
    return {*held_->arguments[0], *held_->arguments[1], *held_->arguments[2]};
  }
  Linearised found() const {
    return {*held_->witness, held_->jacobian ? *held_->jacobian : Tensor()};
  }

  Kept<Held> held_;
};

bool needs_arguments(const auto& asked) {
  return asked.needs(0) || asked.needs(1) || asked.needs(2);
}

Tensor multiply(const Tensor& jacobian, const Tensor& v, bool transposed) {
  return transposed ? matmul(v, jacobian) : matmul(jacobian, v);
}

/// The gradient of w^T J u.
void pull_curvature(const Call& call, const std::vector<Jet>& x, const Numbers& w,
                    std::span<double> result) {
  const OdeProblem& problem = call.problem;
  const std::vector<std::size_t> varying = call.varying();
  std::vector<Jet> gradient(varying.size());
  if (takes_adjoint(problem, varying.size())) {
    solve_adjoint<Jet>(problem, x, varying, flattened<Jet>(w), gradient);
  } else {
    std::vector<Jet> y(w.size());
    std::vector<Jet> slopes(w.size() * varying.size());
    solve_forward<Jet>(problem, x, unit_directions(problem, varying), y, slopes);
    for (std::size_t i = 0; i < slopes.size(); ++i)
      gradient[i % varying.size()] += product0(slopes[i], w[i / varying.size()]);
  }
  std::ranges::transform(gradient, result.begin(),
                         [](const Jet& each) { return tangent_of(each); });
}

/// H[u, v].
void push_curvature(const Call& call, const std::vector<Jet>& x, const Numbers& v,
                    std::span<double> result) {
  std::vector<Jet> y(result.size());
  std::vector<Jet> slopes(result.size());
  solve_forward<Jet>(call.problem, x, {call.direction(v)}, y, slopes);
  std::ranges::transform(slopes, result.begin(), [](const Jet& each) { return tangent_of(each); });
}

/// The form w^T H[u, v] with two of its vectors given: (u, v), or (w, u) if it is `transposed`.
struct CurvatureProduct {
  static constexpr auto name = ode::name;
  const Call& call;
  const Linearised& found;
  bool transposed;

  Tensor forward(const Arguments& arguments, const Tensor& a, const Tensor& b) const {
    require_constant_times(call.problem, call.varying());
    const auto work = [call = call, product = transposed ? pull_curvature : push_curvature](
                          const Numbers& x, const auto& given, const auto& results) {
      require_unchanged(call.problem, x, given[0]);
      product(call, along(x, call.direction(given[2])), given[1], results[0]);
    };
    const Shape size = transposed ? call.varying_count() : call.problem.outputs();
    return on_host(arguments, {found.witness, a, b}, {size}, work)[0];
  }

  auto pullback(Capture& capture, const Arguments& arguments, const Tensor& a, const Tensor& b,
                const Tensor& /*y*/) const {
    return [saved = SavedCall(capture, call, arguments, found, true), a = capture.save(a),
            b = capture.save(b), transposed = transposed](const Tensor& dy, Gradients& gradients) {
      if (needs_arguments(gradients)) throw_third_ode_derivative();
      if (gradients.needs(3)) gradients.add(3, saved.curvature(dy, *b, !transposed));
      if (gradients.needs(4))
        gradients.add(4,
                      transposed ? saved.curvature(*a, dy, true) : saved.curvature(dy, *a, true));
    };
  }
};

/// J v, or J^T v.
struct SensitivityProduct {
  static constexpr auto name = ode::name;
  const Call& call;
  const Linearised& found;
  bool transposed;

  Tensor forward(const Arguments& arguments, const Tensor& v) const {
    if (found.jacobian.defined()) return multiply(found.jacobian, v, transposed);
    const auto work = [call = call, transposed = transposed](const Numbers& x, const auto& given,
                                                             const auto& results) {
      require_unchanged(call.problem, x, given[0]);
      if (transposed)
        return solve_adjoint<double>(call.problem, x, call.varying(), given[1], results[0]);
      Numbers y(results[0].size());
      solve_forward<double>(call.problem, x, {call.direction(given[1])}, y, results[0]);
    };
    const Shape size = transposed ? call.varying_count() : call.problem.outputs();
    return on_host(arguments, {found.witness, v}, {size}, work)[0];
  }

  auto pullback(Capture& capture, const Arguments& arguments, const Tensor& v,
                const Tensor& /*y*/) const {
    const bool needs_curvature = needs_arguments(capture);
    return [saved = SavedCall(capture, call, arguments, found, needs_curvature),
            v = capture.save_if(needs_curvature, v),
            transposed = transposed](const Tensor& dy, Gradients& gradients) {
      if (gradients.needs(3)) gradients.add(3, saved.times(dy, !transposed));
      if (!needs_arguments(gradients)) return;
      saved.add(transposed ? saved.curvature(*v, dy, true) : saved.curvature(dy, *v, true),
                gradients);
    };
  }
};

Tensor SavedCall::times(const Tensor& v, bool transposed) const {
  if (!held_->witness) return multiply(*held_->jacobian, v, transposed);
  return apply_builtin(SensitivityProduct{held_->call, found(), transposed}, arguments(), v);
}

Tensor SavedCall::curvature(const Tensor& a, const Tensor& b, bool transposed) const {
  return apply_builtin(CurvatureProduct{held_->call, {*held_->witness, {}}, transposed},
                       arguments(), a, b);
}

struct SolutionRule {
  static constexpr auto name = ode::name;
  const Call& call;

  WithResidual<Tensor, Linearised> forward(const Arguments& arguments) const {
    const OdeProblem& problem = call.problem;
    const std::size_t varying = call.varying_count();
    const bool has_witness = varying > 0;
    const bool has_jacobian = has_witness && !takes_adjoint(problem, varying);
    std::vector<Shape> shapes{Shape(problem.times, problem.states)};
    if (has_witness) shapes.emplace_back(witness_size(problem));
    if (has_jacobian) shapes.emplace_back(problem.outputs(), varying);

    const auto work = [call = call, has_witness, has_jacobian](
                          const Numbers& x, const auto& /*given*/, const auto& results) {
      const OdeProblem& problem = call.problem;
      if (has_jacobian) {
        solve_forward<double>(problem, x, unit_directions(problem, call.varying()), results[0],
                              results[2]);
      } else {
        solve_forward<double>(problem, x, {}, results[0], {});
      }
      if (has_witness) write_witness(problem, x, results[0].last(problem.states), results[1]);
    };
    Tensors results = on_host(arguments, {}, shapes, work);
    results.resize(3);
    return {results[0], {results[1], results[2]}};
  }

  auto pullback(Capture& capture, const Arguments& arguments, const Tensor& /*y*/,
                const Linearised& found) const {
    return [saved = SavedCall(capture, call, arguments, found, false)](const Tensor& dy,
                                                                       Gradients& gradients) {
      saved.add(saved.times(reshape(dy, dy.numel()), true), gradients);
    };
  }
};

void require_vector(const char* what, const Tensor& x) {
  if (x.dim() <= 1) return;
  fail<ShapeError>(name, what, " must be a vector, got shape ", x.shape(),
                   ". Use vmap for a batch");
}

}  // namespace
}  // namespace ode

OdeTensor::OdeTensor(const std::vector<double>& numbers)
    : tensor(leangrad::tensor(numbers, {.dtype = f64, .device = cpu()})) {}

Tensor solve_on_tensors(std::shared_ptr<RightHandSide> rhs, const OdeTensor& y0,
                        const OdeTensor& times, const OdeTensor& p, const OdeOptions& options) {
  using namespace ode;
  Arguments arguments;
  DType widest = boolean;
  for (const OdeTensor* argument : {&y0, &p, &times}) {
    const Tensor& x = argument->tensor;
    require_host(ode::name, view_of(ode::name, x).device);
    if (argument->has_dtype) widest = std::max(widest, x.dtype());
    arguments.push_back(cast(x.dim() == 1 ? x : reshape(x, x.numel()), f64));
  }
  require_vector("y0", y0.tensor);
  require_vector("the times", times.tensor);

  const auto size = [&](std::size_t k) { return static_cast<std::size_t>(arguments[k].numel()); };
  Call call{{std::move(rhs), size(0), size(1), size(2), options}};
  for (std::size_t k = 0; k < argument_count; ++k) {
    call.is_tracked[k] = arguments[k].requires_grad() && size(k) > 0 && call.problem.outputs() > 0;
    if (!call.is_tracked[k]) arguments[k] = untracked(arguments[k]);
  }
  const Tensor y = apply_builtin(SolutionRule{call}, arguments);
  return widest == f32 ? cast(y, f32) : y;
}

std::vector<double> constant_ode_argument(const Tensor& x) {
  require_host(ode::name, view_of(ode::name, x).device);
  if (x.requires_grad()) {
    fail<TapeError>(ode::name,
                    "beside active numbers a tensor must be constant, but it is tracked");
  }
  return x.to_vector();
}

}  // namespace leangrad::detail
