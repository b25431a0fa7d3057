#include "leangrad/distributed/communicator.hpp"

#include "autodiff/rules/partials_rule.hpp"
#include "autodiff/rules/rerun.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "distributed/group.hpp"
#include "distributed/rank_scope.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::distributed {

using namespace detail;

namespace {

constexpr const char* operation = "all_reduce";

class Alone final : public Transport {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void maximum(std::span<std::int64_t> /*values*/, bool /*may_give_up*/) override {}
  void sum(std::span<double> /*values*/) override {}
  void broadcast(std::span<char> /*bytes*/, int /*root*/) override {}
};

// Ranks record their plans at different times, and would then run a sum a different number of
// times.
void require_uncompiled() {
  if (current_script() != 0)
    fail<TapeError>(operation,
                    "a compiled function must not call it; compile what it sums instead");
}

// The value, and then the gradients that are needed.
Opaque with_gradients(const std::function<Tensor(const Tensors&)>& f,
                      const std::vector<bool>& needed) {
  return [=](Tensors inputs) {
    Tape tape;
    const Tensors sources = watch_needed(tape, needed, inputs);
    const Tensor value = f(inputs);
    if (view_of(operation, value).numel != 1)
      fail<ShapeError>(operation, "the function must give one number, got shape ", value.shape());
    Tensors results = tape.gradient(value, sources);
    results.insert(results.begin(), reshape(value, {}));
    return results;
  };
}

}  // namespace

Communicator::Communicator() : Communicator(std::make_unique<Alone>()) {}

Communicator::Communicator(std::unique_ptr<Transport> transport)
    : group_(std::make_shared<Group>(std::move(transport))) {}

Communicator::~Communicator() {
  if (group_ != nullptr) group_->leave();
}

const std::shared_ptr<Group>& Communicator::group() const {
  if (group_ == nullptr) fail<DistributedError>("Communicator", "it has been moved from");

  return group_;
}

int Communicator::rank() const { return group()->rank(); }

int Communicator::size() const { return group()->size(); }

Tensor Communicator::shard(const Tensor& x, std::int64_t axis) const {
  const Shape& shape = view_of("shard", x).shape;
  const std::int64_t rows = shape[checked_axis("shard", axis, shape.rank())];
  const auto begin_of = [&](std::int64_t r) {
    return rows / size() * r + std::min(rows % size(), r);
  };
  return slice(x, axis, begin_of(rank()), begin_of(rank() + 1));
}

Tensor Communicator::all_reduce(const Tensor& x) const {
  require_uncompiled();
  RankScope::note(group());
  return group()->sum(operation, {}, [&](const Tensors&) { return Tensors{x}; })[0];
}

Tensor Communicator::reduce(const Local& f, const Tensors& inputs, bool is_scalar) const {
  require_uncompiled();
  RankScope::note(group());
  const Runner over_ranks = [ranks = group()](const char* name, const Tensors& x, const Opaque& g) {
    return ranks->sum(name, x, g);
  };
  if (!is_scalar) {
    const auto listed = [f](const Tensors& x) { return Tensors{f(x)}; };
    return call_through(operation, inputs, listed, over_ranks)[0];
  }
  return with_partials(operation, inputs, [&](const Tensors& x, const std::vector<bool>& needed) {
    const Tensors sums = call_through(operation, x, with_gradients(f, needed), over_ranks);
    Linearised whole{sums[0], Tensors(x.size())};
    for (std::size_t i = 0, next = 1; i < x.size(); ++i) {
      if (needed[i]) whole.partials[i] = sums[next++];
    }
    return whole;
  });
}

void Communicator::together(const std::function<void()>& work) const { group()->together(work); }

}  // namespace leangrad::distributed
