// ADOL-C's reverse mode, recording included, with its tapes in memory. Usage: adolc_peer
// WORKLOAD...
#include <adolc/adolc.h>

#include "scalar_harness.h"

template <>
struct Eigen::NumTraits<adouble> : Eigen::NumTraits<double> {
  using Real = adouble;
  using NonInteger = adouble;
  using Nested = adouble;
  enum { RequireInitialization = 1 };
};

// Eigen calls it by this name.
adouble abs(const badouble& x) { return fabs(x); }

namespace {

class Adolc {
 public:
  static constexpr auto kName = "ADOL-C";
  using Scalar = adouble;
  using Matrix = Eigen::MatrixX<Scalar>;

  explicit Adolc(const std::vector<double>& point) : point_(point), x_(point.size()) {}

  template <class F>
  double differentiate(const F& f, std::vector<double>& gradient) {
    double value = 0;
    // Keeping the values as it records saves a forward sweep.
    trace_on(kTag, /*keep=*/1, kRoom, kRoom, kRoom, kRoom, /*skipFileCleanup=*/1);
    for (std::size_t i = 0; i < x_.size(); ++i) x_[i] <<= point_[i];
    f(x_) >>= value;
    trace_off();
    double weight = 1;
    fos_reverse(kTag, 1, static_cast<int>(x_.size()), &weight, gradient.data());
    return value;
  }

  template <class F>
  std::size_t tape_bytes(const F& /*f*/) const {
    std::size_t counts[STAT_SIZE];
    tapestats(kTag, counts);
    return counts[NUM_OPERATIONS] + sizeof(locint) * counts[NUM_LOCATIONS] +
           sizeof(double) * (counts[NUM_VALUES] + counts[TAY_STACK_SIZE] + counts[NUM_MAX_LIVES]);
  }

 private:
  static constexpr short kTag = 1;
  static constexpr unsigned kRoom = 1 << 20;

  std::vector<double> point_;
  std::vector<Scalar> x_;
};

}  // namespace

int main(int argc, char** argv) { return harness::scalar_main<Adolc>(argc, argv); }
