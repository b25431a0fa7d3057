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

/// Calls `visit(holding)` with each of an entry's holdings, and with the sources of its formulas.
/// Those come again for each use of a formula.
template <class Visit>
void for_each_holding(const Entry& entry, Visit visit) {
  for (Holding* held = entry.holdings; held != nullptr; held = held->next) {
    visit(*held);
    const SavedFormula* formula = formula_of(*held);
    for (Holding* source = formula != nullptr ? formula->sources : nullptr; source != nullptr;
         source = source->next)
      visit(*source);
  }
}

/// Calls `visit(view)` with the view that has the elements of each of those. A formula has none,
/// and a pullback may have taken them out of a holding. It allocates nothing.
template <class Visit>
void for_each_saved(const Entry& entry, Visit visit) {
  for_each_holding(entry, [&](const Holding& held) {
    const View* view = Access::view(held.tensor);
    if (view == nullptr) return;
    while (members_of(*view) != nullptr) view = members_of(*view);
    visit(*view);
  });
}

}  // namespace leangrad::detail
