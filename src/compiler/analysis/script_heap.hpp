// The heap that a script itself takes, beside its constants and the kernels that plans share.
#pragma once

#include <cstddef>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

std::size_t record_bytes_of(const Script& script);

/// Gives back the room that passes have left in its lists.
void shrink_to_fit(Script& script);

}  // namespace leangrad::detail
