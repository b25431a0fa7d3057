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
#include "kernel/special/clamped_index.hpp"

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

// One element can get all the terms of its fiber, so those of each are added up in f64 first.
void scatter_add_many_singles(int axis, const View& x, const View& index, const View& out) {
  using Terms = std::vector<std::pair<std::int64_t, std::int64_t>>;
  const auto add_panel = [&](const Panel& panel, Terms& terms) {
    const auto from = panel.of<const float>(x);
    const auto indices = panel.of<const std::int64_t>(index);
    const auto to = panel.of<float>(out);
    const std::int64_t alike =
        indices.across == 0 ? panel.width() : 1;  // Fibers with the same indices.
    for (std::int64_t first = 0; first < panel.width(); first += alike) {
      for (std::int64_t t = 0; t < std::ssize(terms); ++t) terms[t] = {indices(t, first), t};
      std::sort(terms.begin(), terms.end());
      for (auto term = terms.begin(); term != terms.end();) {
        const std::int64_t index_of_run = term->first;
        const std::int64_t at = clamped_index(index_of_run, out.shape[axis]);
        std::array<double, most_fibers> sums;
        for (std::int64_t k = 0; k < alike; ++k) sums[k] = to(at, first + k);
        for (; term != terms.end() && term->first == index_of_run; ++term) {
          for (std::int64_t k = 0; k < alike; ++k) sums[k] += from(term->second, first + k);
        }
        for (std::int64_t k = 0; k < alike; ++k) to(at, first + k) = static_cast<float>(sums[k]);
      }
    }
  };
  const Panels panels(index.shape, axis);
  parallel_for_in_place(panels.tasks(), [&] {
    return [&, terms = Terms(index.shape[axis])](std::int64_t task) mutable {
      panels.for_each_in(task, [&](const Panel& panel) { add_panel(panel, terms); });
    };
  });
}

// Calls `move(x, out, t, index, fiber)` for each element of `index`, which picks among `size`.
template <class Move>
void for_each_index(int axis, std::int64_t size, const View& x, const View& index, const View& out,
                    Move move) {
  with_element_type(x.dtype, [&]<class T>(T) {
    for_each_panel(index.shape, axis, [&](const Panel& panel) {
      const auto from = panel.of<const T>(x);
      const auto indices = panel.of<const std::int64_t>(index);
      const auto to = panel.of<T>(out);
      const std::int64_t width = panel.width();
      for (std::int64_t t = 0, length = index.shape[axis]; t < length; ++t) {
        for (std::int64_t fiber = 0; fiber < width; ++fiber)
          move(from, to, t, clamped_index(indices(t, fiber), size), fiber);
      }
    });
  });
}

// Indices often come in runs, and a total that stays in a register need not wait for its store.
void scatter_add_vector(int axis, const View& x, const View& index, const View& out) {
  const auto* from = reinterpret_cast<const double*>(x.data);
  const auto* indices = reinterpret_cast<const std::int64_t*>(index.data);
  auto* to = reinterpret_cast<double*>(out.data);
  const std::int64_t x_step = x.strides[axis], index_step = index.strides[axis],
                     out_step = out.strides[axis], size = out.shape[axis];
  for (std::int64_t t = 0; t < index.numel;) {
    const std::int64_t at = indices[t * index_step];
    double& element = to[clamped_index(at, size) * out_step];
    double total = element;
    const auto is_in_run = [&](std::int64_t k) { return indices[(t + k) * index_step] == at; };
    const auto term = [&](std::int64_t k) { return from[(t + k) * x_step]; };
    for (; t + 4 <= index.numel && is_in_run(3) && is_in_run(2) && is_in_run(1) && is_in_run(0);
         t += 4)
      total += (term(0) + term(1)) + (term(2) + term(3));
    for (; t < index.numel && is_in_run(0); ++t) total += term(0);
    element = total;
  }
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

void primitive::Gather::on_cpu(Views reads, Views writes) const {
  for_each_index(axis, reads[0]->shape[axis], *reads[0], *reads[1], *writes[0],
                 [](auto from, auto to, std::int64_t t, std::int64_t at, std::int64_t fiber) {
                   to(t, fiber) = from(at, fiber);
                 });
}

void primitive::ScatterAdd::on_cpu(Views reads, Views writes) const {
  const View &x = *reads[0], &index = *reads[1], &out = *writes[0];
  if (x.dtype == f32 && index.shape[axis] > most_single_terms) {
    return scatter_add_many_singles(axis, x, index, out);
  }
  if (x.dtype == f64 && index.numel == index.shape[axis])
    return scatter_add_vector(axis, x, index, out);
  for_each_index(
      axis, out.shape[axis], x, index, out,
      []<class T>(auto from, Fibers<T> to, std::int64_t t, std::int64_t at, std::int64_t fiber) {
        to(at, fiber) = static_cast<T>(static_cast<Carry<T>>(to(at, fiber)) +
                                       static_cast<Carry<T>>(from(t, fiber)));
      });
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
