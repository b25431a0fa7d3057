#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <string_view>

#include <leangrad/leangrad.hpp>

/// Eight models from posteriordb (Magnusson, Bürkner and Vehtari).
namespace posteriors {

inline constexpr std::array names = {"eight_schools", "gp_regr",   "garch11", "hmm",
                                     "diamonds",      "gauss_mix", "wells",   "radon"};

using Model = std::function<void(leangrad::infer::Context&)>;

/// The model called `name`, on the data in `root / name`.
Model load(const std::filesystem::path& root, std::string_view name);

}  // namespace posteriors
