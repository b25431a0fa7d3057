/// @file
/// The whole library, but for the headers that need Boost.
#pragma once

#include "leangrad/autodiff/apply.hpp"
#include "leangrad/autodiff/capture.hpp"
#include "leangrad/autodiff/gradients.hpp"
#include "leangrad/autodiff/memory_report.hpp"
#include "leangrad/autodiff/project_to.hpp"
#include "leangrad/autodiff/tape.hpp"
#include "leangrad/core/creation.hpp"
#include "leangrad/core/device.hpp"
#include "leangrad/core/dtype.hpp"
#include "leangrad/core/error.hpp"
#include "leangrad/core/memory.hpp"
#include "leangrad/core/operand.hpp"
#include "leangrad/core/shape.hpp"
#include "leangrad/core/tensor.hpp"
#include "leangrad/cpu/runtime.hpp"
#include "leangrad/distributions/bernoulli.hpp"
#include "leangrad/distributions/distribution.hpp"
#include "leangrad/distributions/normal.hpp"
#include "leangrad/kernel/expr.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/fuse.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "leangrad/optim/lbfgs.hpp"
#include "leangrad/random/generator.hpp"
#include "leangrad/transforms/grad.hpp"
#include "leangrad/transforms/jacobian.hpp"

/// Reverse-mode automatic differentiation that holds the fewest bytes it can.
namespace leangrad {}
