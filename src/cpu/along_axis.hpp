// The operations that run along one axis. Backend gives their meaning.
#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail {

void scan_along(const Scan& scan, const View& x, const View& links, const View& out);
void order_along(const Ordering& ordering, const View& x, const View& out);
void gather_along(int axis, const View& x, const View& index, const View& out);
void scatter_add_along(int axis, const View& x, const View& index, const View& out);
void recode_integers(const View& from, const View& to);

}  // namespace leangrad::detail
