// The work of one call, as steps that read and write windows on buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "kernel/record/step_recorder.hpp"
#include "kernel/scalar_compiler.hpp"
#include "leangrad/autodiff/apply.hpp"

namespace leangrad::detail {

inline constexpr std::size_t nowhere = std::numeric_limits<std::size_t>::max();

struct Buffer {
  enum class Origin : std::uint8_t { argument, constant, computed };

  Origin origin;
  Shape shape;
  DType dtype;
  Device device;
  Tensor constant = {};
  std::size_t slot = nowhere;            // Which argument it is, or where a replay holds it.
  std::size_t scratch_offset = nowhere;  // Or else where it lies among the small ones.
  // It is an extremum or its source, so a copy must not round differently.
  bool is_compared = false;

  std::size_t bytes() const;
};

/// An operand of a step: some elements of a buffer, or else a number.
struct Window {
  std::size_t buffer = nowhere;
  std::int64_t offset = 0;
  Shape shape = {};
  Strides strides = {};
  Scalar number = {};

  // These concern kernels.
  Value value = 0;             // What it feeds, or gets, in the graph.
  bool is_factorable = false;  // Whether its sum may be taken term by term.
  bool is_table = false;       // Whether a lookup reads on from this one element.

  bool is_number() const { return buffer == nowhere; }
  bool has_elements_of(const Window& other) const {
    return !is_number() && buffer == other.buffer && offset == other.offset &&
           shape == other.shape && strides == other.strides && is_table == other.is_table;
  }
};

struct Step {
  enum class Kind : std::uint8_t {
    kernel,
    pinned_kernel,  // No pass may change it.
    primitive,
    opaque,
    fence,
  };

  Kind kind;
  std::vector<const char*> names = {};
  std::vector<Window> reads = {};
  std::vector<Window> writes = {};
  std::vector<std::size_t> frees = {};  // The buffers that no later step uses.

  // A kernel runs `program`. The passes that change it work on `graph`.
  std::shared_ptr<const Program> program = nullptr;
  Graph graph = {};
  DType dtype = f64;
  Device device = cpu();
  Shape space = {};
  Fold fold = Fold::sum;

  Primitive primitive = {};
  Opaque opaque = nullptr;

  bool is_kernel() const { return kind == Kind::kernel; }

  template <class P>
  bool is() const {
    return kind == Kind::primitive && std::holds_alternative<P>(primitive);
  }
};

/// Machine code that does the steps [begin, end) at once. Only the last of them frees anything.
struct ScalarRegion {
  std::size_t begin, end;
  std::vector<std::size_t> buffers;  // Its bases after its own room and the scratch block.
};

struct Script {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Window> results;
  std::shared_ptr<const void> skeleton;  // Of the result.
  std::vector<std::uint64_t> advances;   // Of each generator.
  std::size_t scratch_bytes = 0;
  std::vector<ScalarRegion> regions;
  ScalarFunctions scalar_code;  // One function for each region.
  bool is_replayable = true;    // If it is not, it is empty.
};

/// Which steps touch one buffer. The results count as read after every step.
struct Uses {
  std::size_t writers = 0;
  std::size_t last_write = 0;
  std::size_t last_read = 0;

  bool is_settled_before(std::size_t step) const { return writers == 0 || last_write < step; }
};

std::vector<Uses> uses_of(const Script& script);

/// Two steps do the same to their reads if they agree in this, and in their program or primitive,
/// unless they run host code.
std::vector<std::int64_t> signature_of(const Script& script, const Step& step);

/// Whether two recordings of one function, from equal arguments, agree.
bool is_same_work(const Script& a, const Script& b);

/// Throws TapeError if a result is tracked.
std::vector<Tensor> call_untracked(const char* name, const Opaque& function,
                                   const std::vector<Tensor>& inputs);

}  // namespace leangrad::detail
