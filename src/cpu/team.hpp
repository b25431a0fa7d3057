// OpenMP ends the process when it finds no memory or cannot start a thread, so the library asks the
// system first.
#pragma once

namespace leangrad::detail {

/// Whether this thread may call OpenMP, which allocates on the first call.
bool has_room_for_openmp() noexcept;

/// The size for this thread's next parallel region: `wanted` if the system has room, and otherwise
/// fewer. It may be up to `limit`, to keep threads that have started already.
int team_size(int wanted, int limit) noexcept;

}  // namespace leangrad::detail
