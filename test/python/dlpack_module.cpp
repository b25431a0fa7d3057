// A shared library through which dlpack_test.py hands real NumPy and PyTorch arrays to leangrad.
#include <string>

#include <leangrad/dlpack.hpp>

namespace lg = leangrad;

namespace {

std::string message;

template <class Work>
auto or_null(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const lg::Error& error) {
    message = error.what();
    return nullptr;
  }
}

}  // namespace

extern "C" {

lg::Tensor* take(DLManagedTensor* array, void* stream) {
  return or_null([&] { return new lg::Tensor(lg::from_dlpack(array, {.stream = stream})); });
}
DLManagedTensor* give(const lg::Tensor* x, void* stream) {
  return lg::to_dlpack(*x, {.stream = stream});
}
void drop(const lg::Tensor* x) { delete x; }

/// Of the sum of x sin x.
lg::Tensor* gradient(const lg::Tensor* x) {
  return new lg::Tensor(lg::grad([](const lg::Tensor& a) { return lg::sum(a * lg::sin(a)); })(*x));
}

std::size_t live_bytes() { return lg::memory_stats().live_bytes; }
std::size_t live_bytes_on_gpu() { return lg::memory_stats(lg::cuda(0)).live_bytes; }
const char* last_error() { return message.c_str(); }
}
