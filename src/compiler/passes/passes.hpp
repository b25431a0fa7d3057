// The optimisations of a script, in the order in which they run. Up to the fusion, they depend on
// sizes only through which are equal, very short or far apart, so another batch size gives the same
// kernels.
#pragma once

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// Drops the steps that neither a result nor a check needs. It also trims open kernels.
void remove_dead_code(Script& script);

/// Makes a sequence of the small steps that a plain loop has recorded.
void roll_up_loops(Script& script);

/// Moves the work that is the same for every index of a sequence before that.
void hoist_out_of_sequences(Script& script);

/// Lets a step that repeats an earlier one use its results.
void merge_common_steps(Script& script);

/// Turns a sum into shifted slices, which is the gradient of a stencil, into a stencil too.
void turn_sums_into_stencils(Script& script);

/// Computes an array where pad or cat would copy it to.
void compute_parts_in_place(Script& script);

/// Keeps the later passes from changing the rounding of values that decide a sign or a comparison.
void pin_rounding(Script& script);

/// Gives each kernel a graph of its own, and a space without unit axes.
void open_kernels(Script& script);

struct LookupLimits {
  std::size_t least_tiled_bytes;  // A computed table of so many is left to be tiled.
  std::size_t constant_bytes;     // The most for all the counters along their other axes.
};

/// Makes a gather a kernel, so that it can fuse with those around it.
void turn_gathers_into_lookups(Script& script, LookupLimits limits);

/// Moves each step before the much larger kernels that it does not depend on, or it would part
/// them.
void hoist_small_steps(Script& script);

/// Merges kernels that loop over one space, and hands values between them in registers.
void fuse_kernels(Script& script);

/// Computes a value again in a later kernel where that holds fewer bytes than storing it.
void recompute_values(Script& script);

/// Takes out of each kernel the costly work that needs fewer elements than it has: on constants, on
/// what it broadcasts, and on a small table that it looks up. New constants take at most `bytes`.
void hoist_within_kernels(Script& script, std::size_t bytes);

/// Lays out an array whose rows are short column by column, so that vectors run along its long
/// axis.
void put_short_axes_first(Script& script);

/// Drops the fences, and puts the steps in another order if that holds fewer bytes.
void order_steps(Script& script);

/// Drops stored buffers and computes them again, until the peak is within `bytes` or falls no more.
void rematerialise(Script& script, std::size_t bytes);

/// Finds or builds the program of each kernel. Returns how many it built.
std::size_t close_kernels(Script& script);

/// Which of a script's buffers on the CPU lie in one block, which it holds while it runs.
enum class ScratchUse : std::uint8_t { small, all };

/// Lets each step write over what dies at it, and frees or reuses other buffers at their last use.
void assign_buffers(Script& script, ScratchUse use = ScratchUse::small);

}  // namespace leangrad::detail
