#include "cpu/regions/lanes.hpp"

#include <algorithm>
#include <bit>

namespace leangrad::detail {
namespace {

using Kind = MachineOp::Kind;

Permutation no_permutation() {
  Permutation sources;
  sources.fill(any_lane);
  return sources;
}

int permuted(BodyBuilder& build, int value, const Permutation& sources, std::uint8_t lanes) {
  return build.pure({Kind::permute,
                     build.dtype(),
                     lanes,
                     {value, MachineOp::none, MachineOp::none},
                     MachineOp::none,
                     std::bit_cast<std::uint64_t>(sources)});
}

// Conversions take four lanes at a time, and the builder makes each only once.
Lane converted(BodyBuilder& build, const Lane& from) {
  constexpr int four = lanes_in(f64);
  const DType wanted = build.dtype();
  if (from.dtype == wanted) return from;
  if (const std::optional<double> number = build.known(from.value, from.dtype))
    return {build.number(*number), 0, wanted};
  // Narrowing undoes widening.
  if (const MachineOp& source = build[from.value]; wanted == f32 && source.kind == Kind::convert)
    return {source.operands[0], from.position, f32};
  int value = from.value;
  if (from.position >= four) {
    const InDType singles(build, f32);
    value = permuted(build, value, {4, 5, 6, 7, 0, 1, 2, 3}, MachineOp::whole_vector);
  }
  return {build.op(Kind::convert, value), from.position % four, wanted};
}

// A value that has each of these lanes that come from `source` in its place.
int in_place(BodyBuilder& build, int source, std::span<const Lane> lanes) {
  if (!build[source].is_vector()) return source;
  Permutation sources = no_permutation();
  bool moves = false;
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    if (lanes[i].value != source) continue;
    sources.at(i) = static_cast<std::uint8_t>(lanes[i].position);
    moves = moves || sources[i] != i;
  }
  return moves ? permuted(build, source, sources, MachineOp::whole_vector) : source;
}

// Whether these are one lane of several vectors, which is a row of their transpose.
bool is_column(const BodyBuilder& build, const Lanes& lanes) {
  return build.dtype() == f64 && std::ranges::all_of(lanes, [&](const Lane& each) {
           return each.position == lanes[0].position && build[each.value].is_vector();
         });
}

// Four columns share their first steps, so they take eight instructions in all.
int transposed(BodyBuilder& build, const Lanes& column) {
  const auto position = static_cast<std::uint64_t>(column[0].position);
  const auto pair_from = [&](std::size_t i) {
    const int second = column[std::min(i + 1, column.size() - 1)].value;
    return build.op(Kind::interleave, column[i].value, second, MachineOp::none, position % 2);
  };
  const int low = pair_from(0);
  if (column.size() == 2 && position < 2) return low;
  const int high = column.size() > 2 ? pair_from(2) : low;
  return build.op(Kind::join_halves, low, high, MachineOp::none, position / 2);
}

}  // namespace

Lanes lanes_of(const BodyBuilder& build, int value, int count) {
  Lanes lanes;
  for (int i = 0; i < count; ++i)
    lanes.push_back({value, build[value].is_vector() ? i : 0, build.dtype()});
  return lanes;
}

int packed(BodyBuilder& build, std::span<const Lane> given) {
  Lanes lanes;
  for (const Lane& each : given) lanes.push_back(converted(build, each));
  if (const Lane first = lanes.at(0); std::ranges::count(lanes, first) == std::ssize(lanes)) {
    if (!build[first.value].is_vector()) return first.value;
    Permutation one = no_permutation();
    one[0] = static_cast<std::uint8_t>(first.position);
    return permuted(build, first.value, one, MachineOp::scalar);
  }
  if (is_column(build, lanes)) return transposed(build, lanes);
  int result = MachineOp::none;
  for (auto lane = lanes.begin(); lane != lanes.end(); ++lane) {
    if (std::ranges::find(lanes, lane->value, &Lane::value) != lane) continue;
    std::uint64_t taken = 0;
    for (std::size_t i = 0; i < lanes.size(); ++i)
      taken |= lanes[i].value == lane->value ? 1U << i : 0;
    const int part = in_place(build, lane->value, span_of(lanes));
    result = result == MachineOp::none
                 ? part
                 : build.op(Kind::merge, result, part, MachineOp::none, taken);
  }
  return result;
}

int padded(BodyBuilder& build, int value, int count, int filler, int wanted) {
  if (count >= wanted) return value;
  const unsigned rest = (1U << lanes_in(build.dtype())) - (1U << count);
  return build.op(Kind::merge, value, filler, MachineOp::none, rest);
}

}  // namespace leangrad::detail
