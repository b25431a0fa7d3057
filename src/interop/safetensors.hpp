// The safetensors format: the length of a JSON header, that header, and the elements.
#pragma once

#include <map>
#include <span>
#include <string>

#include "interop/file.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

struct Safetensors {
  std::map<std::string, Tensor> tensors;  // Contiguous ones, in f32 or f64.
  std::map<std::string, std::string> metadata;
};

Safetensors read_safetensors(InputFile& file);
void write_safetensors(OutputFile& file, const Safetensors& contents);

/// The elements of a contiguous tensor.
std::span<std::byte> bytes_of(const Tensor& x);

}  // namespace leangrad::detail
