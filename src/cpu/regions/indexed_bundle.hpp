// Gathers a bundle of packs, or adds it to the places that indices choose. Each index is read once
// for all its elements, and those that are adjacent move as one vector, along whichever axis the
// lanes lie.
#pragma once

#include <vector>

#include "cpu/jit/bundle.hpp"
#include "cpu/regions/region_memory.hpp"

namespace leangrad::detail {

class IndexedBundle {
 public:
  /// Where a pack lies in an array.
  struct Pack {
    ArrayElement first;
    std::int64_t stride;
  };

  /// The array must have an access.
  IndexedBundle(const RegionArray& array, const RegionArray& indices, BodyBuilder& build,
                RegionMemory& memory)
      : array_(array), indices_(indices), build_(build), memory_(memory) {}

  /// All packs must have the same cursors.
  void add_pack(Pack elements, Pack indices, int count);

  Bundle gather();
  void scatter_add(const Bundle& terms);

 private:
  struct Element {
    ArrayElement at;
    std::size_t pack;
    int lane;
  };

  // The elements that share an index.
  struct Row {
    ArrayElement index;
    std::vector<Element> elements = {};
  };

  template <class Visit>
  void for_each_run(Row& row, std::size_t longest, const Visit& visit);
  int load(ArrayElement first, MachineOp::Kind kind, std::size_t lanes);

  const RegionArray& array_;
  const RegionArray& indices_;
  BodyBuilder& build_;
  RegionMemory& memory_;
  std::vector<Row> rows_;
  SmallVector<int> counts_;  // Of each pack.
  bool rows_lie_along_lanes_ = false;
};

}  // namespace leangrad::detail
