#include "scalar/ties.hpp"

#include <utility>

#include "leangrad/scalar/real.hpp"

namespace leangrad::detail {
namespace {

constinit thread_local TieCounter* tie_counter = nullptr;

}  // namespace

TieCounter::TieCounter() : outer_(std::exchange(tie_counter, this)) {}

TieCounter::~TieCounter() { tie_counter = outer_; }

void note_tie(double value) noexcept {
  if (tie_counter != nullptr && tie_counter->count++ == 0) tie_counter->first_value = value;
}

}  // namespace leangrad::detail
