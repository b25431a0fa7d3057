#pragma once

#include "kernel/primitive.hpp"

namespace leangrad::detail {

/// The scans of real numbers whose kind is `product`, `last_product` or `exponent`.
void scan_products(const primitive::Scan& scan, const View& x, const View& out);

}  // namespace leangrad::detail
