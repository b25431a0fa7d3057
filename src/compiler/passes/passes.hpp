// The optimisations of a script, in the order in which they run. Until the last two, none depends
// on a size, except through which sizes are equal or very short, so another batch size gives the
// same kernels.
#pragma once

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// Drops the steps that neither a result nor a check needs. It also trims open kernels.
void remove_dead_code(Script& script);

/// Lets a step that repeats an earlier one use its results.
void merge_common_steps(Script& script);

/// Keeps the later passes from changing the rounding of values that decide a sign or a comparison.
void pin_rounding(Script& script);

/// Gives each kernel a graph of its own, and a space without unit axes.
void open_kernels(Script& script);

/// Makes a gather a kernel, so that it can fuse with those around it.
void turn_gathers_into_lookups(Script& script);

/// Takes a last axis of up to four out of the kernels, where they total along it.
void unroll_short_axes(Script& script);

/// Merges kernels that loop over one space, and hands values between them in registers.
void fuse_kernels(Script& script);

/// Computes a value again in a later kernel where that holds fewer bytes than storing it.
void recompute_values(Script& script);

/// Finds or builds the program of each kernel. Returns how many it built.
std::size_t close_kernels(Script& script);

/// Frees each buffer at its last use, and packs the small ones into one block.
void assign_buffers(Script& script);

/// Makes machine code for each run of small kernels, where the system allows that.
void add_scalar_regions(Script& script);

}  // namespace leangrad::detail
