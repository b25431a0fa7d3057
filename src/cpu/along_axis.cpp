// The primitives that run along one axis.
#include <algorithm>
#include <array>
#include <cmath>
#include <new>
#include <numbers>
#include <vector>

#include "core/elements.hpp"
#include "cpu/panels.hpp"
#include "cpu/product_scans.hpp"

namespace leangrad::detail {
namespace {

// Integers wrap around, and f32 is carried in f64.
template <class T>
using Carry = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

double log_add_exp(double a, double b) {
  if (a == b) return a + std::numbers::ln2;
  return (a > b ? a : b) + std::log1p(std::exp(-std::abs(a - b)));
}

// `step(carry, element, link)` gives the next carry.
template <class T, class Step>
void scan_with(const primitive::Scan& scan, const View& x, const View& links, const View& out,
               Step step) {
  const std::int64_t length = x.shape[scan.axis];
  for_each_panel(x.shape, scan.axis, [&](const Panel& panel) {
    const auto from = panel.of<const T>(x);
    const auto link = panel.of<const T>(links);
    const auto to = panel.of<T>(out);
    with_carries<Carry<T>>(panel, [&](auto width, auto& carries) {
      for (std::int64_t i = 0; i < length; ++i) {
        const std::int64_t t = scan.reversed ? length - 1 - i : i;
        for (std::int64_t fiber = 0; fiber < width; ++fiber) {
          const auto element = static_cast<Carry<T>>(from(t, fiber));
          carries[fiber] =
              i == 0 ? element
                     : step(carries[fiber], element, link(scan.reversed ? t : t - 1, fiber));
          to(t, fiber) = static_cast<T>(carries[fiber]);
        }
      }
    });
  });
}

template <class T>
void scan_typed(const primitive::Scan& scan, const View& x, const View& links, const View& out) {
  using C = Carry<T>;
  const auto run = [&](auto step) { scan_with<T>(scan, x, links, out, step); };
  if (scan.kind == primitive::Scan::Kind::sum)
    return run([](C y, C a, T /*link*/) { return y + a; });
  if constexpr (std::is_integral_v<T>) {
    run([](C y, C a, T /*link*/) { return y * a; });
  } else if (scan.kind == primitive::Scan::Kind::log_sum_exp) {
    run([](C y, C a, T /*link*/) { return log_add_exp(y, a); });
  } else if (scan.kind == primitive::Scan::Kind::linear) {
    run([](C y, C a, T link) { return y == 0 || link == 0 ? a : a + link * y; });
  } else {
    scan_products(scan, x, out);
  }
}

template <class T>
void order_typed(const primitive::Order& ordering, const View& x, const View& out) {
  struct Item {
    T key;
    std::int64_t position;
  };
  const auto precedes = [&](const Item& a, const Item& b) {
    if (a.key < b.key) return !ordering.descending;
    if (b.key < a.key) return ordering.descending;
    if (std::isnan(a.key) != std::isnan(b.key)) return std::isnan(a.key) == ordering.nan_first;
    return a.position < b.position;
  };
  const std::int64_t length = x.shape[ordering.axis];
  const std::int64_t wanted = out.shape[ordering.axis];

  for_each_panel(x.shape, ordering.axis, [&](const Panel& panel) {
    const auto keys = panel.of<const T>(x);
    const auto positions = panel.of<std::int64_t>(out);
    std::vector<Item> best(static_cast<std::size_t>(wanted));
    for (std::int64_t fiber = 0; fiber < panel.width(); ++fiber) {
      for (std::int64_t t = 0; t < wanted; ++t) best[t] = {keys(t, fiber), t};
      // The top of the heap is the worst of the best so far.
      if (wanted < length) std::make_heap(best.begin(), best.end(), precedes);
      for (std::int64_t t = wanted; t < length; ++t) {
        if (!precedes({keys(t, fiber), t}, best.front())) continue;
        std::pop_heap(best.begin(), best.end(), precedes);
        best.back() = {keys(t, fiber), t};
        std::push_heap(best.begin(), best.end(), precedes);
      }
      std::sort(best.begin(), best.end(), precedes);
      for (std::int64_t t = 0; t < wanted; ++t) positions(t, fiber) = best[t].position;
    }
  });
}

}  // namespace

void primitive::Scan::on_cpu(Views reads, Views writes) const {
  const View &x = *reads[0], &links = *reads[1], &out = *writes[0];
  if (x.dtype == i64) return scan_typed<std::int64_t>(*this, x, links, out);
  if (x.dtype == f32) return scan_typed<float>(*this, x, links, out);
  scan_typed<double>(*this, x, links, out);
}

void primitive::Order::on_cpu(Views reads, Views writes) const try {
  with_element_type(reads[0]->dtype,
                    [&]<class T>(T) { order_typed<T>(*this, *reads[0], *writes[0]); });
} catch (const std::bad_alloc&) {
  throw_out_of_memory("sort");
}

void primitive::Recode::on_cpu(Views reads, Views writes) const {
  const View& wide = narrows ? *reads[0] : *writes[0];
  const View& narrow = narrows ? *writes[0] : *reads[0];
  const std::int64_t width = narrow.shape[-1];
  auto* next = reinterpret_cast<std::uint8_t*>(narrow.data);
  for (std::int64_t& integer : std::span(reinterpret_cast<std::int64_t*>(wide.data), wide.numel)) {
    if (narrows) {
      for (std::int64_t k = 0; k < width; ++k)
        *next++ = static_cast<std::uint8_t>(integer >> 8 * k);
    } else {
      integer = 0;
      for (std::int64_t k = 0; k < width; ++k) integer |= std::int64_t{*next++} << 8 * k;
    }
  }
}

}  // namespace leangrad::detail
