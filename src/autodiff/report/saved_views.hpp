// The elements that a tape entry has saved.
#pragma once

#include "autodiff/tape/entry.hpp"
#include "core/memory/storage.hpp"

namespace leangrad::detail {

/// What a stand-in of vmap is bound to, or null.
inline const View* members_of(const View& view) {
  return view.storage->symbol != nullptr ? Access::view(view.storage->symbol->members) : nullptr;
}

/// The view that `view` keeps alive, or null.
inline const View* held_by(const View& view) {
  return &view == view.storage ? members_of(view) : view.storage;
}

/// Calls `visit(view, logical_bytes)` with the view that has the elements of each saved tensor. A
/// pullback may have taken one out of its holding. It allocates nothing.
template <class Visit>
void for_each_saved(const Entry& entry, Visit visit) {
  for (const Holding* held = entry.holdings; held != nullptr; held = held->next) {
    const View* view = Access::view(held->tensor);
    if (view == nullptr) continue;
    std::int64_t numel = view->numel;
    for (const View* members = nullptr; (members = members_of(*view)) != nullptr; view = members)
      numel *= members->numel;
    visit(*view, bytes_for(numel, view->dtype));
  }
}

}  // namespace leangrad::detail
