#include "autodiff/tape/scope.hpp"

#include <vector>

#include "leangrad/autodiff/memory_report.hpp"

namespace leangrad {
namespace {

// The references are weak, so a scope can end in any order and on any thread.
thread_local std::vector<std::weak_ptr<const std::shared_ptr<const std::string>>> open_scopes;

}  // namespace

std::shared_ptr<const std::string> detail::current_scope() noexcept {
  for (; has_scopes; has_scopes = !open_scopes.empty()) {
    if (const auto innermost = open_scopes.back().lock()) return *innermost;
    open_scopes.pop_back();
  }
  return nullptr;
}

Scope::Scope(std::string_view name) {
  const auto outer = detail::current_scope();
  std::string path = outer != nullptr ? *outer + '/' : std::string();
  token_ = std::make_shared<const std::shared_ptr<const std::string>>(
      std::make_shared<const std::string>(path.append(name)));
  open_scopes.emplace_back(token_);
  detail::has_scopes = true;
}

Scope::~Scope() {
  token_.reset();
  detail::current_scope();  // Drops it from the list.
}

}  // namespace leangrad
