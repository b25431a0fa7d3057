// A copy of a closed kernel, while it is given indexed accesses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// The sums of a scatter, in a buffer of their own.
struct SumTable {
  Window first_copy;  // With the shape of the target.
  IndexedAccess access;
};

class IndexedKernel {
 public:
  /// Each lookup whose position is an index and some counters becomes a gathered read.
  IndexedKernel(const Script& script, Step kernel);

  bool has_accesses() const { return !indices_.empty(); }

  /// `terms` lie in a buffer that it writes. They must be all of that write, in any order of axes.
  bool can_scatter(const Window& terms) const;
  void add_scatter(const Step& scatter, const Window& terms, const SumTable& table);

  void drop_write(std::size_t buffer);

  /// It counts a program that it has to build.
  Step closed(std::size_t& built) &&;

 private:
  using Terms = std::vector<std::pair<Window, std::int64_t>>;

  const Window& write_to(std::size_t buffer) const;
  const Window* read_of(Value v) const;
  std::uint8_t add_access(const IndexedAccess& access, Window indices);
  bool find_terms(Value v, std::int64_t stride, Terms& terms) const;
  void try_to_gather(Value lookup);

  const Script& script_;
  Step step_;
  std::vector<Window> indices_;  // Of each access.
};

}  // namespace leangrad::detail
