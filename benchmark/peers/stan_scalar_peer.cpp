// Stan Math's `var`, on generic code and with its own fused rules. Usage: stan_scalar_peer
// WORKLOAD...
#include <stan/math/rev.hpp>

#include "scalar_harness.h"

namespace {

namespace sm = stan::math;
using sm::var;
using workloads::kLuSize;
using MatrixOfVars = Eigen::Matrix<var, Eigen::Dynamic, Eigen::Dynamic>;

class Stan {
 public:
  static constexpr auto kName = "Stan";
  using Matrix = MatrixOfVars;

  explicit Stan(const std::vector<double>& point) : x_(point.begin(), point.end()) {}
  ~Stan() { sm::recover_memory(); }

  template <class F>
  double differentiate(const F& f, std::vector<double>& gradient) {
    const sm::nested_rev_autodiff scope;
    var y = f(x_);
    y.grad();
    for (std::size_t i = 0; i < x_.size(); ++i) gradient[i] = std::exchange(x_[i].adj(), 0);
    return y.val();
  }

  // The arena tells only the sizes of its blocks, so it is given one that holds everything.
  template <class F>
  std::size_t tape_bytes(const F& f) const {
    const sm::nested_rev_autodiff scope;
    auto& tape = *sm::ChainableStack::instance_;
    tape.memalloc_.alloc(1 << 26);
    const auto used = [&] {
      return reinterpret_cast<std::size_t>(tape.memalloc_.alloc(8)) +
             sizeof(void*) * (tape.var_stack_.size() + tape.var_nochain_stack_.size());
    };
    const std::size_t before = used();
    f(x_);
    return used() - before;
  }

 private:
  std::vector<var> x_;
};

void recurrence(const std::string& workload, int size) {
  harness::recurrence<Stan>(workload, size);
  harness::measure<Stan>(workload, "fma", workloads::kRecurrencePoint, [](const auto& p) {
    var y = p[0];
    for (int step = 0; step < workloads::kRecurrenceSteps; ++step) y = sm::fma(y, p[1], p[2]);
    return y;
  });
}

void solve_rule(const std::string& workload, int /*size*/) {
  const auto by_rule = [](auto convert) {
    return [=](const std::vector<var>& p) {
      const MatrixOfVars a = MatrixOfVars::Map(p.data(), kLuSize, kLuSize);
      const Eigen::VectorX<var> b = Eigen::VectorX<var>::Map(p.data() + a.size(), kLuSize);
      return sm::sum(sm::mdivide_left(convert(a), convert(b)));
    };
  };
  harness::measure<Stan>(workload, "mdivide_left", workloads::lu_point(),
                         by_rule([](const auto& x) -> const auto& { return x; }));
  harness::measure<Stan>(workload, "mdivide_left, var_value", workloads::lu_point(),
                         by_rule([](const auto& x) { return sm::to_var_value(x); }));
}

}  // namespace

int main(int argc, char** argv) {
  return harness::main(argc, argv,
                       {{"recurrence", recurrence},
                        {"rk4", harness::rk4<Stan>},
                        {"lu", harness::lu<Stan>},
                        {"solve_rule", solve_rule}});
}
