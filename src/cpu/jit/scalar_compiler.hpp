#pragma once

#include <memory>

#include "kernel/scalar_compiler.hpp"

namespace leangrad::detail {

/// It is null where no code can be generated.
std::unique_ptr<ScalarCompiler> make_scalar_compiler();

}  // namespace leangrad::detail
