/// @file
/// The whole library, with Real as a scalar of Eigen 3.4 or 5, and conversions to and from its
/// matrices.
#pragma once

#include "leangrad/interop/eigen_containers.hpp"
#include "leangrad/interop/eigen_functions.hpp"
#include "leangrad/interop/eigen_rules.hpp"
#include "leangrad/interop/eigen_sparse.hpp"
#include "leangrad/interop/eigen_tensors.hpp"
#include "leangrad/interop/eigen_threads.hpp"
#include "leangrad/interop/eigen_traits.hpp"
#include "leangrad/interop/eigen_zeros.hpp"
#include "leangrad/interop/solvers/cholesky.hpp"
#include "leangrad/interop/solvers/direct.hpp"
#include "leangrad/interop/solvers/exponential.hpp"
#include "leangrad/interop/solvers/iterative.hpp"
#include "leangrad/interop/solvers/schur.hpp"
#include "leangrad/interop/solvers/self_adjoint.hpp"
#include "leangrad/interop/solvers/svd.hpp"
#include "leangrad/interop/solvers/umeyama.hpp"
#include "leangrad/leangrad.hpp"
