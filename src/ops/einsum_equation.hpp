// Reads an einsum equation, and checks it against the shapes of its operands.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <boost/container/static_vector.hpp>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// The number of a subscript, or of one of the axes that `...` stands for.
using Label = int;
/// The labels of the axes of one tensor.
using Labels = boost::container::static_vector<Label, max_rank>;

/// A set of labels, one bit each.
using LabelSet = std::uint64_t;

inline LabelSet set_of(Label label) { return LabelSet{1} << label; }

inline LabelSet set_of(const Labels& labels) {
  LabelSet set = 0;
  for (const Label label : labels) set |= set_of(label);
  return set;
}

/// The members of a set of at most max_rank, in ascending order.
inline Labels labels_in(LabelSet set) {
  Labels labels;
  for (; set != 0; set &= set - 1) labels.push_back(std::countr_zero(set));
  return labels;
}

/// Axis i of the result has label i. The labels that are summed come after those.
struct Equation {
  std::vector<Labels> operands;
  std::vector<std::int64_t> sizes;  // Of each label, after broadcasting.
  Shape result;

  LabelSet result_labels() const { return set_of(result.rank()) - 1; }

  /// The elements of an array with these labels. They can be too many for an integer.
  double elements(LabelSet labels) const {
    double count = 1;
    for (; labels != 0; labels &= labels - 1) {
      count *= static_cast<double>(sizes[std::countr_zero(labels)]);
    }
    return count;
  }
};

Equation parse_equation(std::string_view text, std::span<const Tensor> operands);

}  // namespace leangrad::detail
