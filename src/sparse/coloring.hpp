// Graph coloring, by ColPack.
#pragma once

#include "leangrad/sparse/compression.hpp"

namespace leangrad::detail {

/// A color for each place across the lines, such that no line has one color twice. Colors count
/// from 0.
std::vector<int> color_across(const Sparsity& lines);

}  // namespace leangrad::detail
