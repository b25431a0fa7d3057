#include "cpu/jit/loop_registers.hpp"

#include <algorithm>

namespace leangrad::detail {

Homes assign_homes(const LoopBody& body, int registers) {
  std::vector<int> reads_left(body.size());
  for (const VectorOp& each : body) {
    for (const int v : each.operands) {
      if (v != VectorOp::none) ++reads_left[v];
    }
  }

  Homes homes{std::vector<Homes::Home>(body.size())};
  int used = 0;
  const auto fresh = [&]() -> Homes::Home {
    if (used < registers) return {true, used++};
    return {false, homes.stack_slots++};
  };
  std::vector<int> released;
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i].is_invariant) continue;
    for (const int v : body[i].operands) {
      if (v == VectorOp::none || body[v].is_invariant) continue;
      if (--reads_left[v] == 0 && homes.of[v].is_register) released.push_back(homes.of[v].index);
    }
    if (body[i].is_effect()) continue;
    homes.of[i] = released.empty() ? fresh() : Homes::Home{true, released.back()};
    if (!released.empty()) released.pop_back();
  }
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i].is_total()) homes.of[i] = fresh();
  }
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i].is_invariant) homes.of[i] = fresh();
  }
  return homes;
}

}  // namespace leangrad::detail
