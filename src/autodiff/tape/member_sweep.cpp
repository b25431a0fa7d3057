// The part of a backward pass that goes through one region of vmap.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "autodiff/tape/batch.hpp"
#include "autodiff/tape/sweep.hpp"

namespace leangrad::detail {

/// The cotangents of one member. They lie apart from the tape, which stays as it was if this fails.
class MemberCotangents {
 public:
  Tensor& of(Node& node) {
    const auto [known, is_new] = totals_.try_emplace(&node);
    if (is_new) reached.push_back(&node);
    return known->second;
  }

  std::vector<Node*> reached;  // In a fixed order.

 private:
  std::unordered_map<const Node*, Tensor> totals_;
};

namespace {

// The entries from `newest` on whose pullbacks run for each member of the region.
std::vector<Entry*> entries_of(const BatchRegion& region, Entry* newest) {
  const auto lies_in_region = [&](const Entry& entry) {
    return find_region(entry.region.get(),
                       [&](const BatchRegion& each) { return &each == &region; });
  };
  std::vector<Entry*> entries;
  for (Entry* entry = newest; entry != nullptr && lies_in_region(*entry); entry = entry->older) {
    if (runs_in(region, *entry)) entries.push_back(entry);
  }
  return entries;
}

}  // namespace

Tensor& Sweep::member_cotangent_of(Node& node) { return members_->of(node); }

void Sweep::pull_back_region(const BatchRegion& region) {
  MappedBatch& batch = *region.batch;
  const std::vector<Entry*> entries = entries_of(region, entry_);
  std::vector<Node*> targets;

  std::vector<Tensor> leaving = batch.map([&] {
    MemberCotangents cotangents;
    Sweep member(recording_, Entries::kept);
    member.members_ = &cotangents;
    for (Entry* entry : entries) {
      for (Node& node : entry->nodes()) {
        if (const Tensor& dy = cotangent_of(node); dy.defined())
          cotangents.of(node) = batch.member_of(dy);
      }
    }
    for (Entry* entry : entries) member.pull_back_member(*entry);

    // What the members share gets the sum of their gradients.
    std::vector<MappedBatch::Result> results;
    for (Node* node : cotangents.reached) {
      if (!cotangents.of(*node).defined()) continue;
      targets.push_back(node);
      results.push_back({cotangents.of(*node), !varies_in(batch, *node)});
    }
    return results;
  });

  pending_.reserve(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i)
    pending_.emplace_back(targets[i], std::move(leaving[i]));
  for (Entry* entry : entries) {
    for (Node& node : entry->nodes()) cotangent_of(node) = {};
  }
}

void Sweep::pull_back_member(Entry& entry) {
  entry_ = &entry;
  const auto has_cotangent = [&](Node& node) { return cotangent_of(node).defined(); };
  if (std::ranges::none_of(entry.nodes(), has_cotangent)) return;
  if (const BatchRegion* inner = region_to_open(entry)) {
    pull_back_region(*inner);
  } else {
    std::vector<Tensor> cotangents;
    for (Node& node : entry.nodes()) cotangents.push_back(std::move(cotangent_of(node)));
    pull_back(cotangents);
  }
  add_pending();
}

}  // namespace leangrad::detail
