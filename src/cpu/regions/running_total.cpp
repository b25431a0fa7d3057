#include "cpu/regions/running_total.hpp"

#include <algorithm>
#include <bit>

namespace leangrad::detail {
namespace {

std::uint8_t lanes_for(int count) {
  return count > 1 ? MachineOp::whole_vector : MachineOp::scalar;
}

}  // namespace

RunningTotal::RunningTotal(BodyBuilder& build, Fold fold, std::int64_t stride)
    : build_(build),
      fold_(fold),
      dtype_(dtype_for(fold, build.dtype())),
      stride_(stride),
      depth_(build.depth()) {}

void RunningTotal::note(std::int64_t offset, std::span<const Lane> terms) {
  const InDType of_totals(build_, dtype_);
  const std::size_t most = lanes_in(dtype_);
  for (std::size_t i = 0; i < terms.size(); i += most) {
    const std::span<const Lane> some = terms.subspan(i, std::min(most, terms.size() - i));
    parts_[offset + static_cast<std::int64_t>(i) * stride_][static_cast<int>(some.size())]
        .noted.push_back(packed(build_, some));
  }
}

void RunningTotal::add_noted() {
  const InDType of_totals(build_, dtype_);
  for (auto& [offset, parts] : parts_) {
    for (auto& [count, part] : parts) {
      auto terms = std::exchange(part.noted, {});
      if (terms.empty()) continue;
      for (std::size_t i = 0; i + 1 < terms.size(); i += 2)
        terms.push_back(folded(terms[i], terms[i + 1]));
      if (build_.depth() == depth_) {
        part.value = folded(part.value, terms.back());
        continue;
      }
      if (part.variable == MachineOp::none)
        build_.set(part.variable = build_.add_variable(), identity(), depth_);
      build_.set(part.variable,
                 folded(build_.fetched(part.variable, lanes_for(count)), terms.back()));
    }
  }
}

void RunningTotal::store(RegionMemory& memory, const RegionArray& array, int cursor,
                         bool continues) && {
  const InDType of_totals(build_, dtype_);
  const auto store_run = [&](std::int64_t offset, std::int64_t stride, Lanes totals) {
    const auto count = static_cast<int>(totals.size());
    if (continues) {
      const Lanes earlier = memory.read(array, {cursor, offset}, stride, count);
      totals = lanes_of(
          build_, folded(packed(build_, span_of(earlier)), packed(build_, span_of(totals))), count);
    }
    memory.write(array, {cursor, offset}, stride, span_of(totals));
  };

  Lanes run;  // Of adjacent totals that were each taken across the lanes.
  for (const auto& [offset, parts] : parts_) {
    const int widest = parts.rbegin()->first;
    int total = MachineOp::none;
    for (const auto& [count, part] : parts)
      total = folded(total, padded(build_, finished(part, count), count, identity(), widest));
    if (stride_ != 0) {
      store_run(offset, stride_, lanes_of(build_, total, widest));
      continue;
    }
    run.push_back({across_lanes(total, widest), 0, dtype_});
    if (std::ssize(run) == lanes_in(dtype_) || !parts_.contains(offset + 1)) {
      const std::int64_t first = offset + 1 - std::ssize(run);
      store_run(first, 1, std::exchange(run, {}));
    }
  }
}

int RunningTotal::folded(int a, int b) {
  if (a == MachineOp::none || b == MachineOp::none) return std::max(a, b);
  return build_.result_of(function_of(fold_).opcode, a, b, b);
}

int RunningTotal::identity() { return build_.number(identity_of<double>(fold_)); }

int RunningTotal::finished(const Part& part, int count) {
  if (part.variable == MachineOp::none) return part.value;
  return folded(build_.fetched(part.variable, lanes_for(count)), part.value);
}

int RunningTotal::across_lanes(int value, int count) {
  while (count > 1) {
    const int half = static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)) / 2);
    const Lanes lanes = lanes_of(build_, value, count);
    const int low = packed(build_, span_of(lanes).first(half));
    const int high = packed(build_, span_of(lanes).subspan(half));
    value = folded(low, padded(build_, high, count - half, identity(), half));
    count = half;
  }
  return value;
}

}  // namespace leangrad::detail
