// Compiles kernels with the real NVRTC, which needs no GPU, and reports registers and spills.
//
//   compile_kernels [--cover | --each] ARCHITECTURE FOLDER
//
// It takes the kernels that are written by hand, and those that a run on the simulator has left in
// the cache FOLDER. --each lists them all. --cover skips a kernel if every line of it, but for its
// numbers, is in one that has been compiled.
#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "cuda/runtime/nvrtc.hpp"
#include "cuda/written_kernels.hpp"

namespace gpu = leangrad::detail::gpu;

namespace {

using Named = std::pair<std::string, std::string>;

// The shortest come first. The key of a file is a line about the compiler, and then the source.
std::vector<Named> sources_in(const std::string& folder) {
  std::vector<Named> sources;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(entry.path());
    std::string source;
    std::getline(file, source);
    std::getline(file, source, '\0');
    if (source.find("ForEach<") == std::string::npos)
      sources.emplace_back(entry.path().stem(), source);
  }
  gpu::for_each_written_kernel([&]<class Kernel>(const Kernel&) {
    sources.emplace_back(Kernel::name, gpu::source_of_written(Kernel::name));
  });
  std::ranges::sort(sources, {},
                    [](const Named& each) { return std::pair(each.second.size(), each.first); });
  return sources;
}

// A line counts together with the type that its kernel computes in.
bool has_new_line(const std::string& source, std::set<std::string>& seen) {
  const std::size_t before = seen.size();
  const std::string type = source.substr(std::min(source.find("typedef "), source.size()), 14);
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    std::string shape = type;
    for (std::size_t i = 0; i < line.size(); ++i) {
      const bool is_in_name = i + 1 < line.size() && std::isalpha(line[i + 1]) != 0;
      const bool follows_word =
          shape.ends_with("log") || shape.ends_with("log1") || shape.ends_with("atan");
      if (std::isdigit(line[i]) == 0 || is_in_name || follows_word) shape += line[i];
    }
    seen.insert(shape);
  }
  return seen.size() > before;
}

int number_before(const std::string& log, const char* words) {
  const std::size_t end = log.find(words);
  return std::stoi(log.substr(log.rfind(' ', end - 1) + 1));
}

void compile_all(const std::string& option, int architecture, const std::string& folder) {
  const std::vector<Named> sources = sources_in(folder);
  std::set<std::string> seen;
  std::size_t compiled = 0;
  std::size_t spilling = 0;
  int most_registers = 0;
  for (const auto& [name, source] : sources) {
    if (option == "--cover" && !has_new_line(source, seen)) continue;
    const std::string log = gpu::compile_source(name.c_str(), source, architecture).log;
    const int registers = number_before(log, " registers");
    const int spilled = number_before(log, " bytes spill stores");
    if (option == "--each" || spilled > 0)
      std::cout << name << ": " << registers << " registers, " << spilled << " bytes spilled\n";
    ++compiled;
    spilling += spilled > 0 ? 1 : 0;
    most_registers = std::max(most_registers, registers);
  }
  std::cout << "sm_" << architecture << ": compiled " << compiled << " of " << sources.size()
            << " kernels. They take at most " << most_registers << " registers, and " << spilling
            << " spill.\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 2) words.insert(words.begin(), "");
    compile_all(words.at(0), std::stoi(words.at(1)), words.at(2));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
