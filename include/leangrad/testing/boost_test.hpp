/// @file
/// The checks of derivatives as Boost.Test assertions. They work with any of Boost.Test's usage
/// variants.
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

/// Asserts leangrad::testing::check_gradient(function, point, options), where the options may be
/// left out. A branch on a tie is a Boost.Test warning, and is also named beside a failure.
#define LEANGRAD_CHECK_GRADIENT(...)                                                \
  do {                                                                              \
    const auto leangrad_result = ::leangrad::testing::check_gradient(__VA_ARGS__);  \
    BOOST_WARN_MESSAGE(leangrad_result.warning.empty(), leangrad_result.warning);   \
    BOOST_CHECK_MESSAGE(static_cast<bool>(leangrad_result),                         \
                        leangrad_result.failure << ' ' << leangrad_result.warning); \
  } while (false)
