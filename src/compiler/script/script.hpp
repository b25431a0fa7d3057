// The work of one call, as steps that read and write windows on buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "core/layout.hpp"
#include "kernel/record/step_recorder.hpp"
#include "kernel/region_compiler.hpp"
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
  bool is_argument() const { return origin == Origin::argument; }
  bool is_computed() const { return origin == Origin::computed; }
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
  bool is_counter = false;     // Whether it holds 0, 1, 2, ... along its one axis.
  std::uint8_t access = 0;     // Which of its step's indexed accesses it has, from 1 on.

  bool is_number() const { return buffer == nowhere; }
  bool has_elements_of(const Window& other) const {
    return !is_number() && buffer == other.buffer && offset == other.offset &&
           shape == other.shape && strides == other.strides && is_table == other.is_table;
  }
};

struct ScriptLoop;

struct Step {
  enum class Kind : std::uint8_t {
    kernel,
    pinned_kernel,  // No pass may change it.
    primitive,
    opaque,
    loop,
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
  std::vector<IndexedAccess> accesses = {};  // Only a region can run a kernel that has any.

  Primitive primitive = {};
  Opaque opaque = nullptr;
  std::size_t opaque_bytes = 0;  // What that held beside its results, when it was recorded.
  std::shared_ptr<ScriptLoop> loop = nullptr;
  // Of a draw in a tile: how far one index of each loop around it moves it in its stream.
  std::vector<std::int64_t> position_strides = {};

  bool is_fused = false;   // Its program cannot say whose check has failed.
  bool is_repeat = false;  // It computes again what was not stored.
  // It must round as its repeats do, so it keeps even unused results. So must a pinned scatter.
  bool is_exact = false;
  bool is_verbatim = false;         // It is a sequence whose steps stay as they were recorded.
  bool decides_comparison = false;  // Otherwise it is pinned only for a root or a logarithm.

  bool is_kernel() const { return kind == Kind::kernel; }
  bool is_launch() const { return is_kernel() || kind == Kind::pinned_kernel; }

  /// Of a launch, whether it is open or not.
  const Graph& code() const { return graph.code.empty() ? program->graph() : graph; }
  bool is_total(const Window& write) const { return numel_of(write.shape) < numel_of(space); }

  /// Whether it may throw, or do anything else beside its writes.
  bool has_effects() const;

  /// The reads, and then the writes.
  std::size_t operands() const { return reads.size() + writes.size(); }
  Window& operand(std::size_t i) { return i < reads.size() ? reads[i] : writes[i - reads.size()]; }
  const Window& operand(std::size_t i) const {
    return i < reads.size() ? reads[i] : writes[i - reads.size()];
  }

  template <class P>
  bool is() const {
    return kind == Kind::primitive && std::holds_alternative<P>(primitive);
  }
};

/// Machine code that does the steps [begin, end) at once. Only the last of them frees anything.
struct StepRegion {
  std::size_t begin, end;
  std::vector<std::size_t> buffers;  // Its bases after the scratch block.
  bool repeats = false;              // It is the whole body of a sequence, with the loop inside it.

  // Or else it may do one row of a large kernel again and again, so that threads can share them.
  std::int64_t rows = 0;
  std::vector<std::int64_t> row_bytes = {};  // How far each of those bases moves.
};

struct Script {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Window> results;
  std::shared_ptr<const void> skeleton;  // Of the result.
  std::vector<std::uint64_t> advances;   // Of each generator.
  std::size_t scratch_bytes = 0;
  std::vector<StepRegion> regions;
  RegionCode region_code;     // One function for each region.
  bool is_replayable = true;  // If it is not, it is empty.
};

/// A script that runs for each tile, which is a range of indices of one axis. Its arguments are the
/// reads of its step, its *ports*, moved on to the tile. The step lists those that it writes among
/// both. A port that is no longer used is a number. The body knows a port's strides, so a pass may
/// move its elements, but not lay them out anew.
///
/// A *sequence* takes one index at a time, in order. So what one leaves in a port that does not
/// move is a state that is carried to the next.
struct ScriptLoop {
  enum class Order : std::uint8_t { any, ascending, descending };

  struct Port {
    std::int64_t stride;       // How many elements one index moves it on.
    bool accumulates = false;  // Whether all tiles add to it, which they do in their order.
  };

  /// A generator of a sequence's body. Each index starts it a fixed number of calls further on.
  struct Draws {
    RandomStream first;
    std::uint64_t calls_for_each = 0;

    bool operator==(const Draws&) const = default;
  };

  /// Two ports of a descending sequence that goes back over the states of an ascending one. Before
  /// each index, `state` is given its value, from the first and from those saved in `rows`.
  struct Checkpoints {
    std::size_t state, rows;  // The second shows only its first row.
    std::int64_t pitch;       // From one row to the next.
  };

  std::int64_t extent, tile;
  std::vector<Port> ports;
  Script body;
  // For the last tile, if that is shorter. With checkpoints, it takes their states one index on.
  Script rest = {};
  std::int64_t most_in_flight = 1;  // How many tiles may run at once, each with its own buffers.

  Order order = Order::any;
  std::vector<Draws> draws = {};
  std::vector<Checkpoints> checkpoints = {};
  std::int64_t slots = 0;  // How many rows each of those has.

  std::int64_t tiles() const { return divide_up(extent, tile); }
  bool is_sequence() const { return order != Order::any; }
};

inline bool is_sequence(const Step& step) {
  return step.loop != nullptr && step.loop->is_sequence();
}

/// Whether the step draws from a generator that is an argument of its script.
bool draws_from_argument(const Step& step);

/// Whether a launch rounds otherwise if it takes the terms of its totals in another order.
bool depends_on_order(const Step& launch);

/// Gives a loop's body the argument for a port, or finds the one that it has.
std::size_t argument_for(Script& body, std::size_t port, const Buffer& outer);

/// A step that copies, converts or fills. No pass changes it.
Step copy_step(const Script& script, std::vector<const char*> names, const Window& from,
               const Window& to);

/// All of a computed buffer.
Window whole_of(const Script& script, std::size_t buffer);

/// Adds a computed buffer, and gives all of it.
Window add_buffer(Script& script, const Shape& shape, DType dtype, Device device);

/// Which steps touch one buffer. The results count as read after every step.
struct Uses {
  std::size_t writers = 0;
  std::size_t last_write = 0;
  std::size_t last_read = 0;

  bool is_settled_before(std::size_t step) const { return writers == 0 || last_write < step; }
};

std::vector<Uses> uses_of(const Script& script);

/// Those of the first `count` steps that the windows are computed from. Unlike the removal of dead
/// code, it leaves out every other check.
Script steps_for(const Script& script, const std::vector<Window>& windows, std::size_t count);

/// Two steps do the same to their reads if they agree in this, and in their program or primitive,
/// unless they run host code.
std::vector<std::int64_t> signature_of(const Script& script, const Step& step);

/// For two whole buffers of one type. A stand-in is the same only as itself.
bool is_same_constant(const Tensor& a, const Tensor& b);

/// Whether two recordings of one function, from equal arguments, agree.
bool is_same_work(const Script& a, const Script& b);

/// Throws TapeError if a result is tracked.
std::vector<Tensor> call_untracked(const char* name, const Opaque& function,
                                   const std::vector<Tensor>& inputs);

}  // namespace leangrad::detail
