// What the code of every page takes for granted, and the check of what it prints.
#pragma once

#include <iostream>
#include <sstream>
#include <string>

#include <boost/test/unit_test.hpp>

#include "leangrad/leangrad.hpp"

namespace lg = leangrad;
namespace dist = lg::distributions;

/// Collects what goes to `std::cout` while it lives, and then passes it on.
class Printed {
 public:
  Printed() : outer_(std::cout.rdbuf(text_.rdbuf())) {}
  ~Printed() {
    std::cout.rdbuf(outer_);
    std::cout << text_.str();
  }
  Printed(const Printed&) = delete;
  Printed& operator=(const Printed&) = delete;

  bool has_printed(const std::string& part) const {
    return text_.str().find(part) != std::string::npos;
  }

 private:
  std::ostringstream text_;
  std::streambuf* outer_;
};

#define EXPECT_PRINTED(text) BOOST_CHECK_MESSAGE(has_printed(text), "the page does not print this")
