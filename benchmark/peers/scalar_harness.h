// What the peers of Real share. Each supplies one function that records and sweeps.
#pragma once

#include <cstddef>
#include <map>
#include <numeric>
#include <string>
#include <type_traits>
#include <vector>

#include <Eigen/LU>

#include "harness.h"
#include "scalar_programs.h"
#include "scalar_workloads.h"

namespace harness {

// `Peer` is made once from the point. Its `differentiate(f, gradient)` returns the value, and its
// `tape_bytes(f)` counts the record and the adjoints.
template <class Peer, class F>
void measure(const std::string& workload, const char* form, const std::vector<double>& point, F f) {
  Peer peer(point);
  std::vector<double> gradient(point.size());
  double value = 0;
  const double seconds = seconds_per_call([&] { value = peer.differentiate(f, gradient); });
  report(workload, Peer::kName, form, seconds, value,
         std::accumulate(gradient.begin(), gradient.end(), 0.0), peer.tape_bytes(f));
}

template <class Peer>
void recurrence(const std::string& workload, int /*size*/) {
  measure<Peer>(workload, "generic", workloads::kRecurrencePoint,
                [](const auto& p) { return workloads::recurrence(p); });
}

template <class Peer>
void rk4(const std::string& workload, int /*size*/) {
  measure<Peer>(workload, "generic", workloads::kRk4Point,
                [](const auto& p) { return workloads::rk4(p); });
}

template <class Peer>
void lu(const std::string& workload, int /*size*/) {
  if constexpr (!std::is_void_v<typename Peer::Matrix>) {
    measure<Peer>(workload, "Eigen", workloads::lu_point(),
                  [](const auto& p) { return workloads::lu<typename Peer::Matrix>(p); });
  }
  measure<Peer>(workload, "loops", workloads::lu_point(),
                [](const auto& p) { return workloads::lu_by_loops(p); });
}

template <class Peer, class Program>
void gradient_of(const std::string& workload, int /*size*/) {
  measure<Peer>(workload, "generic", Program::start(), Program());
}

// `more` has the workloads that only some peers can run.
template <class Peer>
int scalar_main(int argc, char** argv, std::map<std::string, Workload> more = {}) {
  more.insert({{"recurrence", recurrence<Peer>}, {"rk4", rk4<Peer>}, {"lu", lu<Peer>}});
  return main(argc, argv, more);
}

// The gradients of scalar_programs.h.
template <class Peer>
std::map<std::string, Workload> program_gradients() {
  return {{"burgers", gradient_of<Peer, scalar_programs::Burgers>},
          {"libor", gradient_of<Peer, scalar_programs::Libor>},
          {"cells", gradient_of<Peer, scalar_programs::Cells>}};
}

// `call()` gives the value, and leaves a derivative in `slopes`.
template <class Call>
void measure_call(const std::string& workload, const char* peer, const char* form,
                  const std::vector<double>& slopes, Call call) {
  double value = 0;
  const double seconds = seconds_per_call([&] { value = call(); });
  report(workload, peer, form, seconds, value, std::accumulate(slopes.begin(), slopes.end(), 0.0));
}

}  // namespace harness
