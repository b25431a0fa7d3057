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

  struct Kept {
    Replay replay;
    std::vector<Generator> generators;
    FirstRun first;

    std::size_t owned_bytes() const {
      return replay.owned_bytes + heap_bytes_of(generators) + first.owned_bytes();
    }

    Tensors backward(const Reverse& reverse, const Tensors& given) const {
      const auto run = [&](const Tensors& inputs) {
        Tensors tracked = run_on(replay, {inputs, generators});
        require_repeated(std::span(given).first(inputs.size()), tracked);
        return tracked;
      };
      return reverse(run, given);
    }

    void require_repeated(std::span<const Tensor> inputs, const Tensors& tracked) const {
      first.require_repeated(name, Fingerprint(tracked), inputs, [&](Tensors as_given) {
        const Frame before{std::move(as_given), generators};
        Frame frame = before;
        const Tensors plain = run_forward(name, replay, frame);
        require_only_rounding(name, replay, before, plain, tracked);
        return Fingerprint(plain);
      });
    }
  };

  Tensors forward(const Tensors& inputs) const {
    after = {inputs, before};
    return run_forward(name, replay, after);
  }

  Kept kept(const Tensors& inputs, const Tensors& outputs) const {
    return {replay, before, {inputs, Fingerprint(outputs)}};
  }
};

}  // namespace

Tensors run_checkpoint(const Replay& replay, const CallInputs& inputs, AnySkeleton& result) try {
  Frame after;
  Tensors outputs =
      apply_rerun(Checkpoint{replay, copies_of(inputs.generators), after}, inputs.tensors);
  catch_up(inputs.generators, after.generators);
  result = std::move(after.skeleton);
  return outputs;
} catch (const std::bad_alloc&) {
  throw_out_of_memory(Checkpoint::name);
}

}  // namespace leangrad::detail
