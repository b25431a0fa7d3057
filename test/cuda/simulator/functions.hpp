// The functions that a printed kernel may call.
#pragma once

#include <cstdint>
#include <string>

namespace simulator {

/// A line of C that gives a name to a function of this process.
template <class Function>
std::string declared(const std::string& result, const std::string& name,
                     const std::string& parameters, Function* function) {
  return "#define " + name + " ((" + result + "(*)(" + parameters + "))" +
         std::to_string(reinterpret_cast<std::uintptr_t>(function)) + "UL)\n";
}

/// Such lines for the backend's own functions, and for the host's in place of CUDA's.
std::string math_functions();

}  // namespace simulator
