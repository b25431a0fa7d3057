// Mistakes that a backend could make, which the simulator must catch.
#include <future>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/memory/device_memory.hpp"
#include "cuda/on_gpu.hpp"
#include "cuda/runtime/libraries.hpp"

namespace {

namespace backend = lg::detail::gpu;

// A kernel whose thread i does `statement` to the array p.
std::string planted_source(const std::string& statement) {
  return "#include \"cuda/device/access.hpp\"\n"
         "typedef struct { double* p; } Arguments;\n"
         "KERNEL(Arguments) { const int i = threadIdx.x; " +
         statement + "; }\n";
}

void run_planted(const std::string& statement, const Tensor& array, std::int64_t threads) {
  const backend::Queue queue("planted", gpu);
  const void* p = lg::detail::Access::view(array)->data;
  queue.launch(queue.kernel_for(planted_source(statement)), 1, threads,
               std::as_bytes(std::span(&p, 1)));
}

Tensor unwritten(std::int64_t count) {
  return lg::detail::allocate("planted", count, lg::f64, gpu);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cuda_faults, BesideGpu, NEEDS_SIMULATOR)

BOOST_AUTO_TEST_CASE(a_host_read_of_device_memory) {
  const Tensor x = lg::ones(4, {.device = gpu});
  CHECK_THROWS(TypeError, "it runs only on the cpu", lg::detail::data_of<double>(x));
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(SIGSEGV, SIG_DFL);
    close(STDERR_FILENO);
    static_cast<void>(*reinterpret_cast<volatile const char*>(lg::detail::Access::view(x)->data));
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  BOOST_CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

BOOST_AUTO_TEST_CASE(an_access_out_of_bounds) {
  const Tensor x = unwritten(4);
  run_planted("store(a.p + i, i)", x, 4);
  CHECK_VALUES(x, {0, 1, 2, 3});
  CHECK_THROWS(DeviceError, "a write is out of bounds", run_planted("store(a.p + i, i)", x, 5));
  CHECK_THROWS(DeviceError, "a read is", run_planted("store(a.p + i, load(a.p + i - 1))", x, 4));
}

BOOST_AUTO_TEST_CASE(a_fault_of_a_held_kernel) {
  const Tensor x = unwritten(4);
  lg::detail::DeviceMemory& memory = lg::detail::device_memory("planted", gpu);
  const auto run_held = [&](std::int64_t last_threads) {
    memory.start_deferring("planted");
    for (int i = 0; i < 8; ++i) run_planted("store(a.p + i, i)", x, i < 7 ? 4 : last_threads);
    memory.finish_deferred("planted");
  };
  // The first run goes kernel by kernel, and the later ones as a graph.
  run_planted("store(a.p + i, i)", x, 4);
  for (int turn = 0; turn < 3; ++turn) {
    CHECK_THROWS(DeviceError, "a write is out of bounds", run_held(5));
    run_held(4);
    CHECK_VALUES(x, {0, 1, 2, 3});
  }
}

BOOST_AUTO_TEST_CASE(an_unwritten_output) {
  const Tensor x = unwritten(4);
  run_planted("store(a.p + i, i)", x, 3);
  CHECK_THROWS(DeviceError, "never written", x.to_vector());
  CHECK_THROWS(DeviceError, "never written", lg::sum(x));
}

BOOST_AUTO_TEST_CASE(a_wrong_leading_dimension) {
  const Tensor a = lg::eye(3, {.device = gpu});
  const Tensor b = lg::ones({2, 3}, {.device = gpu});
  const auto solve_with = [&](std::int64_t leading) {
    const backend::LibraryQueue queue("planted", gpu);
    const auto data = [](const Tensor& x) {
      return backend::elements_of<double>(*lg::detail::Access::view(x));
    };
    const double one = 1;
    queue.check(backend::cublas("planted").cublasDtrsm_64(
        queue.blas(), CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT,
        3, 2, &one, data(a), 3, data(b), leading));
  };
  solve_with(3);
  CHECK_THROWS(DeviceError, "a leading dimension must be at least the number of rows",
               solve_with(2));
  CHECK_THROWS(DeviceError, "out of bounds", solve_with(4));
}

BOOST_AUTO_TEST_CASE(a_use_across_streams_without_an_event) {
  const Tensor x = unwritten(4);
  // Another thread's stream, on which nothing announces its operands.
  const auto elsewhere = [](const std::string& statement, const Tensor& array) {
    std::async(std::launch::async, run_planted, statement, array, 4).get();
  };
  run_planted("store(a.p + i, i)", x, 4);
  CHECK_THROWS(DeviceError, "a read races with another stream",
               elsewhere("(void)load(a.p + i)", x));
  CHECK_THROWS(DeviceError, "a write races with another stream", elsewhere("store(a.p + i, 1)", x));
  lg::synchronize(gpu);
  elsewhere("(void)load(a.p + i)", x);
  CHECK_THROWS(DeviceError, "a write races", run_planted("store(a.p + i, 2)", x, 4));

  const backend::Queue queue("planted", gpu);
  CUdeviceptr block = 0;
  CUmemoryPool pool = nullptr;
  const CUmemPoolProps on_first_gpu = {};
  CUstream other = nullptr;
  queue.check(queue.gpu.api.cuMemPoolCreate(&pool, &on_first_gpu));
  queue.check(queue.gpu.api.cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  queue.check(queue.gpu.api.cuMemAllocFromPoolAsync(&block, 8, pool, other));
  CHECK_THROWS(DeviceError, "freed while a stream may still use it",
               queue.check(queue.gpu.api.cuMemFreeAsync(block, queue.stream.handle())));
  lg::synchronize(gpu);
}

BOOST_AUTO_TEST_CASE(a_mix_of_contexts) {
  const Tensor there = lg::ones(4, {.device = lg::cuda(1)});
  CHECK_THROWS(DeviceError, "a read is in the memory of another context",
               run_planted("(void)load(a.p + i)", there, 4));
  const backend::LibraryQueue first("planted", gpu);
  CUfunction kernel = first.kernel_for(planted_source(""));
  cublasHandle_t blas = first.blas();
  const backend::Queue second("planted", lg::cuda(1));
  const std::array<std::byte, 8> unused = {};
  CHECK_THROWS(DeviceError, "a stream is not of the current context",
               first.launch(kernel, 1, 1, unused));
  CHECK_THROWS(DeviceError, "a kernel is not of the current context",
               second.launch(kernel, 1, 1, unused));
  CHECK_THROWS(DeviceError, "the handle must be of the current context",
               second.check(backend::cublas("planted").cublasDgetrfBatched(blas, 1, nullptr, 1,
                                                                           nullptr, nullptr, 1)));
}

BOOST_AUTO_TEST_SUITE_END()
