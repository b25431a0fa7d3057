// Several values that go through the same steps side by side. Each step of a long formula waits for
// the one before, so a processor is kept busy only if other vectors' steps lie between.
#pragma once

#include <boost/container/static_vector.hpp>

#include "core/small_vector.hpp"
#include "cpu/jit/body_builder.hpp"

namespace leangrad::detail {

/// Four are enough to hide a multiply-add, and leave half of the registers for the formulas.
inline constexpr std::size_t bundle_size = 4;

/// It may have one more, which would otherwise be left over.
using Bundle = boost::container::static_vector<int, bundle_size + 1>;

/// For an opcode that is_generated(). The bundles have one size.
Bundle results_of(BodyBuilder& build, Opcode opcode, const Bundle& a, const Bundle& b,
                  const Bundle& c);

}  // namespace leangrad::detail
