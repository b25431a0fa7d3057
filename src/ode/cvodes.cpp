// The only source that uses SUNDIALS.
#include "core/fail.hpp"
#include "ode/integrator.hpp"

#ifdef LEANGRAD_HAS_CVODES

#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>
#include <type_traits>
#include <utility>

#include <cvodes/cvodes.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>
#include <sunmatrix/sunmatrix_dense.h>

namespace leangrad::detail::ode {
namespace {

// Dormand-Prince goes on from a result of higher order than the one whose error it bounds, and BDF
// does not. With this share of the tolerance the two are about as accurate.
constexpr double tolerance_share = 0.05;
constexpr double epsilon = std::numeric_limits<double>::epsilon();

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

template <class Handle>
Owned<Handle> owned(Handle handle, std::type_identity_t<void (*)(Handle)> destroy) {
  if (handle == nullptr) throw_out_of_memory(name);
  return {handle, destroy};
}

Owned<SUNContext> new_context() {
  SUNContext context = nullptr;
  SUNContext_Create(nullptr, &context);
  return owned(context, [](SUNContext each) { SUNContext_Free(&each); });
}

void require_success(int flag) {
  if (flag >= 0) return;
  if (flag == CV_MEM_FAIL) throw_out_of_memory(name);
  fail<DomainError>(name, "CVODES must accept the problem, but it returned ", flag);
}

class Cvodes final : public Integrator {
 public:
  Cvodes(System& system, const OdeOptions& options)
      : Integrator(system, options),
        leading_(new_vector(system.leading)),
        quadratures_(new_vector(std::max<std::size_t>(system.quadratures, 1))),
        matrix_(owned(SUNDenseMatrix(order(), order(), context_.get()), SUNMatDestroy)),
        solver_(owned(SUNLinSol_Dense(leading_.get(), matrix_.get(), context_.get()),
                      [](SUNLinearSolver each) { SUNLinSolFree(each); })),
        memory_(owned(CVodeCreate(CV_BDF, context_.get()), [](void* each) { CVodeFree(&each); })),
        point_(system.atol.size()),
        rate_(system.atol.size()) {
    for (std::size_t k = 0; k < system.columns; ++k)
      columns_.push_back(owned_columns_.emplace_back(new_vector(system.leading)).get());
    configure();
  }

  void interpolate(double fraction, std::span<double> z) override {
    if (has_stood_still_) {
      std::ranges::copy(z_, z.begin());
    } else {
      read(elapsed_ + (fraction - 1) * last_h_, z.data());
    }
  }

 private:
  sunindextype order() const { return static_cast<sunindextype>(system_.leading); }
  int column_count() const { return static_cast<int>(system_.columns); }
  std::size_t first_quadrature() const { return point_.size() - system_.quadratures; }

  Owned<N_Vector> new_vector(std::size_t size) const {
    return owned(N_VNew_Serial(static_cast<sunindextype>(size), context_.get()), N_VDestroy);
  }

  void configure() {
    void* const memory = memory_.get();
    const double rtol = std::max(tolerance_share * options_.rtol, 10 * epsilon);
    for (std::size_t i = 0; i < point_.size(); ++i) point_[i] = tolerance_share * system_.atol[i];
    write(point_.data());

    // Failures become exceptions, so nothing is printed.
    require_success(CVodeSetErrFile(memory, nullptr));
    require_success(CVodeInit(memory, leading_rate, 0, leading_.get()));
    require_success(CVodeSetUserData(memory, this));
    require_success(CVodeSVtolerances(memory, rtol, leading_.get()));
    require_success(CVodeSetLinearSolver(memory, solver_.get(), matrix_.get()));
    require_success(CVodeSetJacFn(memory, jacobian));
    // A jump in the rate takes many tries to cross.
    require_success(CVodeSetMaxErrTestFails(memory, 50));
    require_success(CVodeSetMaxConvFails(memory, 50));
    if (system_.columns > 0) {
      require_success(
          CVodeSensInit(memory, column_count(), CV_STAGGERED, column_rates, columns_.data()));
      require_success(CVodeSensSVtolerances(memory, rtol, columns_.data()));
      require_success(CVodeSetSensErrCon(memory, SUNTRUE));
    }
    if (system_.quadratures > 0) {
      require_success(CVodeQuadInit(memory, quadrature_rate, quadratures_.get()));
      require_success(CVodeQuadSVtolerances(memory, rtol, quadratures_.get()));
      require_success(CVodeSetQuadErrCon(memory, SUNTRUE));
    }
  }

  void start() override {
    void* const memory = memory_.get();
    write(z_.data());
    require_success(CVodeReInit(memory, 0, leading_.get()));
    if (system_.columns > 0)
      require_success(CVodeSensReInit(memory, CV_STAGGERED, columns_.data()));
    if (system_.quadratures > 0) require_success(CVodeQuadReInit(memory, quadratures_.get()));
  }

  void step(double stop) override {
    // CVODES refuses a step that is within the rounding of the time, or whose square underflows.
    has_stood_still_ = std::abs(stop - elapsed_) <= 4 * epsilon * std::abs(stop) + 1e-150;
    if (has_stood_still_) {
      elapsed_ = stop;
      return;
    }
    require_success(CVodeSetStopTime(memory_.get(), stop));
    double reached = elapsed_;
    const int flag = CVode(memory_.get(), stop, leading_.get(), &reached, CV_ONE_STEP);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (flag < 0) throw_failure(flag);
    if (reached == elapsed_) throw_step_underflow();
    last_h_ = reached - std::exchange(elapsed_, reached);
    read(reached, z_.data());
  }

  [[noreturn]] void throw_failure(int flag) const {
    if (flag == CV_MEM_FAIL) throw_out_of_memory(name);
    if (!was_finite_) throw_not_finite();
    if (flag == CV_ERR_FAILURE || flag == CV_CONV_FAILURE) throw_step_underflow();
    fail<DomainError>(name, "CVODES must be able to meet the tolerances, but it returned ", flag,
                      " at t = ", time());
  }

  void write(const double* z) {
    std::copy_n(z, system_.leading, NV_DATA_S(leading_));
    scatter_columns(z, columns_.data());
    std::copy_n(z + first_quadrature(), system_.quadratures, NV_DATA_S(quadratures_));
  }

  void read(double elapsed, double* z) {
    void* const memory = memory_.get();
    require_success(CVodeGetDky(memory, elapsed, 0, leading_.get()));
    if (system_.columns > 0) require_success(CVodeGetSensDky(memory, elapsed, 0, columns_.data()));
    if (system_.quadratures > 0)
      require_success(CVodeGetQuadDky(memory, elapsed, 0, quadratures_.get()));
    std::copy_n(NV_DATA_S(leading_), system_.leading, z);
    gather_columns(columns_.data(), z);
    std::copy_n(NV_DATA_S(quadratures_), system_.quadratures, z + first_quadrature());
  }

  void scatter_columns(const double* z, N_Vector* columns) const {
    for (std::size_t k = 0; k < system_.columns; ++k) {
      for (std::size_t i = 0; i < system_.leading; ++i)
        NV_DATA_S(columns[k])[i] = z[system_.place(k, i)];
    }
  }

  void gather_columns(N_Vector* columns, double* z) const {
    for (std::size_t k = 0; k < system_.columns; ++k) {
      for (std::size_t i = 0; i < system_.leading; ++i)
        z[system_.place(k, i)] = NV_DATA_S(columns[k])[i];
    }
  }

  /// All the rates, at `point_` with these leading elements. Says whether they are finite.
  bool find_rates(double elapsed, N_Vector leading) {
    std::copy_n(NV_DATA_S(leading), system_.leading, point_.data());
    system_.rate(time_at(elapsed), point_.data(), rate_.data());
    return are_finite(rate_);
  }

  /// No exception may unwind through C, so it waits until CVODES has returned. If `work` gives
  /// false, CVODES tries a shorter step.
  template <class Work>
  static int callback(void* data, Work work) noexcept {
    Cvodes& self = *static_cast<Cvodes*>(data);
    if (self.failure_) return -1;
    try {
      self.was_finite_ = work(self);
      return self.was_finite_ ? 0 : 1;
    } catch (...) {
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  static int leading_rate(double t, N_Vector z, N_Vector rate, void* data) {
    return callback(data, [&](Cvodes& self) {
      self.system_.leading_rate(self.time_at(t), NV_DATA_S(z), NV_DATA_S(rate));
      return are_finite({NV_DATA_S(rate), self.system_.leading});
    });
  }

  static int jacobian(double t, N_Vector z, N_Vector /*rate*/, SUNMatrix matrix, void* data,
                      N_Vector /*scratch*/, N_Vector /*scratch*/, N_Vector /*scratch*/) {
    return callback(data, [&](Cvodes& self) {
      self.system_.leading_jacobian(self.time_at(t), NV_DATA_S(z), SM_DATA_D(matrix));
      return true;
    });
  }

  static int column_rates(int /*count*/, double t, N_Vector z, N_Vector /*rate*/, N_Vector* columns,
                          N_Vector* rates, void* data, N_Vector /*scratch*/, N_Vector /*scratch*/) {
    return callback(data, [&](Cvodes& self) {
      self.gather_columns(columns, self.point_.data());
      const bool is_finite = self.find_rates(t, z);
      self.scatter_columns(self.rate_.data(), rates);
      return is_finite;
    });
  }

  static int quadrature_rate(double t, N_Vector z, N_Vector rate, void* data) {
    return callback(data, [&](Cvodes& self) {
      const bool is_finite = self.find_rates(t, z);
      std::copy_n(&self.rate_[self.first_quadrature()], self.system_.quadratures, NV_DATA_S(rate));
      return is_finite;
    });
  }

  Owned<SUNContext> context_ = new_context();
  Owned<N_Vector> leading_, quadratures_;
  std::vector<Owned<N_Vector>> owned_columns_;
  std::vector<N_Vector> columns_;
  Owned<SUNMatrix> matrix_;
  Owned<SUNLinearSolver> solver_;
  Owned<void*> memory_;
  std::vector<double> point_, rate_;
  std::exception_ptr failure_;
  double last_h_ = 0;
  bool has_stood_still_ = false;
  bool was_finite_ = true;
};

}  // namespace

bool has_cvodes() { return true; }

std::unique_ptr<Integrator> cvodes(System& system, const OdeOptions& options) {
  return std::make_unique<Cvodes>(system, options);
}

}  // namespace leangrad::detail::ode

#else

namespace leangrad::detail::ode {

bool has_cvodes() { return false; }

std::unique_ptr<Integrator> cvodes(System& /*system*/, const OdeOptions& /*options*/) {
  fail<TypeError>(name, "a stiff solve needs SUNDIALS CVODES, but leangrad was built without it");
}

}  // namespace leangrad::detail::ode

#endif
