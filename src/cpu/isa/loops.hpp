// Turns a function of vectors into a kernel over a block.
#pragma once

#include <algorithm>

#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {

template <class T>
struct BlockReader {
  const T* data;
  HWY_INLINE Vector<T> operator()(std::size_t i) const { return hn::LoadU(Tag<T>(), data + i); }
  HWY_INLINE Vector<T> operator()(std::size_t i, std::size_t count) const {
    return load_some(data + i, count);
  }
  HWY_INLINE BlockReader from(std::size_t i) const { return {data + i}; }
};

template <class T>
struct UniformReader {
  Vector<T> value;
  HWY_INLINE Vector<T> operator()(std::size_t /*i*/, std::size_t /*count*/ = 0) const {
    return value;
  }
  HWY_INLINE UniformReader from(std::size_t /*i*/) const { return *this; }
};

/// Calls `Loop` with one reader for each of the first `Arity` sources. So each mix of uniform and
/// varying operands gets its own loop, in which the uniform ones stay in registers.
template <class T, class Loop, int Arity, class... Readers>
HWY_INLINE void with_readers(const Source* const* sources, const Pass& pass,
                             const Readers&... readers) {
  if constexpr (sizeof...(Readers) == Arity) {
    Loop::run(pass, readers...);
  } else {
    const Source& next = *sources[sizeof...(Readers)];
    const T* data = static_cast<const T*>(next.data);
    if (next.uniform) {
      with_readers<T, Loop, Arity>(sources, pass, readers...,
                                   UniformReader<T>{hn::Set(Tag<T>(), *data)});
    } else {
      with_readers<T, Loop, Arity>(sources, pass, readers..., BlockReader<T>{data});
    }
  }
}

/// The share of `Vectors` vectors from element `i` on.
template <class T, std::size_t Vectors>
HWY_INLINE void fetch_ahead(const Pass& pass, std::size_t i) {
  constexpr std::size_t line_bytes = 64;
  const char* start = static_cast<const char*>(pass.ahead) + i * (sizeof(T) / Pass::fetch_ratio);
  for (std::size_t k = 0; k < Vectors * sizeof(Vector<T>) / Pass::fetch_ratio; k += line_bytes) {
    __builtin_prefetch(start + k, 0, 2);
  }
}

template <class T, class F, std::size_t Unroll>
struct MapLoop {
  template <class... Readers>
  static HWY_INLINE void run(const Pass pass, const Readers... read) {
    constexpr std::size_t width = lanes<T>;
    T* out = static_cast<T*>(pass.out);
    const std::size_t n = pass.n;
    std::size_t i = 0;
    if constexpr (Unroll > 1) {
      for (; i + Unroll * width <= n; i += Unroll * width) {
        fetch_ahead<T, Unroll>(pass, i);
        Vector<T> results[Unroll];
        for (std::size_t k = 0; k < Unroll; ++k) results[k] = F()(read(i + k * width)...);
        for (std::size_t k = 0; k < Unroll; ++k) {
          hn::StoreU(results[k], Tag<T>(), out + i + k * width);
        }
      }
    }
    for (; i + width <= n; i += width) {
      fetch_ahead<T, 1>(pass, i);
      hn::StoreU(F()(read(i)...), Tag<T>(), out + i);
    }
    if (i < n) store_some<T>(F()(read(i, n - i)...), out + i, n - i);
  }
};

/// A map by `F`, which `Usual` equals wherever `IsUsual` holds. Without a branch between them the
/// compiler can interleave four vectors, and each hides the latency of the others.
template <class T, class F, class IsUsual, class Usual>
struct MostlyUsualLoop {
  template <class Reader>
  static HWY_INLINE void run(const Pass pass, const Reader read) {
    constexpr std::size_t width = lanes<T>;
    T* out = static_cast<T*>(pass.out);
    if (pass.n == width && hn::AllTrue(Tag<T>(), IsUsual()(read(0))))
      return hn::StoreU(Usual()(read(0)), Tag<T>(), out);
    for (std::size_t i = 0; i < pass.n;) {
      for (; i + 4 * width <= pass.n; i += 4 * width) {
        fetch_ahead<T, 4>(pass, i);
        const Vector<T> x[] = {read(i), read(i + width), read(i + 2 * width), read(i + 3 * width)};
        const auto is_usual = hn::And(hn::And(IsUsual()(x[0]), IsUsual()(x[1])),
                                      hn::And(IsUsual()(x[2]), IsUsual()(x[3])));
        if (!hn::AllTrue(Tag<T>(), is_usual)) break;
        const Vector<T> y[] = {Usual()(x[0]), Usual()(x[1]), Usual()(x[2]), Usual()(x[3])};
        for (std::size_t k = 0; k < 4; ++k) hn::StoreU(y[k], Tag<T>(), out + i + k * width);
      }
      const std::size_t count = std::min(pass.n - i, 16 * width);
      MapLoop<T, F, 1>::run({out + i, count}, read.from(i));
      i += count;
    }
  }
};

template <class T, class F>
struct SumLoop {
  template <class... Readers>
  static HWY_INLINE void run(const Pass pass, const Readers... read) {
    constexpr std::size_t width = lanes<T>;
    constexpr std::size_t chains = 4;
    const std::size_t n = pass.n;
    Vector<T> sums[chains];
    for (auto& sum : sums) sum = hn::Zero(Tag<T>());
    std::size_t i = 0;
    for (; i + chains * width <= n; i += chains * width) {
      fetch_ahead<T, chains>(pass, i);
      for (std::size_t k = 0; k < chains; ++k) {
        sums[k] = hn::Add(sums[k], F()(read(i + k * width)...));
      }
    }
    Vector<T> sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    for (; i + width <= n; i += width) sum = hn::Add(sum, F()(read(i)...));
    if (i < n) {
      sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(Tag<T>(), n - i), F()(read(i, n - i)...)));
    }
    add_wrapping(*static_cast<Total<T>*>(pass.out), hn::GetLane(hn::SumOfLanes(Tag<T>(), sum)));
  }
};

template <class T, class Loop, int Arity>
HWY_FLATTEN void kernel(const Source& a, const Source& b, const Source& c, const Pass& pass) {
  const Source* const sources[] = {&a, &b, &c};
  with_readers<T, Loop, Arity>(sources, pass);
}

/// Adds kernels to the table for type T. `F` is a lambda that captures nothing.
template <class T>
class Definer {
 public:
  explicit Definer(TypedKernels& table) : table_(table) {}

  /// For a function of a few machine instructions, whose loop is unrolled.
  template <class F>
  void cheap(Opcode opcode, F /*f*/) const {
    table_.map[static_cast<std::size_t>(opcode)] = kernel<T, MapLoop<T, F, 4>, arity<F>()>;
  }

  /// For a cheap function that is often summed.
  template <class F>
  void summable(Opcode opcode, F f) const {
    cheap(opcode, f);
    table_.add_to_total[static_cast<std::size_t>(opcode)] = kernel<T, SumLoop<T, F>, arity<F>()>;
  }

  template <class F, class IsUsual, class Usual>
  void mostly_usual(Opcode opcode, F /*f*/, IsUsual /*is_usual*/, Usual /*usual*/) const {
    table_.map[static_cast<std::size_t>(opcode)] =
        kernel<T, MostlyUsualLoop<T, F, IsUsual, Usual>, 1>;
  }

  template <class F>
  void costly(Opcode opcode, F /*f*/) const {
    table_.map[static_cast<std::size_t>(opcode)] = kernel<T, MapLoop<T, F, 1>, arity<F>()>;
  }

 private:
  template <class F>
  static constexpr int arity() {
    if (std::is_invocable_v<F, Vector<T>>) return 1;
    return std::is_invocable_v<F, Vector<T>, Vector<T>> ? 2 : 3;
  }

  TypedKernels& table_;
};

}  // namespace leangrad::detail::isa
