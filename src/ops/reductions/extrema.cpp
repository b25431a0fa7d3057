// The largest and smallest elements, and the reductions of booleans, which are the same thing.
#include "autodiff/rules/pointwise.hpp"
#include "core/memory/storage.hpp"
#include "kernel/evaluate.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/operators.hpp"
#include "ops/reductions/reduction.hpp"

namespace leangrad {

using namespace detail;

namespace {

// One bit for each element, which is set where it is the extreme one.
Tensor winners(const char* name, const Tensor& x, const Tensor& extreme) {
  const Program& wins = static_program("winners", 2, [](std::span<const Expr> in) {
    return in[0] == in[1] || fn::not_equal(in[0], in[0]);
  });
  const ResultType type{&x.shape(), packed_bits};
  Tensor bits;
  evaluate({name,
            &wins,
            x.dtype(),
            x.shape(),
            std::array{Argument::of(x), Argument::of(extreme)},
            {&type, 1},
            x.device()},
           {&bits, 1});
  return bits;
}

struct Extreme {
  const char* name;
  const Reduction& over;
  Fold which;

  WithResidual<Tensor, Tensor> forward(Needs needs, const Tensor& x) const {
    const Tensor extreme = over.extreme(which, x);
    return {over.finish(extreme), needs(0) ? winners(name, x, extreme) : Tensor()};
  }

  auto pullback(Capture& capture, const Tensor& /*x*/, const Tensor& /*y*/,
                const Tensor& bits) const {
    return [bits = capture.save(bits), kept = PackedShape(over.kept)](const Tensor& dy) {
      const Shape shape = kept.unpack();
      const Tensor share = reshape_to("reshape", dy, shape) / sum_to("sum", *bits, shape, i64);
      return pointwise(program_of(fn::select), *bits, share, 0);
    };
  }
};

Tensor extreme_of(const Tensor& x, const Reduction& over, Fold which) {
  return apply_builtin(Extreme{over.name, over, which}, x);
}

Tensor truth_of(const Tensor& x, const Reduction& over, Fold which) {
  if (over.count == 0)
    return filled(over.shape, which == Fold::minimum ? 1 : 0, boolean, x.device());
  return over.finish(over.extreme(which, sum_to(over.name, x, x.shape(), boolean)));
}

}  // namespace

Tensor amax(const Tensor& x) { return extreme_of(x, {"amax", x}, Fold::maximum); }

Tensor amax(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme_of(x, {"amax", x, axes, options.keepdim}, Fold::maximum);
}

Tensor amin(const Tensor& x) { return extreme_of(x, {"amin", x}, Fold::minimum); }

Tensor amin(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme_of(x, {"amin", x, axes, options.keepdim}, Fold::minimum);
}

Tensor any(const Tensor& x) { return truth_of(x, {"any", x}, Fold::maximum); }

Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return truth_of(x, {"any", x, axes, options.keepdim}, Fold::maximum);
}

Tensor all(const Tensor& x) { return truth_of(x, {"all", x}, Fold::minimum); }

Tensor all(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return truth_of(x, {"all", x, axes, options.keepdim}, Fold::minimum);
}

}  // namespace leangrad
