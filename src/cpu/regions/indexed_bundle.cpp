#include "cpu/regions/indexed_bundle.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/memory/storage.hpp"

namespace leangrad::detail {

void IndexedBundle::add_pack(Pack elements, Pack indices, int count) {
  rows_lie_along_lanes_ = indices.stride == 0;
  for (int lane = 0; lane < count; ++lane) {
    const ArrayElement index = indices.first + lane * indices.stride;
    auto row = std::ranges::find(rows_, index.key(), [](const Row& x) { return x.index.key(); });
    if (row == rows_.end()) row = rows_.insert(row, {index});
    row->elements.push_back({elements.first + lane * elements.stride, counts_.size(), lane});
  }
  counts_.push_back(count);
}

// Reads a row's index, and then visits its runs of adjacent elements.
template <class Visit>
void IndexedBundle::for_each_run(Row& row, std::size_t longest, const Visit& visit) {
  const Indexing indexing{
      static_cast<std::int32_t>(array_.access->last),
      static_cast<std::int32_t>(bytes_of_offset(array_.access->stride, array_.dtype))};
  memory_.read_by(
      {.kind = MachineOp::Kind::index, .immediate = std::bit_cast<std::uint64_t>(indexing)},
      indices_, row.index);
  std::ranges::stable_sort(row.elements, {}, [](const Element& each) { return each.at.offset; });
  for (std::span<const Element> rest = row.elements; !rest.empty();) {
    std::size_t length = 1;
    while (length < std::min(longest, rest.size()) &&
           rest[length].at.offset == rest[length - 1].at.offset + 1)
      ++length;
    visit(rest.first(length));
    rest = rest.subspan(length);
  }
}

int IndexedBundle::load(ArrayElement first, MachineOp::Kind kind, std::size_t lanes) {
  return memory_.read_by({.kind = kind,
                          .dtype = array_.dtype,
                          .lanes = static_cast<std::uint8_t>(lanes),
                          .place = {.is_indexed = true}},
                         array_, first);
}

Bundle IndexedBundle::gather() {
  using Kind = MachineOp::Kind;
  constexpr int none = MachineOp::none;
  // Transposing f32 takes as long as loading each element does.
  const int longest = rows_lie_along_lanes_ || array_.dtype == f64 ? lanes_in(array_.dtype) : 1;
  std::vector<Lanes> packs;
  for (const int count : counts_) packs.emplace_back(count, Lane{none, 0, array_.dtype});
  // A single element joins its pack at once, or there would be too few registers.
  Bundle singles(counts_.size(), none);
  for (Row& row : rows_) {
    for_each_run(row, longest, [&](std::span<const Element> run) {
      if (run.size() == 1) {
        const int value = load(run[0].at, Kind::broadcast, MachineOp::uniform);
        int& pack = singles[run[0].pack];
        pack = pack == none ? value : build_.op(Kind::merge, pack, value, none, 1U << run[0].lane);
        return;
      }
      const int value = load(run[0].at, Kind::load, run.size());
      for (int position = 0; const Element& each : run)
        packs[each.pack][each.lane] = {value, position++, array_.dtype};
    });
  }
  Bundle values;
  for (std::size_t i = 0; i < packs.size(); ++i) {
    for (int lane = 0; lane < counts_[i]; ++lane) {
      if (packs[i][lane].value == none)
        packs[i][lane] = lanes_of(build_, singles[i], counts_[i])[lane];
    }
    values.push_back(packed(build_, span_of(packs[i])));
  }
  return values;
}

void IndexedBundle::scatter_add(const Bundle& terms) {
  std::vector<Lanes> packs;
  for (std::size_t i = 0; i < terms.size(); ++i)
    packs.push_back(lanes_of(build_, terms[i], counts_[i]));
  const InDType of_totals(build_, array_.dtype);
  for (std::int64_t i = 0; Row & row : rows_) {
    const std::int64_t copy = i++ % array_.access->copies * array_.access->copy_stride;
    for_each_run(row, lanes_in(array_.dtype), [&](std::span<const Element> run) {
      Lanes lanes;
      for (const Element& each : run) lanes.push_back(packs[each.pack][each.lane]);
      const int term = packed(build_, span_of(lanes));
      const int earlier = load(run[0].at + copy, MachineOp::Kind::load, run.size());
      MachineOp store = build_[earlier];
      store.kind = MachineOp::Kind::store;
      store.operands[0] = build_.op(MachineOp::Kind::add, earlier, term);
      build_.effect(store);
    });
  }
  memory_.forget(array_.buffer);
}

}  // namespace leangrad::detail
