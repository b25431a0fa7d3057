// The part of a .npy file before its elements: a signature, a version, and a Python dictionary.
#pragma once

#include <string>

#include "interop/file.hpp"
#include "leangrad/core/shape.hpp"

namespace leangrad::detail {

struct NpyHeader {
  std::string descr;  // A byte order, a kind and a size in bytes, such as "<f8".
  bool fortran_order = false;
  Shape shape;
};

NpyHeader read_npy_header(InputFile& file);
void write_npy_header(OutputFile& file, const NpyHeader& header);

}  // namespace leangrad::detail
