// A region can read and write through indices, which a launch cannot. So a kernel that will be one
// gathers its operands, where it would compute a position for each element and look that up. And it
// adds its results to a *table* of sums, where it would store them for a scatter.
//
// Such a table is in f64, and has the elements of one index side by side. What is left of the
// scatter adds it to the target. So no step moves, and tiles take turns only at that addition.
// A scatter without a table may still become a kernel, which adds straight to its target.
#pragma once

#include <cstddef>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// The buffers must have been assigned, and are again. The script can then run only once it has its
/// regions. Returns how many programs it built.
std::size_t fuse_indexing(Script& script);

}  // namespace leangrad::detail
