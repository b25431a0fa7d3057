// A negative-binomial factor model of counts, with cells in rows and genes in columns. NaN marks a
// missing count. Usage: single_cell [COUNTS.npy | CELLS GENES [OUT.npy]], where OUT gets the
// generated counts in place of a fit.
#include <chrono>
#include <cmath>
#include <iostream>
#include <string>

#include <leangrad/leangrad.hpp>
#include <sys/resource.h>

namespace {

namespace lg = leangrad;
namespace dist = lg::distributions;
using lg::Tensor;
using lg::infer::Context;

constexpr std::int64_t factors = 10;
constexpr std::int64_t batch_size = 256;
constexpr std::int64_t num_steps = 400;
constexpr lg::TensorOptions single = {.dtype = lg::f32};

// Small weights that differ, so that the factors can part.
auto spread(const lg::Shape& shape) {
  return [shape](lg::Generator& rng) { return 0.01 * lg::randn(rng, shape, single); };
}

void model(Context& c, const Tensor& counts, std::int64_t cells) {
  const std::int64_t genes = counts.size(1);
  const Tensor loadings = c.param("loadings", spread({factors, genes}));
  const Tensor level = c.param("level", lg::zeros(genes, single));
  const Tensor dispersion =
      c.param("dispersion", lg::ones(genes, single), dist::constraints::positive);

  const auto rows = c.plate("cells", cells, {.subsample_size = counts.size(0)});
  const Tensor z = c.sample("z", dist::Normal(lg::zeros(factors, single), 1.0).to_event(1));
  const Tensor logits = lg::matmul(z, loadings) + (level - lg::log(dispersion));
  const auto likelihood = dist::NegativeBinomial::from_logits(dispersion, logits);
  c.observe("counts", likelihood.mask(!lg::isnan(counts)).to_event(1), counts);
}

// One linear map serves all cells, so the guide does not grow with the data.
Tensor encode(const Tensor& counts, const Tensor& encoder, const Tensor& offset) {
  const Tensor features = lg::log1p(lg::where(lg::isnan(counts), 0, counts)) - 1;
  return lg::matmul(features, encoder) / std::sqrt(counts.size(1)) + offset;
}

void guide(Context& c, const Tensor& counts, std::int64_t cells) {
  const Tensor encoder = c.param("encoder", spread({counts.size(1), factors}));
  const Tensor offset = c.param("offset", lg::zeros(factors, single));
  const Tensor scale =
      c.param("scale", lg::full(factors, 0.1, single), dist::constraints::positive);

  const auto rows = c.plate("cells", cells, {.subsample_size = counts.size(0)});
  c.sample("z", dist::Normal(encode(counts, encoder, offset), scale).to_event(1));
}

// Counts from the model, with a tenth of them missing.
Tensor generate(lg::Generator& rng, const Tensor& z, std::int64_t genes) {
  const Tensor loadings = 0.3 * lg::randn(rng, {z.size(1), genes});
  const Tensor level = 0.5 + 0.5 * lg::randn(rng, genes);
  const Tensor dispersion = 2 + 8 * lg::rand(rng, genes);
  std::vector<Tensor> blocks;
  for (const Tensor& block : lg::split(z, batch_size)) {
    const Tensor mean = lg::exp(lg::matmul(block, loadings) + level);
    const Tensor counts =
        dist::NegativeBinomial::from_mean_dispersion(mean, dispersion).sample(rng);
    blocks.push_back(lg::where(lg::rand(rng, counts.shape()) < 0.1, NAN, counts));
  }
  return lg::cat(blocks);
}

// The factors are found only up to a linear map, so the truth is regressed on them.
double share_explained(const Tensor& truth, const Tensor& found) {
  const Tensor x = (found - lg::mean(found, 0)).to(lg::f64);
  const Tensor y = (truth - lg::mean(truth, 0)).to(lg::f64);
  const Tensor weights =
      lg::solve(lg::matmul(lg::transpose(x), x), lg::matmul(lg::transpose(x), y));
  return 1 - (lg::var(y - lg::matmul(x, weights)) / lg::var(y)).item();
}

double peak_resident_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024e-6;
}

void fit(lg::Generator& rng, const Tensor& counts, const Tensor& truth) {
  const std::vector<Tensor> batches = lg::split(counts, batch_size);
  const double resident = peak_resident_megabytes();
  const std::size_t held = lg::memory_stats().live_bytes;
  lg::reset_peak_memory();

  lg::infer::SVI svi(model, guide, lg::optim::Adam({.learning_rate = 0.02}), {.compile = true});
  const auto start = std::chrono::steady_clock::now();
  const Tensor losses = lg::tensor(svi.run_batches(rng, num_steps, [&](std::int64_t step) {
    return std::tuple(batches[step % batches.size()], counts.size(0));
  }));
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  const Tensor per_count = losses / counts.numel();
  std::cout << "loss per count: " << per_count[0].item() << " at first, "
            << lg::mean(lg::slice(per_count, 0, -50, num_steps)).item() << " at last\n"
            << "ms per step: " << time.count() / num_steps << ", with " << svi.stats().recordings
            << " plans\npeak MB above the data: " << peak_resident_megabytes() - resident
            << " resident, " << static_cast<double>(lg::memory_stats().peak_bytes - held) * 1e-6
            << " of storage\n";
  if (!truth.defined()) return;
  const Tensor found = encode(counts, svi.param("encoder"), svi.param("offset"));
  std::cout << "its factors explain " << 100 * share_explained(truth, found)
            << "% of the true ones\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  lg::Generator rng(1, single);
  if (arguments.size() == 1) {
    const Tensor counts = lg::load_npy(arguments[0]).to(lg::f32);
    if (counts.dim() != 2 || counts.numel() == 0)
      throw std::invalid_argument("the counts must be a matrix that is not empty");
    fit(rng, counts, {});
    return 0;
  }
  const std::int64_t cells = arguments.empty() ? 20'000 : std::atoll(argv[1]);
  const std::int64_t genes = arguments.empty() ? 2000 : std::atoll(argv[2]);
  if (cells <= factors || genes <= factors || arguments.size() > 3)
    throw std::invalid_argument(
        "usage: single_cell [COUNTS.npy | CELLS GENES [OUT.npy]], both over 10");
  const Tensor truth = lg::randn(rng, {cells, 3});
  const Tensor counts = generate(rng, truth, genes);
  arguments.size() == 3 ? lg::save_npy(arguments[2], counts) : fit(rng, counts, truth);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
