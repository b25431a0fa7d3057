#include "cuda/runtime/disk_cache.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <tuple>
#include <vector>

#include <boost/crc.hpp>
#include <unistd.h>

namespace leangrad::detail::gpu {

namespace fs = std::filesystem;

namespace {

constexpr const char* kernel_extension = ".lgkernel";

// What comes before a value in its file.
std::string heading_of(const std::string& key, std::string_view value) {
  boost::crc_32_type crc;
  crc.process_bytes(value.data(), value.size());
  const std::uint32_t checksum = crc.checksum();
  return (key + '\0').append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

}  // namespace

fs::path DiskCache::usual_folder() {
  if (const char* chosen = std::getenv("LEANGRAD_CUDA_CACHE")) return chosen;
  for (const auto& [variable, rest] :
       {std::pair("XDG_CACHE_HOME", "leangrad"), std::pair("HOME", ".cache/leangrad")}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root == '/') return fs::path(root) / rest;
  }
  return {};
}

fs::path DiskCache::path_of(const std::string& key) const {
  return folder_ / (std::to_string(std::hash<std::string>()(key)) + kernel_extension);
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  std::error_code error;
  if (folder_.empty() || fs::file_size(path_of(key), error) > most_bytes_) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string_view all = contents.view();
  const std::string_view value = all.substr(std::min(heading_of(key, {}).size(), all.size()));
  if (value.empty() || !all.starts_with(heading_of(key, value))) return std::nullopt;
  return std::string(value);
}

void DiskCache::keep(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  std::string draft = (folder_ / "draft-XXXXXX").string() + kernel_extension;
  const int file =
      mkstemps(draft.data(), static_cast<int>(std::string_view(kernel_extension).size()));
  if (file < 0) return;
  const std::string contents = heading_of(key, value) + value;
  const bool is_written = write(file, contents.data(), contents.size()) == std::ssize(contents);
  if (close(file) != 0 || !is_written || std::rename(draft.c_str(), path_of(key).c_str()) != 0)
    fs::remove(draft, ignored);
}

void DiskCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator next(folder_, error), end; !error && next != end;
       next.increment(error)) {
    std::error_code gone;
    const std::uintmax_t size = next->file_size(gone);
    if (!gone && next->path().extension() == kernel_extension)
      files.emplace_back(next->last_write_time(gone), size, next->path());
  }
  std::ranges::sort(files, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [time, size, path] : files) {
    total += size;
    if (total > most_bytes_) fs::remove(path, error);
  }
}

}  // namespace leangrad::detail::gpu
