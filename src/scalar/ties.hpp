// Notices comparisons of equal active values, where a branch may hide a derivative.
#pragma once

#include <cstddef>

namespace leangrad::detail {

/// Counts the ties on this thread while it lives.
class TieCounter {
 public:
  TieCounter();
  ~TieCounter();
  TieCounter(const TieCounter&) = delete;
  TieCounter& operator=(const TieCounter&) = delete;

  std::size_t count = 0;
  double first_value = 0;

 private:
  TieCounter* outer_;
};

}  // namespace leangrad::detail
