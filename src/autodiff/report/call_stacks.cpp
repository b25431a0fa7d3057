#include "autodiff/report/call_stacks.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <set>
#include <string_view>

#include <boost/core/demangle.hpp>
#include <boost/stacktrace/stacktrace.hpp>

#include "autodiff/report/source_frames.hpp"

namespace leangrad::detail {
namespace {

// The library's own calls are never this deep.
constexpr std::size_t most_frames = 128;

constexpr std::string_view this_file = "autodiff/report/call_stacks.cpp";

// A mangled name starts with its qualifiers, and then its outermost namespace.
bool is_library_symbol(std::string_view name) {
  if (!name.starts_with("_Z")) return false;
  name.remove_prefix(std::min(name.find_first_not_of("ZNKROL", 1), name.size()));
  return std::ranges::any_of(std::array{"8leangrad", "St", "9__gnu_cxx", "5boost"},
                             [&](const char* space) { return name.starts_with(space); });
}

bool is_library_file(const std::string& file, const std::string& source_folder) {
  if (!source_folder.empty() && file.starts_with(source_folder)) return true;
  return std::ranges::any_of(
      std::array{"/include/leangrad/", "/include/c++/", "/include/boost/"},
      [&](const char* folder) { return file.find(folder) != std::string::npos; });
}

// Without its parameters. A lambda goes by the function that it is written in.
std::string short_function_name(const std::string& symbol) {
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  std::string name = symbol.starts_with("_Z") ? boost::core::demangle(symbol.c_str()) : symbol;
  for (std::size_t at = 0; (at = name.find(unnamed)) != std::string::npos;)
    name.erase(at, unnamed.size());
  return name.substr(0, std::min(name.find('('), name.find("::{lambda")));
}

std::string first_users_frame(const std::vector<const void*>& stack, const SourceFrames& frames,
                              const std::string& source_folder) {
  for (const void* address : stack) {
    for (const SourceFrame& frame : frames.at(address)) {
      const auto& [function, file, line] = frame;
      if (function.empty() || function == "_start" || is_library_symbol(function)) continue;
      if (!is_library_file(file, source_folder))
        return line != 0 ? file + ':' + std::to_string(line) : short_function_name(function);
      // If a user's function is outermost and yet in such a file, the frames in between were lost.
      if (&frame == &frames.at(address).back() &&
          (function == "main" || function.starts_with("_Z")))
        return short_function_name(function);
    }
  }
  return {};
}

}  // namespace

void CallStacks::note(const Entry& entry) noexcept try {
  const boost::stacktrace::stacktrace trace(0, most_frames);
  std::vector<const void*> stack;
  stack.reserve(trace.size());
  for (const boost::stacktrace::frame& frame : trace) stack.push_back(frame.address());
  of_entry_[&entry] = &locations_[std::move(stack)];
} catch (const std::bad_alloc&) {
  // A missing location is better than a failed operation.
}

void CallStacks::resolve() {
  std::set<const void*> addresses;
  for (const auto& [stack, location] : locations_) {
    if (!location.is_resolved) addresses.insert(stack.begin(), stack.end());
  }
  if (addresses.empty()) return;
  // An address in this file shows where the library was compiled, if it has debug information.
  const void* here = reinterpret_cast<const char*>(&short_function_name) + 1;
  addresses.insert(here);
  const SourceFrames frames = source_frames(addresses);
  std::string source_folder;
  for (const SourceFrame& frame : frames.at(here)) {
    if (frame.file.ends_with(this_file))
      source_folder = frame.file.substr(0, frame.file.size() - this_file.size());
  }
  for (auto& [stack, location] : locations_) {
    if (!location.is_resolved) location = {first_users_frame(stack, frames, source_folder), true};
  }
}

std::string CallStacks::location_of(const Entry& entry) const {
  const auto found = of_entry_.find(&entry);
  return found != of_entry_.end() ? found->second->text : std::string();
}

}  // namespace leangrad::detail
