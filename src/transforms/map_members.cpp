#include "transforms/map_members.hpp"

#include <memory>
#include <utility>

#include "autodiff/rules/views.hpp"
#include "compiler/script/recorded_batch.hpp"
#include "core/fail.hpp"
#include "leangrad/ops/chunk.hpp"
#include "random/generator_access.hpp"

namespace leangrad::detail {
namespace {

using MemberFunction = std::function<std::vector<Tensor>(Frame&)>;

struct MappedCall {
  const MemberFunction& function;
  Frame& frame;
  const std::vector<bool>& mapped;
  std::int64_t members;
  bool is_recorded = false;

  std::vector<Tensor> as_one_batch() {
    const auto batch = std::make_shared<RecordedBatch>(members);
    for (const Generator& generator : frame.generators)
      batch->streams.push_back({GeneratorAccess::stream("vmap", generator)});
    std::vector<Tensor> stacked = batch->map([&] { return record(*batch); });
    for (std::size_t i = 0; i < frame.generators.size(); ++i)
      frame.generators[i].discard(batch->streams[i].calls_for_each *
                                  static_cast<std::uint64_t>(members));
    return stacked;
  }

  std::vector<MappedBatch::Result> record(RecordedBatch& batch) {
    Frame member{frame.tensors, {}};
    for (std::size_t i = 0; i < mapped.size(); ++i) {
      if (mapped[i]) member.tensors[i] = batch.member_of(frame.tensors[i]);
    }
    for (const Generator& generator : frame.generators)
      member.generators.push_back(
          GeneratorAccess::stand_in(generator, static_cast<int>(member.generators.size())));
    std::vector<MappedBatch::Result> results;
    for (Tensor& result : function(member)) results.push_back({std::move(result)});
    for (std::size_t i = 0; i < member.generators.size(); ++i)
      batch.streams[i].calls_for_each =
          GeneratorAccess::advance_of("vmap", member.generators[i], i);
    is_recorded = true;
    return results;
  }

  std::vector<Tensor> in_a_loop() const {
    Frame member = frame;
    std::vector<std::vector<Tensor>> columns;
    for (std::int64_t m = 0; m < members; ++m) {
      for (std::size_t i = 0; i < mapped.size(); ++i)
        member.tensors[i] = mapped[i] ? select_at(frame.tensors[i], 0, m) : frame.tensors[i];
      member.step = m;
      std::vector<Tensor> results = function(member);
      columns.resize(results.size());
      for (std::size_t k = 0; k < results.size(); ++k) {
        if (m > 0 && results[k].shape() != columns[k][0].shape()) {
          fail<ShapeError>("vmap",
                           "each member must give results of the same shapes, but member 0 gave ",
                           columns[k][0].shape(), " and member ", m, " gave ", results[k].shape());
        }
        columns[k].push_back(std::move(results[k]));
      }
    }
    std::vector<Tensor> stacked;
    for (std::vector<Tensor>& column : columns) stacked.push_back(stack(std::exchange(column, {})));
    frame.generators = member.generators;
    return stacked;
  }
};

}  // namespace

// What stops the recording may be only that a stand-in has no elements. If it is a real fault, the
// loop meets it again.
std::vector<Tensor> map_members(const MemberFunction& function, Frame& frame,
                                const std::vector<bool>& mapped, std::int64_t members) {
  MappedCall call{function, frame, mapped, members};
  try {
    return call.as_one_batch();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const TapeError&) {
    if (members == 0) throw;
  } catch (const Error&) {
    if (members == 0 || call.is_recorded) throw;
  }
  return call.in_a_loop();
}

}  // namespace leangrad::detail
