// Expected: would hide a Tensor from the ledger
#include <leangrad/leangrad.hpp>

auto keep(leangrad::Capture& capture, const std::vector<leangrad::Tensor>& tensors) {
  return capture.keep(tensors);
}
