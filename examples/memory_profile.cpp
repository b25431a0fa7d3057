// Shows where a small network's memory goes, and draws it.
//
//   memory_profile [FILE.svg]
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

int main(int argc, char** argv) {
  lg::Generator rng(1);
  const lg::Tensor images = lg::randn(rng, {2048, 128});
  const lg::Tensor labels = lg::cast(100 * lg::rand(rng, {2048, 1}), lg::i64);
  std::vector<lg::Tensor> layers;
  for (const lg::Shape& shape : {lg::Shape{128, 256}, {256, 256}, {256, 256}, {256, 100}}) {
    layers.push_back(lg::randn(rng, shape) / 16);
  }

  const auto loss = [&](const std::vector<lg::Tensor>& weights) {
    lg::Tensor x = images;
    for (std::size_t i = 0; i < 3; ++i) {
      const lg::Scope scope(std::string("layer ").append(std::to_string(i)));
      x = lg::matmul(x, weights[i]);
      x = i == 0 ? lg::gelu(x) : lg::relu(x);
    }
    const lg::Scope scope("head");
    return -lg::mean(lg::gather(lg::log_softmax(lg::matmul(x, weights[3]), -1), 1, labels));
  };

  const lg::MemoryReport report = lg::profile_memory(loss, layers);
  std::cout << report.by_operation() << '\n' << report.by_scope();
  if (argc > 1 && !(std::ofstream(argv[1]) << report.to_svg() << std::flush)) {
    std::cerr << "error: cannot write " << argv[1] << '\n';
    return 1;
  }
}
