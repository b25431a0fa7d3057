#include "cuda/runtime/disk_cache.hpp"

#include <fstream>

#include <sys/wait.h>
#include <unistd.h>

#include "support.hpp"

namespace {

using lg::detail::gpu::DiskCache;

struct CacheFolder {
  ~CacheFolder() { std::filesystem::remove_all(folder); }

  std::filesystem::path only_file() const {
    return std::filesystem::directory_iterator(folder)->path();
  }
  std::ptrdiff_t files() const {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("kernels-" + std::to_string(getpid()));
  DiskCache cache{folder};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cuda_disk_cache, CacheFolder)

BOOST_AUTO_TEST_CASE(any_damage_is_a_miss) {
  const std::string value("cu\0bin", 6);
  BOOST_CHECK(!cache.find("key"));
  cache.keep("key", value);
  BOOST_CHECK(cache.find("key") == value && !cache.find("other"));
  const std::uintmax_t size = std::filesystem::file_size(only_file());
  for (std::uintmax_t at = 0; at < size; ++at) {
    std::fstream(only_file(), std::ios::in | std::ios::out)
        .seekp(static_cast<std::streamoff>(at))
        .put('?');
    BOOST_CHECK(!cache.find("key"));
    cache.keep("key", value);
    std::filesystem::resize_file(only_file(), at);
    BOOST_CHECK(!cache.find("key"));
    cache.keep("key", value);
  }
}

BOOST_AUTO_TEST_CASE(a_folder_that_cannot_be_written_keeps_nothing) {
  for (const char* path : {"", "/dev/null/kernels"}) {
    const DiskCache broken(path);
    broken.keep("key", "value");
    broken.trim();
    BOOST_CHECK(!broken.find("key"));
  }
}

BOOST_AUTO_TEST_CASE(trimming_spares_other_files) {
  const DiskCache small(folder, 2500);
  for (const char* key : {"a", "b", "c", "d"}) small.keep(key, std::string(1000, 'x'));
  std::ofstream(folder / "notes.txt") << std::string(5000, 'x');
  small.trim();
  BOOST_CHECK_EQUAL(files(), 3);
}

BOOST_AUTO_TEST_CASE(a_reader_never_sees_half_of_another_process_s_file) {
  const std::array<std::string, 2> values = {std::string(100'000, 'a'), std::string(50'000, 'b')};
  cache.keep("key", values[0]);
  const pid_t child = fork();
  for (int i = 0; i < 100; ++i) {
    cache.keep("key", values[child == 0 ? 0 : 1]);
    if (child != 0) BOOST_CHECK(std::ranges::count(values, cache.find("key").value_or("")) == 1);
  }
  if (child == 0) _exit(0);
  waitpid(child, nullptr, 0);
  BOOST_CHECK_EQUAL(files(), 1);
}

BOOST_AUTO_TEST_SUITE_END()
