#include <algorithm>
#include <sstream>

#define BOOST_BIND_GLOBAL_PLACEHOLDERS
#include <boost/property_tree/json_parser.hpp>
#include <boost/property_tree/xml_parser.hpp>

#include "autodiff/report/memory_svg.hpp"
#include "malloc_figures.hpp"

namespace {

namespace tree = boost::property_tree;

Tensor scoped(const Tensor& x) {
  const lg::Scope model("model");
  const Tensor y = lg::exp(x);
  const lg::Scope head("head");
  return lg::sum(lg::exp(lg::exp(y)));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_report, Fixture)

BOOST_AUTO_TEST_CASE(rows_group_by_operation_and_by_scope, CPU_ONLY NEEDS_GLIBC_MALLOC) {
  const lg::MemoryReport report =
      lg::profile_memory([](const Tensor& x) { return -scoped(x); }, lg::zeros(100));
  const lg::MemoryRow exps = report.by_operation().rows.at(0);
  BOOST_CHECK_EQUAL(exps.name, "exp");
  BOOST_CHECK_EQUAL(exps.entries, 3);
  BOOST_CHECK_EQUAL(exps.exclusive_bytes, 2400);

  std::ostringstream text;
  text << report.by_scope();
  BOOST_CHECK_EQUAL(
      text.str(),
      "operation               record B  closure B  storage B  exclusive B  logical B\n"
      "model/head (3 entries)     1,176        216      1,600        1,600      1,600\n"
      "model                        520         88        800          800        800\n"
      "(no scope)                   200         40          0            0          0\n"
      "total                      2,392        344      2,400        2,400      2,400\n");
}

BOOST_AUTO_TEST_CASE(a_row_has_its_shape_and_a_group_has_a_common_one) {
  const auto f = [](const Tensor& x) { return lg::sum(lg::exp(lg::sum(lg::exp(lg::exp(x)), 0))); };
  const lg::MemoryReport report = lg::profile_memory(f, lg::zeros({5, 20}));
  BOOST_CHECK(report.rows.at(0).shape == Shape(5, 20));
  BOOST_CHECK(report.rows.at(2).shape == Shape(20));
  BOOST_CHECK(!report.by_operation().rows.at(0).shape.has_value());
  BOOST_CHECK(lg::profile_memory(scoped, lg::zeros(7)).by_operation().rows.at(0).shape == Shape(7));
  BOOST_CHECK_NE(report.to_svg().find(">exp [5, 20] holds 800 B<"), std::string::npos);

  tree::ptree json;
  std::istringstream json_text(report.to_json());
  tree::read_json(json_text, json);
  BOOST_CHECK_EQUAL(json.get_child("rows..shape").back().second.data(), "20");
}

BOOST_AUTO_TEST_CASE(any_list_of_steps_is_drawn_with_its_peak) {
  using lg::detail::TimelineStep;
  for (const std::size_t count : {1, 512, 513, 5000}) {
    std::vector<TimelineStep> steps(count, {"low", 1000});
    steps.back() = {"a < b", 3'000'000};
    tree::ptree svg;
    std::istringstream text(lg::detail::timeline_svg(steps, std::vector<std::string>{"a note"}));
    tree::read_xml(text, svg);
    for (const char* line : {"a < b, 3 MB", "a note", "Live storage at each step, at most 3 MB"}) {
      BOOST_CHECK(std::ranges::any_of(
          svg.get_child("svg"), [&](const auto& child) { return child.second.data() == line; }));
    }
  }
  BOOST_CHECK_NE(lg::detail::timeline_svg({}).find("at most 0 B"), std::string::npos);
}

BOOST_AUTO_TEST_CASE(the_timeline_rises_and_falls) {
  const std::vector<lg::MemorySample> timeline =
      lg::profile_memory(scoped, lg::zeros(100)).timeline;
  const auto turn = std::ranges::find_if(timeline, &lg::MemorySample::is_backward);
  BOOST_REQUIRE(turn != timeline.end());
  BOOST_CHECK(timeline.front().saved_bytes.empty());
  BOOST_CHECK_EQUAL(turn[-1].saved_bytes.at("exp"), 2400);
  BOOST_CHECK_EQUAL(turn[-1].live_bytes - live_at_start, 800 + 2400 + 8);
  BOOST_CHECK(timeline.back().saved_bytes.empty());
}

BOOST_AUTO_TEST_CASE(a_long_timeline_thins_out_and_keeps_its_peak) {
  const auto f = [](Tensor x) {
    for (int i = 0; i < 3000; ++i) {
      const Tensor spike = lg::zeros(i == 1777 ? 100'000 : 0);
      x = lg::sin(x);
    }
    return x;
  };
  const std::vector<lg::MemorySample> timeline = lg::profile_memory(f, 1.0).timeline;
  BOOST_CHECK_LE(timeline.size(), 512);
  BOOST_CHECK_GT(std::ranges::max(timeline, {}, &lg::MemorySample::live_bytes).live_bytes, 800'000);
}

BOOST_AUTO_TEST_CASE(users_names_stay_text) {
  const std::string name = "</text><script>\"&\\ \xce\xbc";
  const lg::MemoryReport report = lg::profile_memory(
      [&](const Tensor& x) {
        const lg::Scope scope("a\n\xff");
        return lg::sum(lg::fuse([](lg::Expr a) { return lg::exp(a); }, name + '\x01')(x));
      },
      lg::zeros(100));

  tree::ptree json;
  std::istringstream json_text(report.to_json());
  tree::read_json(json_text, json);
  BOOST_CHECK_EQUAL(json.get<int>("saved_bytes"), 800);
  BOOST_CHECK_EQUAL(json.get<std::string>("rows..name"), name + '\x01');
  BOOST_CHECK_EQUAL(json.get<std::string>("rows..scope"), "a\n\ufffd");

  tree::ptree svg;
  std::istringstream svg_text(report.to_svg());
  tree::read_xml(svg_text, svg);
  BOOST_CHECK(std::ranges::any_of(svg.get_child("svg"), [&](const auto& child) {
    return child.first == "text" && child.second.data() == name + "\ufffd, 800 B";
  }));
}

BOOST_AUTO_TEST_CASE(a_chart_needs_a_timeline) {
  CHECK_THROWS(TapeError, "to_svg: the report has no timeline", lg::Tape().memory().to_svg());
}

BOOST_AUTO_TEST_SUITE_END()
