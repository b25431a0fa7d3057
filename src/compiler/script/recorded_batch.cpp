#include "compiler/script/recorded_batch.hpp"

#include <algorithm>
#include <utility>

#include "autodiff/rules/views.hpp"
#include "autodiff/tape/tape_ref.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/script/script_recorder.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "leangrad/ops/chunk.hpp"

namespace leangrad::detail {
namespace {

// Calls an opaque function on each member of its stacked inputs.
Opaque for_each_member(const char* name, Opaque function) {
  return [name, function = std::move(function)](const std::vector<Tensor>& stacked) {
    std::vector<std::vector<Tensor>> columns;
    for (std::int64_t i = 0; i < stacked[0].size(0); ++i) {
      std::vector<Tensor> member;
      for (const Tensor& x : stacked) member.push_back(select_at(x, 0, i));
      member = call_untracked(name, function, member);
      if (i == 0) columns.resize(member.size());
      if (member.size() != columns.size())
        fail<ShapeError>(name, "it must give ", columns.size(),
                         " tensors for each member of vmap, got ", member.size());
      for (std::size_t k = 0; k < member.size(); ++k) columns[k].push_back(std::move(member[k]));
    }
    std::vector<Tensor> results;
    for (const std::vector<Tensor>& column : columns) results.push_back(stack(column));
    return results;
  };
}

class MemberRecorder final : public ScriptRecorder {
 public:
  MemberRecorder(const RecordedBatch& batch, const BatchRegion& own, bool takes_opaque_calls,
                 const void* stack_top)
      : ScriptRecorder("vmap", batch.id, stack_top),
        batch_(batch),
        takes_opaque_calls_(takes_opaque_calls) {
    region = &own;
  }

  std::vector<Tensor> run(const MappedBatch::Body& body) {
    std::vector<bool> is_summed;
    {
      const Scope scope(this);
      for (const auto& [member, sums] : body()) {
        script_.results.push_back(window_on(*Access::view(member)));
        is_summed.push_back(sums);
      }
    }
    return flush(std::move(is_summed));
  }

  // Such a call may read its inputs, so the steps so far must run first.
  using ScriptRecorder::record;
  std::vector<Tensor> record(const char* name, const std::vector<Tensor>& inputs,
                             Opaque opaque) override {
    if (!takes_opaque_calls_) abandon();
    if (std::ranges::none_of(inputs, [&](const Tensor& x) { return owns(Access::view(x)); })) {
      const Scope scope(outer);
      return call_opaque(name, inputs, opaque);
    }
    if (batch_.size == 0) {
      fail<ShapeError>(name,
                       "in vmap it needs at least one member, to show the shapes of its results");
    }
    for (const Tensor& input : inputs) script_.results.push_back(window_on(*Access::view(input)));
    std::vector<Tensor> results = flush(std::vector<bool>(inputs.size()));
    {
      const Scope scope(outer);
      results = call_opaque(name, results, for_each_member(name, std::move(opaque)));
    }
    for (Tensor& result : results) result = batch_.member_of(result);
    return results;
  }

 private:
  Buffer captured(const Storage& storage) override {
    if (owns(&storage))
      return {Buffer::Origin::argument, storage.shape, storage.dtype, storage.device,
              storage.symbol->members};
    return {Buffer::Origin::constant, storage.shape, storage.dtype, storage.device,
            Access::share(&storage)};
  }

  [[noreturn]] void abandon() override {
    has_refused = true;
    fail<TapeError>("vmap", "a function of the caller's own cannot be recorded here");
  }

  // Runs the steps so far, and binds the stand-ins that are still in use to their members.
  std::vector<Tensor> flush(std::vector<bool> is_summed) {
    if (has_refused) abandon();
    const std::size_t results = is_summed.size();
    std::vector<std::shared_ptr<const Symbol>> in_use;
    for (const auto& [weak, buffer] : computed_) {
      std::shared_ptr<const Symbol> symbol = weak.lock();
      if (symbol == nullptr) continue;
      in_use.push_back(std::move(symbol));
      script_.results.push_back({.buffer = buffer});
      is_summed.push_back(false);
    }
    Script script = take_script();
    remove_dead_code(script);
    // Until they are bound, those stand-ins name the buffers of a script that is gone.
    has_refused = true;
    const Scope scope(outer);
    std::vector<Tensor> values = run_batched(script, batch_.size, is_summed, batch_.streams);
    for (std::size_t i = 0; i < in_use.size(); ++i)
      in_use[i]->members = std::move(values[results + i]);
    has_refused = false;
    values.resize(results);
    return values;
  }

  const RecordedBatch& batch_;
  bool takes_opaque_calls_;
};

}  // namespace

std::vector<Tensor> RecordedBatch::record_and_run(const BatchRegion& region, const Body& body) {
  // A tape outside could not fall back to a loop, should it be unable to record a user's pullback.
  // And no step can run before it is known how many draws each member makes.
  const bool takes_opaque_calls =
      std::exchange(has_run_, true) || (!has_open_tape() && streams.empty());
  return MemberRecorder(*this, region, takes_opaque_calls, __builtin_frame_address(0)).run(body);
}

}  // namespace leangrad::detail
