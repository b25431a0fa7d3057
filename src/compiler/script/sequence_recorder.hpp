// Records the body of a loop once, and adds the loop to the script that is being recorded.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compiler/script/forward.hpp"
#include "compiler/script/script.hpp"
#include "leangrad/random/generator.hpp"

namespace leangrad::detail {

/// The work of one index. Its arguments are those of its function, and then what that captured.
struct RecordedBody {
  Script script;
  Tensors captured;
};

/// It may overwrite a tensor of which it gets the only handle.
using BodyFunction = std::function<Tensors(Tensors arguments, std::vector<Generator>& generators)>;

/// The first `states` of the `examples` give only a shape, and the others a layout too. Throws
/// TapeError if the function does what no body can, as a call of a user's rule.
RecordedBody record_body(std::span<const Tensor> examples, std::span<const Generator> generators,
                         const BodyFunction& function, std::size_t states = 0);

bool is_same_body(const RecordedBody& a, const RecordedBody& b);

class SequenceBuilder {
 public:
  explicit SequenceBuilder(ScriptLoop given, Tensors ports = {})
      : loop(std::move(given)), ports_(std::move(ports)) {}

  // Each of these gives the number of a new port.

  std::size_t add_fixed(const Tensor& x) { return add(x, 0); }
  /// Index t gets `x[t]`.
  std::size_t add_rows(const Tensor& x);
  /// A copy of `initial`, which the sequence may write.
  std::size_t add_state(const Tensor& initial);

  /// A tensor for the sequence to write.
  static Tensor unwritten(const Shape& shape, DType dtype, Device device);

  const Tensor& port(std::size_t number) const { return ports_[number]; }

  /// The body as a script that reads its arguments from ports, and writes its results to ports.
  Script bound(RecordedBody body, std::vector<std::size_t> arguments,
               std::span<const std::size_t> results);

  void record() &&;

  ScriptLoop loop;

 private:
  std::size_t add(Tensor first, std::int64_t stride);

  Tensors ports_;
};

}  // namespace leangrad::detail
