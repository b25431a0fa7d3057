#pragma once

#include "core/memory/storage.hpp"
#include "kernel/run.hpp"

namespace leangrad::detail {

/// The untracked result of a scan.
inline Tensor run_scan(const char* name, const primitive::Scan& scan, const Tensor& x,
                       const Tensor& links) {
  Shape shape = x.shape();
  if (scan.kind == primitive::Scan::Kind::last_product) shape[scan.axis] = 1;
  Tensor y = allocate(name, shape, x.dtype(), x.device());
  run_primitive(scan, {x, links}, {y});
  return y;
}

}  // namespace leangrad::detail
