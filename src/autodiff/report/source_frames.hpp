// Turns return addresses into functions, files and lines.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace leangrad::detail {

/// What is not known is empty or zero.
struct SourceFrame {
  std::string function;  // Mangled, unless the debug information has only a plain name.
  std::string file;
  std::size_t line = 0;
};

/// The calls at each address, innermost first. There are several where functions were inlined.
using SourceFrames = std::map<const void*, std::vector<SourceFrame>>;

/// An address in the C or C++ runtime has no frames, and nor has any if addr2line cannot be run.
SourceFrames source_frames(const std::set<const void*>& return_addresses);

}  // namespace leangrad::detail
