#include <algorithm>

#include "kernel/evaluate.hpp"
#include "kernel/run.hpp"
#include "support.hpp"

namespace {

namespace primitive = lg::detail::primitive;

// A primitive with operands, of which the writes give only shapes and dtypes.
struct PrimitiveCase {
  lg::detail::Primitive primitive;
  Tensors reads, writes;
  bool updates_last_read = false;

  Tensors run() const {
    std::vector<const lg::detail::View*> views;
    for (const Tensor& x : reads) views.push_back(lg::detail::Access::view(x));
    Tensors results;
    for (const Tensor& like : writes) {
      const Tensor& start = updates_last_read && results.empty() ? reads.back() : like;
      results.push_back(lg::detail::materialise("test", *lg::detail::Access::view(start)));
      views.push_back(lg::detail::Access::view(results.back()));
    }
    if (updates_last_read) views[reads.size() - 1] = views[reads.size()];
    const lg::detail::Views all = views;
    lg::detail::run_on_views(primitive, all.first(reads.size()), all.last(writes.size()));
    return results;
  }
};

// A part of each operand along the axis with this label. '.' is the first batch axis.
Tensors cut(Tensors operands, const std::vector<std::string>& axes, char label, int begin,
            int end) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::size_t at = axes[i].find(label);
    if (label != '.' && at == std::string::npos) continue;
    const std::int64_t axis =
        label == '.' ? 0 : static_cast<std::int64_t>(at) - std::ssize(axes[i]);
    operands[i] = lg::slice(operands[i], axis, begin, end);
  }
  return operands;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(kernel_axis_map, Fixture)

BOOST_AUTO_TEST_CASE(parts_of_a_parallel_axis_are_independent_and_those_of_a_summed_one_add_up) {
  const Tensor x = lg::randn(rng, {2, 3, 3});
  const Tensor square = lg::matmul(x, lg::transpose(x)) + lg::eye(3);
  const Tensor index = lg::cast(lg::rand(rng, x.shape()) * 3, lg::i64);
  const Tensor zeros = lg::zeros(x.shape());
  const Tensor integers = lg::zeros({2, 3}, {.dtype = lg::i64});
  using enum lg::detail::Factorisation;
  const std::vector<PrimitiveCase> cases = {
      {primitive::Matmul{}, {x, square}, {x}},
      {primitive::Factor{lu}, {square}, {x, integers, lg::zeros(2, {.dtype = lg::i64})}, true},
      {primitive::Solve{{}}, {square, x}, {x}},
      {primitive::Scan{primitive::Scan::Kind::sum, 1}, {x, x}, {x}},
      {primitive::Order{1, false, false}, {x}, {index}},
      {primitive::Gather{1}, {x, index}, {x}},
      {primitive::ScatterAdd{1}, {x, index, zeros}, {x}, true},
      {primitive::Search{},
       {lg::cumsum(lg::abs(x), -1), lg::rand(rng, {2, 3})},
       {lg::zeros({2, 3})},
       true},
  };
  for (const PrimitiveCase& whole : cases) {
    const lg::detail::AxisMap map = lg::detail::axes_of(whole.primitive, 3);
    const Tensors expected = whole.run();
    for (const char label : std::string(".aijkt")) {
      const auto has_label = [&](const std::string& axes) {
        return label == '.' || axes.find(label) != std::string::npos;
      };
      if (std::ranges::none_of(map.reads, has_label)) continue;
      const auto part = [&](int begin, int end) {
        return PrimitiveCase{whole.primitive, cut(whole.reads, map.reads, label, begin, end),
                             cut(whole.writes, map.writes, label, begin, end),
                             whole.updates_last_read}
            .run()[0];
      };
      BOOST_TEST_CONTEXT(lg::detail::name_of_primitive(whole.primitive) << ", axis " << label) {
        if (has_label(map.writes[0])) {
          CHECK_AGREES(part(1, 3), cut(expected, map.writes, label, 1, 3)[0]);
        } else {
          CHECK_AGREES(part(0, 1) + part(1, 3), expected[0]);
        }
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
