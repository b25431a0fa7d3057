#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <boost/test/unit_test.hpp>

#include "csv/table.hpp"

namespace {

using namespace std::string_view_literals;
using Lines = std::vector<std::size_t>;
using Strings = std::vector<std::string>;
using Values = std::vector<double>;
using boost::test_tools::per_element;

csv::Table parse(std::string_view bytes) { return csv::parse(bytes, "t.csv"); }

std::string message_of(const auto& action) {
  try {
    action();
  } catch (const csv::Error& error) {
    return error.what();
  }
  return "no error";
}

std::string refusal(std::string_view bytes) {
  return message_of([&] { parse(bytes); });
}

// Checks that `bytes` is one more way to write the same small table.
void check_reads(std::string_view bytes, const Strings& notes = {}) {
  BOOST_TEST_CONTEXT(bytes) {
    const csv::Table table = parse(bytes);
    BOOST_TEST_REQUIRE(table.names == (Strings{"y", "x"}), per_element());
    BOOST_TEST(table.columns[0] == (Values{1, 0}), per_element());
    BOOST_TEST(table.columns[1] == (Values{2.5, -3}), per_element());
    BOOST_TEST(table.notes == notes, per_element());
  }
}

double value_of(const std::string& cell) { return parse("y;x\n1;" + cell).columns.at(1).at(0); }

}  // namespace

BOOST_AUTO_TEST_SUITE(examples_csv)

BOOST_AUTO_TEST_CASE(reads_any_line_end) {
  check_reads("y,x\n1,2.5\n0,-3\n");
  check_reads("y,x\r\n1,2.5\r\n0,-3\r\n");
  check_reads("y,x\r1,2.5\r0,-3");
}

BOOST_AUTO_TEST_CASE(reads_any_delimiter) {
  check_reads("y;x\n1;2,5\n0;-3\n");
  check_reads("y\tx\n1\t2,5\n0\t-3\n");
  check_reads("y|x\n1|2.5\n0|-3\n");
  check_reads("sep=:\r\ny:x\r\n1:2.5\r\n0:-3\r\n");
  check_reads("y,x\n1,\"2,5\"\n0,-3\n");
}

BOOST_AUTO_TEST_CASE(ignores_quotes_spaces_and_blank_rows) {
  check_reads("\"y\",\"x\"\n\"1\", \"2.5\" \n\"0\",\"-3\"");
  check_reads(" y , x\u00A0\n 1 ,\t2.5\n0, -3 \n");
  check_reads("\ny,x,\n1,2.5,\n,,\n  \n0,-3,,\n\n");
}

BOOST_AUTO_TEST_CASE(decodes_to_utf8) {
  for (const std::string_view bytes :
       {"\xEF\xBB\xBFµ\n1"sv, "\xB5\n1"sv, "\xFF\xFE\xB5\0\n\0\x31\0"sv,
        "\xFE\xFF\0\xB5\0\n\0\x31"sv, "\xB5\0\n\0\x31\0"sv}) {
    BOOST_TEST(parse(bytes).names.at(0) == "µ");
  }
}

BOOST_AUTO_TEST_CASE(counts_lines_as_an_editor_does) {
  const csv::Table table = parse("sep=,\r\nx,note\r\n\r\n1,\"a\r\nb\"\r\n2,5\" pipe\r\n");
  BOOST_TEST(table.lines == (Lines{4, 6}), per_element());
}

BOOST_AUTO_TEST_CASE(skips_titles) {
  const Strings note = {"skipped the title on line 1: \"Wells\""};
  check_reads("Wells\ny,x\n1,2.5\n0,-3\n", note);
  check_reads("Wells;\n;\ny;x\n1;2,5\n0;-3\n", note);
  check_reads("Wells, Bangladesh\n\ny,x\n1,2.5\n0,-3\n", note);
  BOOST_TEST(parse("Year,2020,\ny,x,z\n1,,\n0,2,3\n1,2,3").lines == (Lines{3, 4, 5}),
             per_element());
  BOOST_TEST(parse("The \"wells\" data\nx\n1\n").names.at(0) == "x");
}

BOOST_AUTO_TEST_CASE(skips_units) {
  check_reads("y,x\n-,(m)\n1,2.5\n0,-3\n", {"skipped the units on line 2: \"-\""});
}

BOOST_AUTO_TEST_CASE(skips_totals_and_footnotes) {
  check_reads("y,x\n1,2.5\n0,-3\nTotal:,-0.5\nSource: a survey\n",
              {"skipped the summary row on line 4: \"Total:\"",
               "skipped the footnote on line 5: \"Source: a survey\""});
  BOOST_TEST(parse("who,x\naverage,1\nSubtotal,1\ngood,3\nAverage,2").lines == (Lines{2, 4}),
             per_element());
}

BOOST_AUTO_TEST_CASE(leaves_out_row_numbers) {
  const Strings note = {"left out the unnamed column 1, taken to be row numbers"};
  check_reads("\"\",\"y\",\"x\"\n\"1\",1,2.5\n\"2\",0,-3\n", note);
  check_reads(",y,x\n0,1,2.5\n1,0,-3\n", note);
  check_reads("Unnamed: 0,y,x\n0,1,2.5\n1,0,-3\n", note);
}

BOOST_AUTO_TEST_CASE(leaves_out_columns_without_numbers) {
  check_reads("y,who,x\n1,Ann,2.5\n0,Bo,-3\n",
              {"left out column 2 (who), which has no numbers: it starts with \"Ann\""});
  check_reads("y,,x\n1,,2.5\n0,,-3\n",
              {"left out column 2, which has no numbers: it starts with \"\""});
}

BOOST_AUTO_TEST_CASE(reads_missing_values_as_nan) {
  for (const std::string cell : {"", "NA", "n/a", "NaN", "#N/A", "null", "\"\"", "."}) {
    BOOST_TEST(std::isnan(parse("y,x\n1," + cell + "\n0,2").columns.at(1).at(0)), cell);
  }
}

BOOST_AUTO_TEST_CASE(reads_numbers_however_spelled) {
  BOOST_TEST(value_of("+1,5E+02") == 150);
  BOOST_TEST(value_of("\u2212.5") == -0.5);
  BOOST_TEST(value_of("0,125") == 0.125);
  BOOST_TEST(value_of("1.234.567") == 1234567);
  for (const char* cell : {"1,234.5", "1.234,5", "1'234.5", "1\u202F234,5"}) {
    BOOST_TEST(value_of(cell) == 1234.5);
  }
  check_reads("y,x\nTRUE,2.5\nFalse,-3\n");
  check_reads("y,x\nyes,2.5\nNo,-3\n");
}

BOOST_AUTO_TEST_CASE(never_guesses_at_thousands) {
  BOOST_TEST(parse("y,x\n1,1.234").columns[1][0] == 1.234);
  BOOST_TEST(parse("y;x\n0,5;1,234").columns[1][0] == 1.234);
  const std::string cause =
      " is ambiguous; remove the mark if it separates thousands, or else append a 0";
  BOOST_TEST(refusal("y,x\n1,\"1,234\"") == "t.csv: line 2, column 2 (x): \"1,234\"" + cause);
  BOOST_TEST(refusal("y;x\n1;1,234") == "t.csv: line 2, column 2 (x): \"1,234\"" + cause);
  BOOST_TEST(refusal("y;x\n0,5;1.234") == "t.csv: line 2, column 2 (x): \"1.234\"" + cause);
}

BOOST_AUTO_TEST_CASE(refuses_cells_that_are_not_finite_numbers) {
  const auto check = [](const std::string& cell, const std::string& cause) {
    BOOST_TEST(refusal("y;x\n1;2\n0;" + cell) ==
               "t.csv: line 3, column 2 (x): \"" + cell + "\" " + cause);
  };
  for (const char* cell :
       {"ca. 3", "3 m", "5%", "#DIV/0!", "-", "--1", "0x10", "1.2.3", "1,23.4", "1e", "nan(1)"}) {
    check(cell, "is not a number; write NA if the value is missing");
  }
  for (const char* cell : {"Inf", "-infinity", "1e999"}) {
    check(cell, "is infinite or beyond the range of a double");
  }
}

BOOST_AUTO_TEST_CASE(refuses_bad_headers) {
  BOOST_TEST(refusal("1,2\n3,4") ==
             "t.csv: line 1: expected a header; give each column a name that is not a number");
  BOOST_TEST(refusal("x,x\n1,2") ==
             "t.csv: line 1, column 2 (x): an earlier column has the same name");
  BOOST_TEST(refusal("y,,x\n1,2,3") ==
             "t.csv: line 1, column 2: the column has numbers but no name");
  BOOST_TEST(refusal("y,x\nkg,m\n1,2").starts_with("t.csv: line 2, column 1 (y): \"kg\" is not"));
}

BOOST_AUTO_TEST_CASE(refuses_ragged_rows) {
  BOOST_TEST(refusal("y,x\n1,2\n0") ==
             "t.csv: line 3: the row has 1 cell(s), but the header on line 1 has 2");
  BOOST_TEST(refusal("y,x\n1,2,5") ==
             "t.csv: line 2: the row has 3 cell(s), but the header on line 1 has 2");
}

BOOST_AUTO_TEST_CASE(refuses_unclosed_quotes) {
  BOOST_TEST(refusal("y,x\n1,\"2\n0,3\n") ==
             "t.csv: line 2, column 2: the quote that opens this cell is never closed");
  BOOST_TEST(refusal("y,x\n1,\"a\n0,\"b\"\n") ==
             "t.csv: line 2, column 2: the quote that opens this cell does not close at its end");
}

BOOST_AUTO_TEST_CASE(refuses_files_without_a_table) {
  BOOST_TEST(refusal({}) == "t.csv: the file is empty");
  BOOST_TEST(refusal("y,x\n") == "t.csv: line 1: there is no data below the header");
  BOOST_TEST(refusal(",who\n1,Ann") == "t.csv: line 1: no named column has numbers");
  BOOST_TEST(refusal("y x\n1 2\n0 3\n") ==
             "t.csv: found no numbers; separate cells by commas, semicolons or tabs");
  BOOST_TEST(refusal("PK\x03\x04") ==
             "t.csv: this is a workbook or an archive; save the sheet as CSV");
  BOOST_TEST(refusal("\x1F\x8B\x08").starts_with("t.csv: this is not text in UTF-8"));
}

BOOST_AUTO_TEST_CASE(reads_a_file_or_says_why_not) {
  const auto directory = std::filesystem::temp_directory_path();
  const auto file = directory / ("csv_test_" + std::to_string(std::random_device()()));
  std::ofstream(file) << "x\n7\n";
  BOOST_TEST(csv::read(file).columns.at(0).at(0) == 7);
  std::filesystem::remove(file);
  BOOST_TEST(message_of([&] { csv::read(file); }) == file.string() + ": No such file or directory");
  BOOST_TEST(message_of([&] { csv::read(directory); }) == directory.string() + ": Is a directory");
}

BOOST_AUTO_TEST_CASE(finds_columns_by_name) {
  const csv::Table table = parse("Y,ab,AB\n1,2,3");
  BOOST_TEST(table.find("AB") == 2u);
  BOOST_TEST(table.find(" y ") == 0u);
  const std::string list = R"(; the columns of numbers are "Y", "ab", "AB")";
  BOOST_TEST(message_of([&] { table.find("z"); }) == "no column matches \"z\"" + list);
  BOOST_TEST(message_of([&] { table.find("Ab"); }) == "several columns match \"Ab\"" + list);
}

BOOST_AUTO_TEST_SUITE_END()
