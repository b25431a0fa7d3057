// A rough model of time, which depends on nothing but shapes, and so neither does any plan.
#pragma once

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// About the nanoseconds that one core would take.
double work_of(const Script& script, const Step& step);
double work_of(const Script& script);

/// The part of that for one element's instructions, without its loads and stores.
double work_for_each(const Graph& graph);

}  // namespace leangrad::detail
