// How tables and charts name a row of a report.
#pragma once

#include <string>

#include "leangrad/autodiff/memory_report.hpp"

namespace leangrad::detail {

/// As in `encoder/relu [64, 256] (2 entries)`.
std::string row_label(const MemoryRow& row);

/// Its location, without the file's folder.
std::string short_location(const MemoryRow& row);

}  // namespace leangrad::detail
