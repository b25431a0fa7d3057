#pragma once

#include "autodiff/tape/recording.hpp"
#include "leangrad/autodiff/memory_report.hpp"

namespace leangrad::detail {

/// Walks a tape and counts what it holds. Recording keeps no running totals, so it pays nothing.
MemoryReport audit(const Recording& recording);

/// The storage that each operation holds, counted as audit() counts it.
std::map<std::string, std::size_t> saved_by_operation(const Recording& recording);

void sort_largest_first(std::vector<MemoryRow>& rows);

}  // namespace leangrad::detail
