// Boost.Stacktrace's own lookups give one frame for an address. A user's lambda is often inlined
// between two of the library's functions, and would be lost. So this asks addr2line, as Boost can,
// but for all the frames, and for many addresses at once. Programs need to link nothing more.
#include "autodiff/report/source_frames.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <sstream>
#include <string_view>

#include "core/scope_exit.hpp"
#include "core/text.hpp"

#ifdef __linux__
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace leangrad::detail {

#ifdef __linux__
namespace {

/// The program, or one of its shared libraries.
struct LoadedModule {
  const char* path = nullptr;  // Empty for the program.
  std::uintptr_t base = 0;
};

LoadedModule module_at(const void* address) {
  struct Search {
    std::uintptr_t address;
    LoadedModule found;
  } search{reinterpret_cast<std::uintptr_t>(address), {}};
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
        auto& [wanted, found] = *static_cast<Search*>(data);
        for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (segment.p_type == PT_LOAD &&
              wanted - info->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
            found = {info->dlpi_name, info->dlpi_addr};
            return 1;
          }
        }
        return 0;
      },
      &search);
  return search.found;
}

bool is_language_runtime(std::string_view path) {
  return std::ranges::any_of(
      std::array{"/libc.so", "/libpthread.so", "/libstdc++.so", "/libc++.so"},
      [&](const char* name) { return path.find(name) != std::string_view::npos; });
}

// What a command prints, or nothing if it cannot be run. No shell sees its words.
std::string printed_by(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const bool has_started =
      posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  const ScopeExit finish([&] {
    close(ends[0]);
    while (has_started && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
  });

  std::string printed;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) != 0;) {
    if (count > 0) printed.append(buffer.data(), static_cast<std::size_t>(count));
    if (count < 0 && errno != EINTR) break;
  }
  return printed;
}

// The place is "file:line", perhaps with " (discriminator 1)". What is unknown is question marks.
SourceFrame parse_frame(const std::string& function, const std::string& place) {
  SourceFrame frame;
  if (function != "??") frame.function = function;
  if (const std::size_t colon = place.rfind(':'); colon != std::string::npos) {
    frame.line = std::strtoul(&place[colon + 1], nullptr, 10);
    if (!place.starts_with("??"))
      frame.file = std::filesystem::path(place.substr(0, colon)).lexically_normal();
  }
  return frame;
}

void look_up_in(const std::string& path, std::uintptr_t base,
                std::span<const void* const> addresses, SourceFrames& frames) {
  std::vector<std::string> command = {"llvm-addr2line", "-a", "-f", "-i", "-e", path};
  // A return address is just past its call, and may belong to the next line.
  for (const void* address : addresses)
    command.push_back(text_of(std::hex, reinterpret_cast<std::uintptr_t>(address) - base - 1));

  // LLVM's comes first, since GNU's misses some of the functions that clang has inlined.
  std::string printed = printed_by(command);
  if (printed.empty()) {
    command[0] = "addr2line";
    printed = printed_by(std::move(command));
  }

  // It prints each address, and then two lines for each of its frames.
  std::istringstream lines(printed);
  std::size_t seen = 0;
  for (std::string line, place; std::getline(lines, line);) {
    if (line.starts_with("0x")) {
      ++seen;
    } else if (std::getline(lines, place) && seen >= 1 && seen <= addresses.size()) {
      frames[addresses[seen - 1]].push_back(parse_frame(line, place));
    }
  }
}

void look_up_all(const std::set<const void*>& addresses, SourceFrames& frames) {
  constexpr std::size_t most_words = 4096;  // In one command.
  std::map<std::pair<std::string, std::uintptr_t>, std::vector<const void*>> by_module;
  for (const void* address : addresses) {
    const auto [path, base] = module_at(address);
    if (path == nullptr || is_language_runtime(path)) continue;
    by_module[{*path != '\0' ? path : text_of("/proc/", getpid(), "/exe"), base}].push_back(
        address);
  }
  for (const auto& [module, all] : by_module) {
    for (std::size_t i = 0; i < all.size(); i += most_words) {
      look_up_in(module.first, module.second,
                 std::span(all).subspan(i, std::min(most_words, all.size() - i)), frames);
    }
  }
}

}  // namespace
#endif

SourceFrames source_frames(const std::set<const void*>& return_addresses) {
  SourceFrames frames;
  for (const void* address : return_addresses) frames.try_emplace(address);
#ifdef __linux__
  look_up_all(return_addresses, frames);
#endif
  return frames;
}

}  // namespace leangrad::detail
