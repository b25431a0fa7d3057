// One transition of multinomial NUTS, after Betancourt (2017).
#pragma once

#include <map>
#include <random>
#include <string>

#include "infer/mcmc/mass_matrix.hpp"
#include "leangrad/infer/nuts.hpp"

namespace leangrad::detail {

struct Location {
  Reals position;
  Reals force;  // The whitened gradient.
  double log_density = 0;
};

struct Transition {
  double accept_stat = 0;
  int depth = 0;
  std::int64_t leapfrogs = 0;
  bool diverged = false;
  double energy = 0;
};

class Trajectory {
 public:
  Trajectory(const HostDensity& density, const MassMatrix& mass, std::size_t size,
             std::uint64_t seed);

  /// Fills in the rest from the position. Where there is no density or gradient, it is -inf.
  void evaluate(Location& at);
  /// Moves `current` to the next draw.
  Transition advance(Location& current, double step_size, int max_depth);
  /// The log of the probability that one step from here is accepted, with a new momentum.
  double try_step(const Location& from, double step_size);

  double uniform();

  std::map<std::string, std::int64_t> rejections;
  std::exception_ptr last_rejection;

 private:
  struct State {
    Location at;
    Reals momentum;

    double energy() const { return 0.5 * dot_of(momentum, momentum) - at.log_density; }
  };

  // Some states in a row.
  struct Span {
    Reals first, last, sum;  // Of their momenta.
    Location proposal;
    double energy = 0;  // Of the proposal.
    double log_weight = 0;

    void start_at(const State& state, double its_energy, double origin_energy);
  };

  void kick_off(const Location& from);
  void leapfrog(double step);
  bool grow(int depth, double step, Span& span);
  static bool join(Span& earlier, Span& later);

  const HostDensity& density_;
  const MassMatrix& mass_;
  std::mt19937_64 engine_;

  // These keep their storage from one transition to the next.
  Reals gradient_;
  State front_, back_;
  Span whole_;
  std::vector<Span> spare_;  // One for each depth.

  double first_energy_ = 0;
  Transition transition_;
};

}  // namespace leangrad::detail
