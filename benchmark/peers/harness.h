// Timing and output shared by the C++ peers; harness.py is the Python counterpart.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <map>
#include <string>

namespace harness {

constexpr double kBatchSeconds = 0.05;
constexpr int kRepetitions = 7;

template <class Call>
double seconds_per_call(const Call& call) {
  const auto batch = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  call();  // First-touch page faults must not set the batch size.
  int calls = 1;
  while (batch(calls) < kBatchSeconds) calls *= 2;
  std::array<double, kRepetitions> seconds;
  for (double& s : seconds) s = batch(calls);
  std::sort(seconds.begin(), seconds.end());
  return seconds[kRepetitions / 2] / calls;
}

inline void report(const std::string& workload, const char* peer, const char* form, double seconds,
                   double value, double gradient_sum, std::size_t tape_bytes = 0) {
  std::printf(R"({"workload": "%s", "peer": "%s", "form": "%s", )"
              R"("seconds": %.6g, "value": %.17g, "gradient_sum": %.17g, "tape_bytes": %zu})"
              "\n",
              workload.c_str(), peer, form, seconds, value, gradient_sum, tape_bytes);
  std::fflush(stdout);
}

using Workload = void (*)(const std::string& workload, int size);

// Runs each NAME or NAME/SIZE on the command line.
inline int main(int argc, char** argv, const std::map<std::string, Workload>& workloads) {
  for (int i = 1; i < argc; ++i) {
    const std::string workload = argv[i];
    const auto slash = workload.find('/');
    const auto found = workloads.find(workload.substr(0, slash));
    if (found == workloads.end()) {
      std::fprintf(stderr, "unknown workload: %s\n", argv[i]);
      return 1;
    }
    found->second(workload, slash == std::string::npos ? 0 : std::stoi(workload.substr(slash + 1)));
  }
  return 0;
}

}  // namespace harness
