// Compiled kernels on disk, which any number of processes may share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace leangrad::detail::gpu {

/// A file appears whole or not at all, and holds its key and a checksum. One that is damaged is a
/// miss, and a folder that cannot be written only makes every lookup one.
class DiskCache {
 public:
  /// An empty path keeps nothing.
  explicit DiskCache(std::filesystem::path folder, std::uintmax_t most_bytes = 256U << 20U)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  /// LEANGRAD_CUDA_CACHE if it is set, or else a folder in the user's cache.
  static std::filesystem::path usual_folder();

  std::optional<std::string> find(const std::string& key) const;
  void keep(const std::string& key, const std::string& value) const;

  /// Removes the files that were written longest ago, until the rest fit.
  void trim() const;

 private:
  std::filesystem::path path_of(const std::string& key) const;

  std::filesystem::path folder_;
  std::uintmax_t most_bytes_;
};

}  // namespace leangrad::detail::gpu
