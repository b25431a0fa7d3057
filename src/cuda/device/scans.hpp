// A scan cuts its fibers into chunks. It summarises each, scans the summaries in the same way, and
// then runs through each chunk from the summary of all before it.
#pragma once

#include <algorithm>
#include <cmath>

#include "cuda/device/arrays.hpp"
#include "kernel/special/scan_kind.hpp"

namespace leangrad::detail::gpu {

/// What some neighbouring elements do to the running value y: it becomes value + factor 2^exponent
/// y. The exponent is kept apart, since a chunk's product can overflow where the running one does
/// not.
struct Summary {
  std::uint64_t integer;
  double value;
  double factor;
  Index exponent;

  double scaled(double y) const {
    const Index bounded = std::max<Index>(std::min<Index>(exponent, 4096), -4096);
    return std::ldexp(factor * y, static_cast<int>(bounded));
  }

  Summary with_factor(double unscaled, Index power) const {
    int more = 0;
    const double fraction = std::isfinite(unscaled) ? std::frexp(unscaled, &more) : unscaled;
    return {integer, value, fraction, power + more};
  }
};

/// One level of a scan: the arrays, or else the summaries of the level below, which are updated.
struct ScanLevel {
  using Kind = ScanKind;
  enum Operand : std::uint8_t { in_x, in_links, in_out };

  Kind kind;
  bool is_reversed;
  Array x, links, out;
  Fibers<3> fibers;
  Summary* items;  // Null at the first level.
  Index chunk;

  bool multiplies() const {
    return kind == Kind::product || kind == Kind::last_product || kind == Kind::exponent;
  }

  double result_of(const Summary& running) const {
    if (kind != Kind::exponent) return multiplies() ? running.scaled(1) : running.value;
    return static_cast<double>(running.exponent - 1);
  }

  Summary joined(const Summary& a, const Summary& b) const {
    if (kind == Kind::sum) return {a.integer + b.integer, a.value + b.value, 0, 0};
    if (multiplies()) {
      return Summary{a.integer * b.integer, 0, 0, 0}.with_factor(a.factor * b.factor,
                                                                 a.exponent + b.exponent);
    }
    if (kind == Kind::log_sum_exp) {
      const double gap = a.value == b.value ? 0 : std::abs(a.value - b.value);
      return {0, std::max(a.value, b.value) + std::log1p(std::exp(-gap)), 0, 0};
    }
    if (b.factor == 0) return b;
    const Summary both{0, a.value == 0 ? b.value : b.value + b.scaled(a.value), 0, 0};
    return both.with_factor(a.factor == 0 ? 0 : a.factor * b.factor, a.exponent + b.exponent);
  }

  /// Calls `visit(place, running)` for each item of a chunk, and returns the last running summary.
  template <class Visit>
  Summary run(Index piece, const Summary* before, Visit visit) const {
    const Index fiber = piece % fibers.count;
    const Index first = piece / fibers.count * chunk;
    const auto starts = fibers.locate(fiber);
    Summary running = before != nullptr ? load(before) : Summary{};
    for (Index i = first; i < std::min(first + chunk, fibers.length); ++i) {
      const Index t = is_reversed ? fibers.length - 1 - i : i;
      const Summary item =
          items != nullptr ? load(items + i * fibers.count + fiber) : element(starts, i, t);
      running = i == first && before == nullptr ? item : joined(running, item);
      if (kind == Kind::last_product && items == nullptr && i + 1 < fibers.length) continue;
      visit(items != nullptr ? i * fibers.count + fiber : starts[in_out] + t * fibers.steps[in_out],
            running);
    }
    return running;
  }

 private:
  Summary element(const Fibers<3>::Offsets& starts, Index i, Index t) const {
    const Index at = starts[in_x] + t * fibers.steps[in_x];
    if (!x.is_real()) return {x.bits_at(at), 0, 0, 0};
    const Summary item{0, x.real_at(at), 0, 0};
    if (kind == Kind::exponent && (item.value == 0 || !std::isfinite(item.value))) {
      return item.with_factor(1, 0);
    }
    if (multiplies()) return item.with_factor(item.value, 0);
    if (kind != Kind::linear || i == 0) return item;
    const Index link = is_reversed ? t : t - 1;
    return item.with_factor(links.real_at(starts[in_links] + link * fibers.steps[in_links]), 0);
  }
};

struct SummariseChunks {
  static constexpr const char* name = "SummariseChunks";
  ScanLevel level;
  Summary* summaries;

  void operator()(Index piece) const {
    store(summaries + piece, level.run(piece, nullptr, [](Index, const Summary&) {}));
  }
};

struct ScanChunks {
  static constexpr const char* name = "ScanChunks";
  ScanLevel level;
  const Summary* scanned;  // Null if each fiber is one chunk.

  void operator()(Index piece) const {
    const Summary* before =
        piece < level.fibers.count ? nullptr : scanned + piece - level.fibers.count;
    level.run(piece, before, [this](Index at, const Summary& running) {
      if (level.items != nullptr) return store(level.items + at, running);
      if (!level.out.is_real()) return level.out.set_bits(at, running.integer);
      level.out.set_real(at, level.result_of(running));
    });
  }
};

}  // namespace leangrad::detail::gpu
