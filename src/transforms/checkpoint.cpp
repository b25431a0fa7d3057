#include "leangrad/transforms/checkpoint.hpp"

#include "transforms/replay.hpp"

namespace leangrad::detail {
namespace {

struct Checkpoint {
  static constexpr auto name = "checkpoint";
  const Replay& replay;
  const std::vector<Generator>& before;
  std::vector<Generator>& after;

  struct Memo {
    Replay replay;
    std::vector<Generator> generators;
    std::vector<Saved> inputs;
    std::vector<bool> needed;
    Fingerprint expected;
  };

  Tensors forward(const Tensors& inputs) const {
    Frame frame{inputs, before};
    Tensors outputs = run_forward(name, replay, frame);
    after = frame.generators;
    return outputs;
  }

  auto pullback(Capture& capture, const Tensors& inputs, const Tensors& outputs) const {
    Memo memo{replay, before, {}, {}, Fingerprint(outputs)};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      memo.inputs.push_back(capture.save(inputs[i]));
      memo.needed.push_back(capture.needs(i));
    }
    const std::size_t owned =
        replay.owned_bytes + heap_bytes_of(memo.generators) + heap_bytes_of(memo.inputs);
    return [memo = capture.keep(std::move(memo), owned)](const Tensors& dy) {
      Frame frame{{}, memo->generators};
      for (const Saved input : memo->inputs) frame.tensors.push_back(*input);
      return Reversal{name, memo->replay, memo->needed, &memo->expected}(
          std::move(frame), dy, Tensors(memo->inputs.size()));
    };
  }
};

}  // namespace

Tensors run_checkpoint(const Replay& replay, const ReplayArguments& arguments) try {
  std::vector<Generator> after;
  Tensors outputs =
      apply_builtin(Checkpoint{replay, copies_of(arguments.generators), after}, arguments.tensors);
  catch_up(arguments.generators, after);
  return outputs;
} catch (const std::bad_alloc&) {
  throw_out_of_memory(Checkpoint::name);
}

}  // namespace leangrad::detail
