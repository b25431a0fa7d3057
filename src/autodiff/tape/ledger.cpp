#include "autodiff/tape/ledger.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "autodiff/tape/formula_search.hpp"
#include "autodiff/tape/lineage.hpp"
#include "core/layout.hpp"
#include "core/memory/pool.hpp"
#include "core/memory/storage.hpp"
#include "core/scope_exit.hpp"
#include "kernel/evaluate.hpp"

namespace leangrad::detail {
namespace {

// Under this size a buffer costs less than its account.
constexpr std::size_t least_accounted_bytes = 1024;
// A view is copied if that takes at most one part in this many of its buffer.
constexpr std::size_t least_saving = 4;
// Among more copies than this, only the last is looked at again.
constexpr std::size_t most_searched_copies = 16;

DType held_dtype(const View& view, Packing packing) {
  return view.dtype == boolean && packing == Packing::allowed ? packed_bits : view.dtype;
}

std::size_t copy_bytes(const View& view, DType dtype) {
  return bytes_for(view.contiguous ? view.numel : numel_of(distinct_shape(view)), dtype);
}

// An earlier copy of the same window, or null.
const Holding* copy_of(const BufferAccount& account, const View& view, DType dtype) {
  if (account.copies.empty()) return nullptr;
  const StorageWindow window = StorageWindow::of(view);
  const auto is_same = [&](const auto& copy) {
    return copy.second == window && copy.first->tensor.dtype() == dtype;
  };
  if (account.copies.size() > most_searched_copies) {
    const auto last = account.copies.find(account.last_copy);
    return last != account.copies.end() && is_same(*last) ? last->first : nullptr;
  }
  const auto found = std::ranges::find_if(account.copies, is_same);
  return found != account.copies.end() ? found->first : nullptr;
}

Holding& push_front(Holding*& list, Tensor x) {
  return *(list = new (Pool::allocate(sizeof(Holding))) Holding{std::move(x), list});
}

}  // namespace

std::size_t Ledger::cost(const View& view, Packing packing) {
  const std::size_t whole = view.storage->bytes;
  if (whole < least_accounted_bytes) return whole;
  const std::size_t part = copy_bytes(view, held_dtype(view, packing));
  return part <= whole / least_saving ? part : whole;
}

const BufferAccount* Ledger::account_of(const Storage& storage) const {
  const auto found = accounts_.find(storage.content_id.load());
  return found != accounts_.end() ? &found->second : nullptr;
}

std::size_t Ledger::added_bytes(std::span<const View* const> views) const {
  std::size_t total = 0;
  for (auto first = views.begin(); first != views.end(); ++first) {
    const Storage* storage = (*first)->storage;
    if (std::ranges::count(views.begin(), first, storage, &View::storage) > 0) continue;
    const BufferAccount* account = account_of(*storage);
    if (account != nullptr && account->pins > 0) continue;

    const std::size_t copied = account != nullptr ? account->copied_bytes : 0;
    std::size_t parts = 0;
    for (auto next = first; next != views.end(); ++next) {
      const View& view = **next;
      const auto is_same = [&](const View* other) {
        return other->data == view.data && other->shape == view.shape &&
               other->strides == view.strides;
      };
      if (view.storage == storage && std::none_of(first, next, is_same) &&
          (account == nullptr || !copy_of(*account, view, held_dtype(view, Packing::allowed))))
        parts += cost(view, Packing::allowed);
    }
    total += copied + parts > storage->bytes / 2 ? storage->bytes - copied : parts;
  }
  return total;
}

Holding& Ledger::hold(const char* operation, Tensor x, Packing packing, Holding*& list) {
  Holding& holding = push_front(list, std::move(x));
  if (Access::view(holding.tensor)->storage->bytes >= least_accounted_bytes)
    account_for(operation, holding, packing);
  return holding;
}

Holding& Ledger::save(const char* operation, Tensor x, Packing packing, Holding*& list) {
  Holding& holding = push_front(list, std::move(x));
  const std::size_t bytes = Access::view(holding.tensor)->storage->bytes;
  if (bytes >= least_accounted_bytes &&
      (bytes < least_formula_bytes || !try_formula(operation, holding, packing)))
    account_for(operation, holding, packing);
  return holding;
}

void Ledger::account_for(const char* operation, Holding& holding, Packing packing) {
  const View& view = *Access::view(holding.tensor);
  const std::uint64_t id = content_id(*view.storage);
  BufferAccount& account = accounts_.try_emplace(id, BufferAccount{id}).first->second;
  const bool is_pinned = account.pins > 0;
  holding.account = &account;
  ++account.pins;
  if (is_pinned) return;
  if (cost(view, packing) < view.storage->bytes) {
    copy(operation, holding, held_dtype(view, packing));
  } else {
    pin(holding);
  }
}

bool Ledger::try_formula(const char* operation, Holding& holding, Packing packing) {
  const View& view = *Access::view(holding.tensor);
  const Storage& storage = *view.storage;
  const Lineage* lineage = lineage_of(storage);
  // A formula gives the whole buffer, which a small part of it does not repay.
  if (lineage == nullptr || !is_floating_point(view.dtype) || cost(view, packing) < storage.bytes ||
      !are_formulas_on())
    return false;
  const BufferAccount* known = account_of(storage);
  if (known != nullptr && known->pins > 0) return false;

  std::unique_ptr<SavedFormula> made;
  const ScopeExit unless_taken([&] {
    if (made != nullptr) release(made->sources);
  });
  if (known == nullptr || known->formula == nullptr) {
    const std::optional<FoundFormula> found = find_formula(view, *lineage, *this);
    if (!found) return false;
    made = std::make_unique<SavedFormula>(SavedFormula{found->program, found->work, storage.shape,
                                                       storage.dtype, storage.device,
                                                       weak_reference(storage)});
    hold_sources(operation, span_of(found->inputs), *made);
  }
  SavedFormula& formula = made != nullptr ? *made : *known->formula;
  formula.uses.emplace(&holding, SavedFormula::Use{StorageWindow::of(view), formula.uses_made++});

  const std::uint64_t id = content_id(storage);
  holding.account = &accounts_.try_emplace(id, BufferAccount{id}).first->second;
  if (made != nullptr) {
    holding.account->formula = std::move(made);
    ++formulas_;
  }
  return true;
}

void Ledger::hold_sources(const char* operation, std::span<const Argument> inputs,
                          SavedFormula& formula) {
  formula.inputs.reserve(inputs.size());
  for (const Argument& input : inputs) {
    Holding* source = nullptr;
    if (input.view != nullptr)
      source = &hold(operation, Access::share(input.view), Packing::allowed, formula.sources);
    formula.inputs.push_back({source, input.number});
  }
}

void Ledger::copy(const char* operation, Holding& holding, DType dtype) {
  BufferAccount& account = *holding.account;
  const View& view = *Access::view(holding.tensor);

  Tensor elements;
  if (const Holding* same = copy_of(account, view, dtype)) {
    elements = untracked(same->tensor);
  } else if (account.copied_bytes + copy_bytes(view, dtype) > view.storage->bytes / 2) {
    return pin(holding);
  } else {
    elements = compact(operation, view, dtype);
    account.copied_bytes += elements.storage_bytes();
  }
  account.copies.emplace(&holding, StorageWindow::of(view));
  account.last_copy = &holding;
  --account.pins;
  holding.set_elements(std::move(elements));
}

// Once the buffer has to stay, its copies and its formula are waste, so they become views again.
void Ledger::pin(Holding& holding) {
  BufferAccount& account = *holding.account;
  const Storage& storage = *Access::view(holding.tensor)->storage;
  const auto turn_into_views = [&](auto& holdings, auto window_of) {
    for (; !holdings.empty(); ++account.pins) {
      const auto next = holdings.begin();
      next->first->set_elements(std::invoke(window_of, next->second).on(storage));
      holdings.erase(next);
    }
  };
  account.last_copy = nullptr;
  turn_into_views(account.copies, std::identity());
  account.copied_bytes = 0;
  if (account.formula == nullptr) return;
  turn_into_views(account.formula->uses, &SavedFormula::Use::window);
  release_formula(account);
}

void Ledger::release_formula(BufferAccount& account) noexcept {
  const std::unique_ptr<SavedFormula> formula = std::move(account.formula);
  --formulas_;
  release(formula->sources);
}

void Ledger::release(Holding* list) noexcept {
  while (list != nullptr) {
    Holding* holding = std::exchange(list, list->next);
    if (BufferAccount* account = holding->account) {
      if (account->formula != nullptr && account->formula->uses.erase(holding) > 0) {
        if (account->formula->uses.empty()) release_formula(*account);
      } else if (account->copies.erase(holding) == 0) {
        --account->pins;
      }
      if (account->last_copy == holding) account->last_copy = nullptr;
      if (account->pins == 0 && account->copies.empty() && account->formula == nullptr) {
        accounts_.erase(std::uint64_t{account->content_id});
      }
    }
    holding->~Holding();
    Pool::free(holding, sizeof(Holding));
  }
}

}  // namespace leangrad::detail
