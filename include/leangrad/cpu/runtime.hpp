/// @file
/// Threads and instruction sets.
#pragma once

#include <string_view>
#include <vector>

namespace leangrad {

/// Sets the most threads that one operation uses, for the whole process. Results do not depend on
/// it.
///
/// The default is OpenMP's: `OMP_NUM_THREADS`, or else one for each core. An operation called from
/// inside an OpenMP parallel region stays on its caller's thread.
/// @throws DomainError If `threads` is below 1.
void set_num_threads(int threads);

/// The most threads that one operation uses. It is 1 in the child of a `fork`, if the parent has
/// ever had a second thread.
int get_num_threads();

/// The kernels in use: `baseline`, `avx2` or `avx512`.
///
/// They are the widest that the machine runs, unless the environment variable `LEANGRAD_ISA` names
/// others. If it names a set that is not available, every kernel throws DeviceError.
std::string_view instruction_set();

/// The instruction sets that are built in and that this machine runs, narrowest first.
std::vector<std::string_view> available_instruction_sets();

}  // namespace leangrad
