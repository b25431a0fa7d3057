#include "sparse/sparsity.hpp"

#include <algorithm>
#include <climits>
#include <iterator>
#include <numeric>
#include <string_view>

#include <boost/container_hash/hash.hpp>

#include "core/fail.hpp"

namespace leangrad::detail {
namespace {

void require_indexable(const char* operation, std::size_t entries) {
  if (entries > INT_MAX) {
    fail<ShapeError>(operation, "a pattern holds at most ", INT_MAX, " entries, got more");
  }
}

std::uint32_t node_index(const Real& y) { return index_of(ChainRule<Real>::node(y)); }

/// The inputs that each node depends on.
///
/// Listing them for every node would make a long sum quadratic, and searching from every output
/// would repeat work that the outputs share. So short lists are made at once, and a search goes
/// through the other nodes until it meets a list.
class Dependencies {
 public:
  Dependencies(const Stream& stream, std::size_t inputs, std::size_t longest_list)
      : operation_(stream.operation()),
        longest_list_(longest_list),
        sets_(stream.nodes()),
        pool_(inputs),
        both_(2 * longest_list) {
    std::iota(pool_.begin(), pool_.end(), 0);
    for (std::uint32_t j = 0; j < inputs; ++j) sets_[first_input + j] = {j, 1};
    for (std::size_t i = 0; i < stream.end().runs; ++i) {
      const Stream::Run& run = stream.run(i);
      std::uint32_t node = run.first;
      for (const auto [a, b] : run.statements) sets_[node++] = join(index_of(a), index_of(b));
      if (run.rule != nullptr) add_rule(*run.rule, node);
    }
    node_visits_.resize(sets_.size());
    input_visits_.resize(inputs);
  }

  /// Lists them for some nodes, in rising order, since that shortens the searches from newer ones.
  /// It gives up once those have cost more than far longer lists would.
  bool complete(std::span<const std::uint32_t> nodes) {
    return std::ranges::all_of(nodes, [&](std::uint32_t node) {
      search_from(node);
      return visits_ <= longest_list_ * sets_.size();
    });
  }

  std::span<const int> list(std::uint32_t node) const {
    return {pool_.data() + sets_[node].first, sets_[node].second};
  }

 private:
  void search_from(std::uint32_t node) {
    if (!sets_[node].is_union) return;
    const std::size_t begin = pool_.size();
    for (pending_ = {node}; !pending_.empty();) {
      const Set set = sets_[pending_.back()];
      pending_.pop_back();
      if (set.is_union) {
        ++visits_;
        for (const std::uint32_t part : {set.first, std::uint32_t{set.second}}) {
          if (std::exchange(node_visits_[part], node) != node) pending_.push_back(part);
        }
      } else {
        for (std::uint32_t k = set.first; k < set.first + set.second; ++k) {
          const int input = pool_[k];
          if (std::exchange(input_visits_[input], node) != node) pool_.push_back(input);
        }
      }
    }
    std::sort(pool_.begin() + static_cast<std::ptrdiff_t>(begin), pool_.end());
    sets_[node] = listed_from(begin);
  }

  /// The union of the sets of two nodes, or else a list's place in the pool and its length.
  struct Set {
    std::uint32_t first = 0;
    std::uint32_t second : 31 = 0;
    bool is_union : 1 = false;
  };

  Set join(std::uint32_t a, std::uint32_t b) {
    const Set left = sets_[a];
    const Set right = sets_[b];
    if (left.is_union || right.is_union) return {a, b, true};
    if (left.first == right.first && left.second == right.second) return left;
    const auto size = static_cast<std::size_t>(
        std::ranges::set_union(list(a), list(b), both_.begin()).out - both_.begin());
    if (size == left.second) return left;
    if (size == right.second) return right;
    if (size > longest_list_) return {a, b, true};
    pool_.insert(pool_.end(), both_.begin(), both_.begin() + size);
    return listed_from(pool_.size() - size);
  }

  // Each output is taken to depend on all the operands.
  void add_rule(const StreamRule& rule, std::uint32_t first_output) {
    std::uint32_t all = 0;
    for (const std::uint32_t operand : rule.operands) {
      sets_.push_back(join(all, operand));
      all = static_cast<std::uint32_t>(sets_.size() - 1);
    }
    require_indexable(operation_, sets_.size());
    std::fill_n(sets_.begin() + first_output, rule.outputs, sets_[all]);
  }

  Set listed_from(std::size_t begin) const {
    require_indexable(operation_, pool_.size());
    return {static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(pool_.size() - begin)};
  }

  const char* operation_;
  std::size_t longest_list_;
  std::size_t visits_ = 0;
  std::vector<Set> sets_;
  std::vector<int> pool_, both_;
  std::vector<std::uint32_t> node_visits_, input_visits_;  // The last search to reach each.
  std::vector<std::uint32_t> pending_;
};

}  // namespace

Sparsity find_sparsity(const Stream& stream, std::size_t inputs, std::span<const Real> outputs) {
  std::vector<std::uint32_t> nodes(outputs.size());
  std::ranges::transform(outputs, nodes.begin(), node_index);
  std::ranges::sort(nodes);
  std::size_t longest_list = 16;
  Dependencies dependencies(stream, inputs, longest_list);
  while (!dependencies.complete(nodes)) dependencies = {stream, inputs, longest_list *= 8};

  Sparsity rows;
  rows.width = static_cast<int>(inputs);
  for (const Real& y : outputs) {
    const std::span<const int> row = dependencies.list(node_index(y));
    require_indexable(stream.operation(), rows.indices.size() + row.size());
    rows.indices.insert(rows.indices.end(), row.begin(), row.end());
    rows.end_line();
  }
  return rows;
}

std::size_t hash_structure(const Stream& stream, std::span<const Real> outputs) {
  std::size_t hash = 0;
  const auto add = [&](const auto& elements) {
    const std::span bytes = std::as_bytes(std::span(elements));
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    boost::hash_combine(hash, std::hash<std::string_view>()(text));
  };
  for (std::size_t i = 0; i < stream.end().runs; ++i) {
    const Stream::Run& run = stream.run(i);
    boost::hash_combine(hash, run.first);
    add(run.statements);
    if (run.rule != nullptr) add(run.rule->operands);
  }
  std::vector<std::uint32_t> nodes(outputs.size());
  std::ranges::transform(outputs, nodes.begin(), node_index);
  add(nodes);
  return hash;
}

Sparsity transposed(const Sparsity& pattern) {
  Sparsity result{pattern.lines(), std::vector<int>(pattern.width + 1), pattern.indices};
  for (const int index : pattern.indices) ++result.starts[index + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int> next = result.starts;
  for (int line = 0; line < pattern.lines(); ++line) {
    for (const int index : pattern[line]) result.indices[next[index]++] = line;
  }
  return result;
}

Sparsity united(const char* operation, const Sparsity& a, const Sparsity& b) {
  Sparsity result;
  result.width = a.width;
  result.indices.reserve(std::max(a.indices.size(), b.indices.size()));
  for (int line = 0; line < a.lines(); ++line) {
    std::ranges::set_union(a[line], b[line], std::back_inserter(result.indices));
    require_indexable(operation, result.indices.size());
    result.end_line();
  }
  return result;
}

}  // namespace leangrad::detail
