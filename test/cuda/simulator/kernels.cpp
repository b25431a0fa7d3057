#include "cuda/simulator/kernels.hpp"

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/simulator/functions.hpp"
#include "cuda/simulator/memory.hpp"
#include "cuda/written_kernels.hpp"

namespace gpu = leangrad::detail::gpu;

namespace {

alignas(16) std::array<std::byte, 64> harmless;

bool is_aligned(const void* address, std::size_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(address) % std::min<std::size_t>(bytes, 8) == 0) return true;
  simulator::fault("an access is misaligned");
  return false;
}

}  // namespace

const void* gpu::readable(const void* address, std::size_t bytes) {
  const void* found = is_aligned(address, bytes) ? simulator::to_read(address, bytes) : nullptr;
  return found != nullptr ? found : std::memset(harmless.data(), 0, harmless.size());
}

void* gpu::writable(void* address, std::size_t bytes) {
  void* found = is_aligned(address, bytes) ? simulator::to_write(address, bytes) : nullptr;
  return found != nullptr ? found : harmless.data();
}

namespace simulator {
namespace {

// What hardware.cuh is to NVRTC.
constexpr const char* prelude = R"(
typedef struct { struct { unsigned x; } thread, block; } Position;
#define threadIdx position->thread
#define blockIdx position->block
#define KERNEL(Arguments) \
  const unsigned long argument_bytes = sizeof(Arguments); \
  void run(const Arguments* arguments, const Position* position)
#define CROWDED_KERNEL KERNEL
#define a (*arguments)
#define USING_LEANGRAD
#define infinity 1e999
#define load(address) (*(typeof(address))readable(address, sizeof *(address)))
#define load_unchanged load
#define settle(flags)
#define store(address, value) (*(typeof(address))writable(address, sizeof *(address)) = (value))
#define block_fold(total, fold, width, step) \
  _Generic(*(total), double: fold_reals, default: fold_integers)(total, fold, width, step)
)";

constexpr unsigned most_threads = 256;
constexpr std::size_t parameter_limit = 4096;  // Of the drivers before CUDA 12.1.

struct Position {
  unsigned thread, block;
};

constinit Position position = {};
constinit std::size_t folds_by_thread = 0;
constinit std::size_t folds_by_block = 0;

void store_bit(std::uint8_t* bytes, long long at, int is_set) {
  // A GPU writes whole words.
  if (!is_aligned(bytes, sizeof(unsigned)) || is_set == 0) return;
  gpu::store(bytes + at / 8, gpu::load(bytes + at / 8) | 1 << at % 8);
}

// Threads run in order, so the last of each group ends up with its total.
template <class T>
int block_fold(T* total, T (*fold)(T, T), long long width, long long step) {
  static auto& totals = *new std::vector<std::array<T, most_threads>>;
  if (totals.size() <= folds_by_thread) totals.resize(folds_by_thread + 1);
  const long long member = position.thread / step % width;
  T& shared = totals[folds_by_thread++][position.thread - member * step];
  *total = shared = member == 0 ? *total : fold(shared, *total);
  return member == width - 1 ? 1 : 0;
}

void run_printed(void (*run)(const void*, const Position*), const void* arguments, unsigned blocks,
                 unsigned threads) {
  // The last block goes first, as it may on a GPU.
  for (position.block = blocks; position.block-- > 0;) {
    for (position.thread = 0; position.thread < threads; ++position.thread) {
      folds_by_thread = 0;
      run(arguments, &position);
      if (position.thread > 0 && folds_by_thread != folds_by_block)
        fault("a thread misses a barrier");
      folds_by_block = folds_by_thread;
    }
  }
}

std::string as_c(const std::string& source) {
  static const auto& declarations = *new std::string(
      math_functions() +
      declared("void*", "readable", "const void*, unsigned long", gpu::readable) +
      declared("void*", "writable", "const void*, unsigned long", gpu::writable) +
      declared("void", "store_bit", "unsigned char*, long long, int", store_bit) +
      declared("int", "fold_reals", "double*, void*, long long, long long", block_fold<double>) +
      declared("int", "fold_integers", "long long*, void*, long long, long long",
               block_fold<long long>));
  std::string text = declarations + prelude;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);)
    text.append(line.starts_with("#include") ? "" : line) += '\n';
  return text;
}

bool run_tcc(const std::string& source, const std::string& library) {
  std::array<const char*, 8> words = {"tcc",          "-shared", "-nostdlib",     "-Werror",
                                      source.c_str(), "-o",      library.c_str(), nullptr};
  pid_t child = 0;
  int status = -1;
  return posix_spawnp(&child, words[0], nullptr, nullptr, const_cast<char**>(words.data()),
                      environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

Kernel compile_printed(const std::string& source) {
  static constinit int compiled = 0;
  std::string folder = std::filesystem::temp_directory_path() / "simulator-XXXXXX";
  void* library = nullptr;
  if (mkdtemp(folder.data()) != nullptr) {
    // dlopen knows a library by its name, so none may repeat.
    const std::string stem = folder + "/kernel" + std::to_string(compiled++);
    std::ofstream(stem + ".c") << as_c(source);
    if (run_tcc(stem + ".c", stem + ".so")) library = dlopen((stem + ".so").c_str(), RTLD_NOW);
    std::filesystem::remove_all(folder);
  }
  if (library == nullptr) {
    fault("TinyCC cannot compile this kernel:\n" + source);
    return {};
  }
  const std::size_t bytes = *static_cast<const std::size_t*>(dlsym(library, "argument_bytes"));
  if (bytes > parameter_limit) {
    fault("a kernel takes " + std::to_string(bytes) + " bytes of arguments");
    return {};
  }
  const auto run = reinterpret_cast<void (*)(const void*, const Position*)>(dlsym(library, "run"));
  return {std::bind_front(run_printed, run), bytes};
}

// The odd indices go upwards and then the even ones downwards, so no order can be relied on.
template <class Written>
void run_written(const void* arguments, unsigned /*blocks*/, unsigned /*threads*/) {
  const auto& [kernel, count] = *static_cast<const gpu::ForEach<Written>*>(arguments);
  for (gpu::Index i = 1; i < count; i += 2) kernel(i);
  for (gpu::Index i = (count - 1) / 2 * 2; i >= 0; i -= 2) kernel(i);
}

}  // namespace

Kernel load_kernel(const std::string& source) {
  Kernel found;
  gpu::for_each_written_kernel([&]<class Written>(const Written&) {
    if (source.find(std::string("ForEach<").append(Written::name).append(">")) != std::string::npos)
      found = {run_written<Written>, sizeof(gpu::ForEach<Written>)};
  });
  return found.run ? found : compile_printed(source);
}

}  // namespace simulator
