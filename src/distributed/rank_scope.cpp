#include "distributed/rank_scope.hpp"

#include <algorithm>

#include "distributed/group.hpp"
#include "leangrad/core/creation.hpp"

namespace leangrad::detail {

void RankScope::note(const std::shared_ptr<Group>& group) {
  for (RankScope* each = current_; each != nullptr; each = each->outer_) {
    if (std::ranges::count(each->groups_, group) == 0) each->groups_.push_back(group);
  }
}

bool RankScope::any(bool says) const {
  for (const auto& group : groups_) {
    const auto vote = [&](const std::vector<Tensor>&) {
      return std::vector{scalar(says ? 1 : 0, {.device = cpu()})};
    };
    says = group->sum("Monitor", {}, vote)[0].item() > 0;
  }
  return says;
}

}  // namespace leangrad::detail
