#include "leangrad/transforms/checkpoint.hpp"

#include "compiler/run/fingerprint.hpp"
#include "transforms/replay.hpp"
#include "transforms/tracking_gap.hpp"

namespace leangrad::detail {
namespace {

struct Checkpoint {
  static constexpr auto name = "checkpoint";
  const Replay& replay;
  const std::vector<Generator>& before;
  Frame& after;

  struct Memo {
    Replay replay;
    std::vector<Generator> generators;
    std::vector<Saved> inputs;
    std::vector<bool> needed;
    FirstRun first;

    Tensors backward(const Tensors& dy) const {
      Tensors given;
      for (const Saved input : inputs) given.push_back(*input);
      const auto verify = [&](const Tensors& tracked) {
        first.require_repeated(name, Fingerprint(tracked), given, [&](Tensors as_given) {
          const Frame before{std::move(as_given), generators};
          Frame frame = before;
          const Tensors plain = run_forward(name, replay, frame);
          require_only_rounding(name, replay, before, plain, tracked);
          return Fingerprint(plain);
        });
      };
      return Reversal{name, replay, needed, verify}({given, generators}, dy, Tensors(given.size()));
    }
  };

  Tensors forward(const Tensors& inputs) const {
    Frame frame{inputs, before};
    Tensors outputs = run_forward(name, replay, frame);
    after = {{}, std::move(frame.generators), 0, std::move(frame.skeleton)};
    return outputs;
  }

  auto pullback(Capture& capture, const Tensors& inputs, const Tensors& outputs) const {
    Memo memo{replay, before, {}, {}, {inputs, Fingerprint(outputs)}};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      memo.inputs.push_back(capture.save(inputs[i]));
      memo.needed.push_back(capture.needs(i));
    }
    const std::size_t owned = replay.owned_bytes + heap_bytes_of(memo.generators) +
                              heap_bytes_of(memo.inputs) + memo.first.owned_bytes();
    return [memo = capture.keep(std::move(memo), owned)](const Tensors& dy) {
      return memo->backward(dy);
    };
  }
};

}  // namespace

Tensors run_checkpoint(const Replay& replay, const CallInputs& inputs, AnySkeleton& result) try {
  Frame after;
  Tensors outputs =
      apply_builtin(Checkpoint{replay, copies_of(inputs.generators), after}, inputs.tensors);
  catch_up(inputs.generators, after.generators);
  result = std::move(after.skeleton);
  return outputs;
} catch (const std::bad_alloc&) {
  throw_out_of_memory(Checkpoint::name);
}

}  // namespace leangrad::detail
