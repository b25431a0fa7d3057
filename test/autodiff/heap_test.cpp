// A report's figures against malloc's.
#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "malloc_figures.hpp"
#include "support.hpp"

namespace {

struct ScaleByList {
  static constexpr auto name = "scale_by_list";
  Tensor forward(const Tensor& x) const { return x * 1.0; }
  auto pullback(lg::Capture& capture, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return [list = capture.keep(std::vector(3, 1.0))](const Tensor& dy) { return dy * (*list)[0]; };
  }
};

struct EntryKind {
  const char* name;
  Shape shape;
  std::function<Tensor(const Tensor&)> step;
};

std::vector<EntryKind> entry_kinds() {
  using In = const Tensor&;
  const auto sine = [](In x) { return lg::sin(x); };
  return {
      {"nothing saved", 8, [](In x) { return -x; }},
      {"a number", {}, sine},
      {"elements beside their header", 8, sine},
      {"a buffer of its own", 33, sine},
      {"a buffer with an account", 129, sine},
      {"many axes", {1, 2, 1, 2, 1, 2}, sine},
      {"two saved operands", 4, [](In x) { return lg::cos(x) * x; }},
      {"a mask", 100, [](In x) { return lg::relu(x); }},
      {"views", {2, 2}, [](In x) { return lg::matmul(lg::transpose(x), lg::tanh(x)); }},
      {"copied parts", 200, [](In x) { return x + lg::square(x[3]) - lg::square(x[7]); }},
      {"several outputs", 7, [](In x) { return lg::cat(lg::chunk(x, 3)); }},
      {"a kept object", 8, [](In x) { return lg::apply(ScaleByList{}, x); }},
      {"a checkpoint", 8, lg::checkpoint(sine)},
      {"a scope each", 8,
       [](In x) {
         const lg::Scope scope("a name that is too long to lie within its string");
         return -x;
       }},
  };
}

std::size_t reported_heap(const lg::MemoryReport& report) {
  return report.record_bytes + report.closure_bytes + report.exclusive_bytes;
}

// Many short tapes stand for one, since malloc counts the few blocks that it has set aside as used.
void check_against_malloc(const EntryKind& kind, int steps, int tape_count) {
  const Tensor start = lg::full(kind.shape, 0.5);
  const auto record = [&](int count) {
    lg::Tape tape;
    const Tensor watched = tape.watch(start);
    Tensor x = watched;
    for (int i = 0; i < count; ++i) x = kind.step(x);
    return tape.pullback({x}, {watched});
  };
  record(2);  // It traces the programs, which all tapes share.

  std::vector<lg::Pullback> tapes;
  tapes.reserve(static_cast<std::size_t>(tape_count));
  const std::size_t before = heap_in_use();
  for (int i = 0; i < tape_count; ++i) tapes.push_back(record(steps));
  const auto measured = static_cast<double>(heap_in_use() - before);
  const double ratio =
      static_cast<double>(reported_heap(tapes[0].memory()) * tapes.size()) / measured;
  BOOST_TEST_MESSAGE(kind.name << ", " << steps << " steps: " << ratio);
  BOOST_CHECK_MESSAGE(std::abs(ratio - 1) <= 0.1, kind.name << ", " << steps
                                                            << " steps: it reports " << ratio
                                                            << " of the heap");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_heap, Fixture)

BOOST_AUTO_TEST_CASE(a_report_counts_what_malloc_counts, CPU_ONLY NEEDS_GLIBC_MALLOC) {
  for (const EntryKind& kind : entry_kinds()) {
    for (const int steps : {1, 20, 600}) check_against_malloc(kind, steps, 600 / steps);
  }
}

BOOST_AUTO_TEST_CASE(nested_tapes_count_what_malloc_counts, CPU_ONLY NEEDS_GLIBC_MALLOC) {
  lg::Tape outer;
  lg::Tape inner;
  Tensor x = lg::sin(inner.watch(outer.watch(lg::ones(4))));
  const std::size_t before = heap_in_use();
  for (int i = 0; i < 1000; ++i) x = lg::sin(x);
  const auto measured = static_cast<double>(heap_in_use() - before);
  // Both hold each buffer, so it becomes exclusive to the outer one when the inner one goes.
  lg::MemoryReport both = inner.memory();
  inner = lg::Tape();
  both += outer.memory();
  BOOST_CHECK_CLOSE(static_cast<double>(reported_heap(both)), measured, 10);
}

BOOST_AUTO_TEST_CASE(records_leave_out_what_others_hold) {
  lg::Tape tape;
  Tensor y = lg::exp(tape.watch(lg::ones(4)));
  const Tensor total = lg::sum(y);
  const lg::MemoryReport shared = tape.memory();
  y = Tensor();
  const lg::MemoryReport alone = tape.memory();
  BOOST_CHECK_GT(alone.record_bytes, shared.record_bytes);
  BOOST_CHECK_EQUAL(alone.closure_bytes, shared.closure_bytes);
  BOOST_CHECK_EQUAL(alone.saved_bytes, shared.saved_bytes);
}

BOOST_AUTO_TEST_SUITE_END()
