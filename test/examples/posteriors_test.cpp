#include "posteriors/posteriors.hpp"

#include <fstream>

#include <nlohmann/json.hpp>

#include "posteriors/reference.hpp"
#include "support.hpp"

namespace {

std::filesystem::path data_folder() {
  return std::filesystem::path(__FILE__).parent_path() / "../../../shared/data/posteriors";
}

Outcome has_data(boost::unit_test::test_unit_id /*test*/) {
  Outcome outcome(std::filesystem::exists(data_folder()));
  outcome.message() << data_folder() << " is not there";
  return outcome;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(examples_posteriors, Fixture)

BOOST_AUTO_TEST_CASE(each_model_matches_its_reference, *boost::unit_test::precondition(has_data)) {
  for (const char* name : posteriors::names) {
    const auto value_and_grad =
        lg::value_and_grad(lg::infer::UnconstrainedModel(posteriors::load(data_folder(), name)));
    const auto compiled = lg::compile(value_and_grad);
    const auto expected =
        nlohmann::json::parse(std::ifstream(data_folder() / name / "expected.json"));
    for (const auto& point : expected.at("points")) {
      BOOST_TEST_CONTEXT(name << ", " << point.at("label")) {
        const Tensor u = lg::tensor(point.at("u").get<std::vector<double>>());
        for (const auto& [value, gradients] : {value_and_grad(u), compiled(u)}) {
          CHECK_VALUES(value, {point.at("log_density").get<double>()}, 1e-9);
          CHECK_VALUES(gradients[0], point.at("gradient").get<std::vector<double>>(), 1e-9);
        }
      }
    }
  }
}

// The others take longer. scripts/compare --inference checks all eight.
BOOST_AUTO_TEST_CASE(nuts_finds_the_reference_moments, *boost::unit_test::precondition(has_data)) {
  for (const char* name : {"eight_schools", "gp_regr"}) {
    const lg::infer::Draws draws =
        lg::infer::NUTS({.num_samples = 400, .warmup_steps = 200, .num_chains = 2})
            .run(rng, posteriors::load(data_folder(), name));
    const auto [of_means, of_deviations] = posteriors::worst_errors(data_folder(), name, draws);
    BOOST_CHECK_LT(of_means, 4);
    BOOST_CHECK_LT(of_deviations, 4);
  }
}

BOOST_AUTO_TEST_SUITE_END()
