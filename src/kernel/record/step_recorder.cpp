#include "kernel/record/step_recorder.hpp"

#include <atomic>

#include "core/small_vector.hpp"
#include "kernel/scalar_compiler.hpp"

namespace leangrad::detail {
namespace {

template <class... Each>
auto list(const Each&... views) {
  return std::array{&views...};
}

// Small enumerations and flags, a byte each.
template <class... Each>
std::int64_t packed(Each... attributes) {
  std::int64_t bytes = 0;
  ((bytes = bytes * 256 + static_cast<std::int64_t>(attributes)), ...);
  return bytes;
}

const Backend& owner_of(Views arrays) { return device_backend(arrays[0]->device); }

// Passes each call to the recorder, if there is one, and otherwise to the device's own backend.
class Front final : public Backend {
 public:
  bool pointwise(const Launch& launch) const override {
    return device_backend(launch.device()).pointwise(launch);
  }

  void matmul(const View& a, const View& b, const View& out, Zeros zeros) const override {
    perform({"matmul", Primitive::matmul, list(a, b), list(out), packed(zeros)},
            [zeros](Views in, Views to, RandomStream) {
              owner_of(to).matmul(*in[0], *in[1], *to[0], zeros);
            });
  }

  void factor(Factorisation kind, const View& matrices, const View& extra,
              const View& info) const override {
    perform(
        {"factor", Primitive::factor, list(matrices), list(matrices, extra, info), packed(kind)},
        [kind](Views, Views to, RandomStream) {
          owner_of(to).factor(kind, *to[0], *to[1], *to[2]);
        });
  }

  void solve(const Solve& solve, const View& b, const View& x) const override {
    const SmallVector<Triangle, 2> triangles(solve.triangles.begin(), solve.triangles.end());
    std::int64_t attributes =
        packed(2 * packed(solve.zeros) + packed(solve.permutes_result), triangles.size());
    for (const Triangle& each : triangles)
      attributes = packed(attributes, each.upper, each.transposed, each.unit_diagonal);
    const std::array reads{&solve.factor, &b, solve.permutation};
    perform({"solve", Primitive::solve,
             std::span(reads).first(solve.permutation != nullptr ? 3 : 2), list(x), attributes},
            [triangles, permutes = solve.permutes_result, zeros = solve.zeros](Views in, Views to,
                                                                               RandomStream) {
              owner_of(to).solve(
                  {*in[0], span_of(triangles), in.size() > 2 ? in[2] : nullptr, permutes, zeros},
                  *in[1], *to[0]);
            });
  }

  void scan(const Scan& scan, const View& x, const View& links, const View& out) const override {
    perform({"scan", Primitive::scan, list(x, links), list(out),
             packed(scan.kind, scan.axis, scan.reversed)},
            [scan](Views in, Views to, RandomStream) {
              owner_of(to).scan(scan, *in[0], *in[1], *to[0]);
            });
  }

  void order(const Ordering& ordering, const View& x, const View& out) const override {
    perform({"sort", Primitive::order, list(x), list(out),
             packed(ordering.axis, ordering.descending, ordering.nan_first)},
            [ordering](Views in, Views to, RandomStream) {
              owner_of(to).order(ordering, *in[0], *to[0]);
            });
  }

  void gather(int axis, const View& x, const View& index, const View& out) const override {
    perform({"gather", Primitive::gather, list(x, index), list(out), axis},
            [axis](Views in, Views to, RandomStream) {
              owner_of(to).gather(axis, *in[0], *in[1], *to[0]);
            });
  }

  void scatter_add(int axis, const View& x, const View& index, const View& out) const override {
    perform({"scatter_add", Primitive::scatter_add, list(x, index, out), list(out), axis},
            [axis](Views in, Views to, RandomStream) {
              owner_of(to).scatter_add(axis, *in[0], *in[1], *to[0]);
            });
  }

  void recode(const View& from, const View& to) const override {
    perform({"sort", Primitive::recode, list(from), list(to)},
            [](Views in, Views out, RandomStream) { owner_of(out).recode(*in[0], *out[0]); });
  }

  void random(Noise noise, RandomStream stream, const View& out) const override {
    perform(
        {"random", Primitive::random, {}, list(out), packed(noise), stream},
        [noise](Views, Views to, RandomStream now) { owner_of(to).random(noise, now, *to[0]); });
  }

  void sample(Sampler sampler, RandomStream stream, const View& a, const View& b,
              const View& out) const override {
    perform({"sample", Primitive::sample, list(a, b), list(out), packed(sampler), stream},
            [sampler](Views in, Views to, RandomStream now) {
              owner_of(to).sample(sampler, now, *in[0], *in[1], *to[0]);
            });
  }

  void search(const View& totals, const View& shares) const override {
    perform({"search", Primitive::search, list(totals, shares), list(shares)},
            [](Views in, Views to, RandomStream) { owner_of(to).search(*in[0], *to[0]); });
  }
};

constexpr Front front;

}  // namespace

std::unique_ptr<ScalarCompiler> Backend::scalar_compiler() const { return nullptr; }

StepRecorder::StepRecorder() {
  static std::atomic<std::uint64_t> last_id = 0;
  id_ = ++last_id;
}

const Backend& backend_for(Device /*device*/) { return front; }

}  // namespace leangrad::detail
