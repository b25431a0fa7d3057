#pragma once

#include "autodiff/recording.hpp"
#include "leangrad/autodiff/memory_report.hpp"

namespace leangrad::detail {

/// Walks a tape and counts what it holds. Recording keeps no running totals, so it pays nothing.
MemoryReport audit(const Recording& recording);

}  // namespace leangrad::detail
