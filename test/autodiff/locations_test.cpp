// This file is compiled with line tables, and the library may be compiled without.
#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>

#include "support.hpp"

namespace {

Outcome has_addr2line(boost::unit_test::test_unit_id /*test*/) {
  return std::system("addr2line --version >/dev/null 2>&1") == 0;
}

std::string at_line(int line) { return "locations_test.cpp:" + std::to_string(line); }

std::string location_of(const lg::MemoryReport& report, const std::string& name) {
  const auto row = std::ranges::find(report.rows, name, &lg::MemoryRow::name);
  BOOST_REQUIRE(row != report.rows.end());
  return row->location.substr(row->location.rfind('/') + 1);
}

constexpr int line_of_tanh = __LINE__ + 1;
[[gnu::always_inline]] inline Tensor inlined_layer(const Tensor& x) { return lg::tanh(x); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(autodiff_locations, Fixture,
                         *boost::unit_test::precondition(has_addr2line))

BOOST_AUTO_TEST_CASE(a_row_names_the_line_that_called_it, CPU_ONLY) {
  constexpr int line = __LINE__;
  const auto loss = [](const Tensor& x) {
    const Tensor y = lg::sin(lg::exp(x));
    const Tensor z = lg::matmul(inlined_layer(y), y);
    return dist::Normal(z, 1.0).log_prob_sum(lg::ones({8, 8}));
  };
  const lg::MemoryReport report = lg::profile_memory({.locations = true}, loss, lg::eye(8));
  BOOST_CHECK_EQUAL(location_of(report, "exp"), at_line(line + 2));
  BOOST_CHECK_EQUAL(location_of(report, "tanh"), at_line(line_of_tanh));
  BOOST_CHECK_EQUAL(location_of(report, "matmul"), at_line(line + 3));
  BOOST_CHECK_EQUAL(location_of(report, "Normal"), at_line(line + 4));
  BOOST_CHECK_EQUAL(location_of(report.by_location(), "exp, sin"), at_line(line + 2));

  std::ostringstream table;
  table << report;
  BOOST_CHECK_NE(table.str().find("logical B  location\n"), std::string::npos);
  for (const std::string& text : {table.str(), report.to_json(), report.to_svg()})
    BOOST_CHECK_NE(text.find(at_line(line + 2)), std::string::npos);

  const lg::MemoryReport plain = lg::profile_memory(loss, lg::eye(8));
  BOOST_CHECK_EQUAL(location_of(plain, "exp"), "");
  BOOST_CHECK_EQUAL(plain.record_bytes, report.record_bytes);
}

BOOST_AUTO_TEST_CASE(an_entry_does_not_inherit_the_line_of_one_that_was_freed, CPU_ONLY) {
  lg::Tape tape({.locations = true});
  const Tensor x = tape.watch(lg::ones(3));
  lg::sin(x);
  constexpr int line = __LINE__;
  const Tensor first = lg::sin(x);
  const Tensor second = lg::sin(x);
  const lg::MemoryReport report = tape.memory();
  BOOST_CHECK_EQUAL(location_of(report, "sin"), at_line(line + 1));
  BOOST_CHECK_EQUAL(location_of(report.by_operation(), "sin"), "");
}

BOOST_AUTO_TEST_SUITE_END()
