/// @file
/// The rule checker as one Boost.Test assertion. It works with any of Boost.Test's usage variants.
#pragma once

#include <boost/test/test_tools.hpp>

#include "leangrad/leangrad.hpp"
#include "leangrad/testing/rule_checker.hpp"

/// Asserts leangrad::testing::check_rule(function, arguments..., options), where the options may be
/// left out. A failure shows the worst element.
#define LEANGRAD_CHECK_RULE(...)                                                      \
  do {                                                                                \
    const auto leangrad_result = ::leangrad::testing::check_rule(__VA_ARGS__);        \
    BOOST_CHECK_MESSAGE(static_cast<bool>(leangrad_result), leangrad_result.failure); \
  } while (false)
