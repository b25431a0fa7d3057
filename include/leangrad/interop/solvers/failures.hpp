/// @file
/// What Eigen's solvers throw for active numbers. Nothing here is public.
#pragma once

#include <cstddef>

namespace leangrad::detail::solvers {

[[noreturn]] void throw_not_computed(const char* solver);
[[noreturn]] void throw_not_square(const char* solver, std::ptrdiff_t rows, std::ptrdiff_t columns);
[[noreturn]] void throw_failed_factor(const char* solver);
[[noreturn]] void throw_wrong_guess(std::ptrdiff_t rows, std::ptrdiff_t columns,
                                    std::ptrdiff_t wanted_rows, std::ptrdiff_t wanted_columns);
[[noreturn]] void throw_unconverged(const char* solver, const char* solve, double error,
                                    double tolerance);
[[noreturn]] void throw_dependent_columns(const char* solver);
[[noreturn]] void throw_no_vectors(const char* solver);
[[noreturn]] void throw_tied_schur(const char* solver);
[[noreturn]] void throw_singular_pencil();
[[noreturn]] void throw_unlike_clouds();

}  // namespace leangrad::detail::solvers
