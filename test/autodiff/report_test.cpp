#include <algorithm>
#include <sstream>

#define BOOST_BIND_GLOBAL_PLACEHOLDERS
#include <boost/property_tree/json_parser.hpp>
#include <boost/property_tree/xml_parser.hpp>

#include "support.hpp"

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

BOOST_AUTO_TEST_CASE(rows_group_by_operation_and_by_scope, CPU_ONLY) {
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
      "model/head (3 entries)       504        216      1,600        1,600      1,600\n"
      "model                        168         88        800          800        800\n"
      "(no scope)                   168         40          0            0          0\n"
      "total                      1,008        344      2,400        2,400      2,400\n");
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
