#include "random_program.hpp"

#include <array>
#include <random>

namespace {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(engine_() % bound); }

 private:
  std::mt19937_64 engine_;
};

struct Operands {
  const Tensor& a;
  const Tensor& b;
  std::int64_t axis;
};

// Each gives a shape that still broadcasts with the arguments. All have rank 3.
using Operation = Tensor (*)(const Operands&);
#define OPERATION(...) [](const Operands& x) -> Tensor { return __VA_ARGS__; }

constexpr lg::ReduceOptions keep{.keepdim = true};

Tensor rotated(const Operands& x) {
  const Tensors halves = lg::tensor_split(x.a, 2, x.axis);
  return lg::cat({halves[1], halves[0]}, x.axis);
}

Tensor last_index(const Operands& x) {
  return lg::full(x.a.size(x.axis), x.a.size(x.axis) - 1, {.dtype = lg::i64});
}

Tensor recurrence(const Operands& x) {
  const auto step = [](const Tensor& state, std::int64_t /*i*/, const Tensor& b) {
    return lg::sin(state + b);
  };
  return lg::scan(step, x.a + x.b, 3, {}, x.b);
}

constexpr std::array operations = std::to_array<Operation>({
    OPERATION(x.a + x.b),
    OPERATION(x.a - 0.5 * x.b),
    OPERATION(lg::sin(x.a* x.b)),
    OPERATION(x.a / (2 + lg::cos(x.b))),
    OPERATION(lg::tanh(x.a) * x.a),
    OPERATION(lg::logaddexp(x.a, x.b)),
    OPERATION(lg::pow(1 + lg::sigmoid(x.a), lg::tanh(x.b))),
    OPERATION(lg::where(x.a > 0.123, lg::atan(x.a), x.b)),
    OPERATION(lg::maximum(x.a, x.b - 0.321)),
    OPERATION(lg::fuse([](auto a, auto b) { return lg::softplus(a - b) * lg::erf(a); })(x.a, x.b)),
    OPERATION(lg::mean(x.a, x.axis, keep)),
    OPERATION(lg::amax(x.a, x.axis, keep)),
    OPERATION(lg::prod(lg::cos(x.a), x.axis, keep)),
    OPERATION(lg::var(x.a, x.axis, {.correction = 0, .keepdim = true})),
    OPERATION(lg::norm(2 + lg::sin(x.a), x.axis, {.keepdim = true}) / 4),
    OPERATION(lg::logsumexp(x.a, x.axis, keep)),
    OPERATION(lg::softmax(x.a, x.axis)),
    OPERATION(lg::cumsum(x.a, x.axis) / 2),
    OPERATION(lg::logcumsumexp(x.a, x.axis)),
    OPERATION(lg::flip(x.a, x.axis)),
    OPERATION(lg::slice(x.a, x.axis, -1, INT64_MAX)),
    OPERATION(lg::expand(x.a, lg::broadcast_shapes(x.a.shape(), x.b.shape()))),
    OPERATION(lg::reshape(lg::transpose(x.a, 0, x.axis), x.a.shape())),
    OPERATION(lg::index_select(x.a, x.axis, last_index(x))),
    OPERATION(lg::index_add(x.a, x.axis, last_index(x), lg::sin(x.a))),
    OPERATION(lg::tril(x.a)),
    OPERATION(lg::tanh(lg::matmul(x.a, lg::matmul(lg::transpose(x.a), x.a)) / 8)),
    OPERATION(dist::Normal(x.a, 2 + lg::sin(x.b)).mask(x.b < 0.456).log_prob(0.3)),
    OPERATION(
        lg::checkpoint([](const Tensor& a, const Tensor& b) { return lg::sin(a) * b; })(x.a, x.b)),
    rotated,
    recurrence,
});

}  // namespace

Tensors random_arguments(std::uint64_t seed, const Shape& most) {
  Dice dice(seed);
  lg::Generator generator(seed);
  const Shape space{1 + dice.below(most[0]), 1 + dice.below(most[1]), 1 + dice.below(most[2])};
  Tensors arguments(2 + dice.below(2));
  for (Tensor& argument : arguments) {
    Shape shape;
    for (const std::int64_t size : space) shape.push_back(dice.below(4) == 0 ? 1 : size);
    argument = lg::randn(generator, shape);
  }
  return arguments;
}

Tensor random_program(std::uint64_t seed, const Tensors& arguments) {
  Dice dice(~seed);
  Tensors values = arguments;
  for (int step = 0; step < 7; ++step) {
    const Operation operation = operations.at(dice.below(std::ssize(operations)));
    const Tensor& other = values[dice.below(std::ssize(values))];
    values.push_back(operation({values[values.size() - 1 - dice.below(2)], other, dice.below(3)}));
  }
  return values.back() + values[values.size() - 2];
}

Tensors random_estimate(std::uint64_t seed, const Tensors& arguments, lg::Generator& generator) {
  const auto loss = [&](Tensors a) {
    a[0] =
        dist::Gamma(1 + lg::exp(a[0]), 4.0).rsample(generator) + lg::randn(generator, a[0].shape());
    const Tensor y = random_program(seed, a);
    const Tensor index = lg::ceil(lg::amax(a[1]) - 1.8).to(lg::i64);
    const Tensor picked =
        seed % 3 == 0 ? lg::index_select(lg::sum(y, -1, keep), -1, lg::relu(index)) : y;
    return lg::sum(picked) + dist::Exponential(a[1] + 1.8).log_prob_sum(a[0] + 3);
  };
  auto [value, grads] = lg::value_and_grad(loss)(arguments);
  grads.push_back(value);
  return grads;
}

CallResult result_of(const std::function<Tensors(const Tensors&, lg::Generator&)>& f,
                     const Tensors& x, std::uint64_t seed) {
  lg::Generator generator(seed);
  try {
    Tensors tensors = f(x, generator);
    return {std::move(tensors), "", generator.calls()};
  } catch (const lg::Error& error) {
    return {{}, typeid(error).name() + std::string(error.what()), 0};
  }
}
