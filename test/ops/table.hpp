// One row tests an operation: its derivatives to second order in f64 and f32, and its saved bytes.
#pragma once

#include "support.hpp"

/// Where an argument's elements are drawn from.
struct Range {
  double low = -2;
  double high = 2;
};

struct OperationRow {
  const char* name;
  std::function<Tensor(const Tensors&)> apply;
  /// The most that it may save, in bits for each element of one f64 argument.
  double saved_bits;
  std::vector<Range> arguments = {{}};
};

/// Derivatives are checked on 3 x 4 arguments, and bytes on 1000 x 500 ones. On a GPU they are
/// compared with the CPU's.
void check_rows(const std::vector<OperationRow>& rows);

/// The function of a row. Its arguments are `x[0]`, `x[1]` and so on.
#define OF_X(...) [](const Tensors& x) -> Tensor { return __VA_ARGS__; }
