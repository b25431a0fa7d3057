// Turns a function of vectors into a kernel over a block.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {

template <class T>
struct BlockReader {
  const T* data;
  HWY_INLINE Vector<T> operator()(std::size_t i) const { return hn::LoadU(Tag<T>(), data + i); }
};

template <class T>
struct UniformReader {
  Vector<T> value;
  HWY_INLINE Vector<T> operator()(std::size_t /*i*/) const { return value; }
};

/// Reads either kind of source, and parts of vectors too, for a branch or two on each read.
template <class T>
struct Reader {
  HWY_INLINE explicit Reader(const Source& source)
      : data(static_cast<const T*>(source.data)),
        uniform(source.uniform),
        value(hn::Set(Tag<T>(), uniform ? *data : T{0})) {}

  HWY_INLINE Vector<T> operator()(std::size_t i, std::size_t count) const {
    if (uniform) return value;
    return count == lanes<T> ? hn::LoadU(Tag<T>(), data + i) : load_some(data + i, count);
  }

  const T* data;
  bool uniform;
  Vector<T> value;
};

/// Calls `Loop::unrolled` with each Reader replaced by the one of its kind. So each mix of uniform
/// and varying operands gets its own loop, in which the uniform ones stay in registers. Only those
/// loops are worth the time that so many copies take to compile.
template <class T, class Loop, class First, class... Others>
HWY_INLINE auto run_unrolled(const Pass& pass, const First& first, const Others&... others) {
  if constexpr (!std::is_same_v<First, Reader<T>>) {
    return Loop::unrolled(pass, first, others...);
  } else if (first.uniform) {
    return run_unrolled<T, Loop>(pass, others..., UniformReader<T>{first.value});
  } else {
    return run_unrolled<T, Loop>(pass, others..., BlockReader<T>{first.data});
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

/// The vectors that an unrolled loop takes at once.
inline constexpr std::size_t unroll = 4;

/// The elements that an unrolled loop takes.
template <class T>
HWY_INLINE std::size_t unrolled_part(const Pass& pass) {
  return pass.n - pass.n % (unroll * lanes<T>);
}

/// Maps the elements from `begin` to `end`, with one copy of `F`.
template <class T, class F, class... Readers>
HWY_INLINE void map_range(const Pass& pass, std::size_t begin, std::size_t end,
                          const Readers&... read) {
  T* out = static_cast<T*>(pass.out);
  for (std::size_t i = begin; i < end; i += lanes<T>) {
    fetch_ahead<T, 1>(pass, i);
    const std::size_t count = std::min(end - i, lanes<T>);
    const Vector<T> result = F()(read(i, count)...);
    if (HWY_UNLIKELY(count < lanes<T>)) return store_some<T>(result, out + i, count);
    hn::StoreU(result, Tag<T>(), out + i);
  }
}

template <class T, class F>
struct MapLoop {
  template <class... Readers>
  static HWY_INLINE void run(const Pass pass, const Readers... read) {
    map_range<T, F>(pass, 0, pass.n, read...);
  }
};

template <class T, class F>
struct UnrolledMapLoop {
  template <class... Readers>
  static HWY_INLINE void run(const Pass pass, const Readers... read) {
    const std::size_t rest = unrolled_part<T>(pass);
    if (rest > 0) run_unrolled<T, UnrolledMapLoop>(pass, read...);
    map_range<T, F>(pass, rest, pass.n, read...);
  }

  template <class... Readers>
  static HWY_INLINE void unrolled(const Pass& pass, const Readers&... read) {
    constexpr std::size_t width = lanes<T>;
    T* out = static_cast<T*>(pass.out);
    for (std::size_t i = 0, end = unrolled_part<T>(pass); i < end; i += unroll * width) {
      fetch_ahead<T, unroll>(pass, i);
      Vector<T> y[unroll];
      for (std::size_t k = 0; k < unroll; ++k) y[k] = F()(read(i + k * width)...);
      for (std::size_t k = 0; k < unroll; ++k) hn::StoreU(y[k], Tag<T>(), out + i + k * width);
    }
  }
};

/// A map by `F`, which `Usual` equals wherever `IsUsual` holds. Without a branch between them the
/// compiler can interleave four vectors, and each hides the latency of the others.
template <class T, class F, class IsUsual, class Usual>
struct MostlyUsualLoop {
  static HWY_INLINE void run(const Pass pass, const Reader<T> any) {
    constexpr std::size_t width = lanes<T>;
    T* out = static_cast<T*>(pass.out);
    if (pass.n == width && hn::AllTrue(Tag<T>(), IsUsual()(any(0, width))))
      return hn::StoreU(Usual()(any(0, width)), Tag<T>(), out);
    const BlockReader<T> read{any.data};
    for (std::size_t i = 0; i < pass.n;) {
      for (; !any.uniform && i + 4 * width <= pass.n; i += 4 * width) {
        fetch_ahead<T, 4>(pass, i);
        const Vector<T> x[] = {read(i), read(i + width), read(i + 2 * width), read(i + 3 * width)};
        const auto is_usual = hn::And(hn::And(IsUsual()(x[0]), IsUsual()(x[1])),
                                      hn::And(IsUsual()(x[2]), IsUsual()(x[3])));
        if (!hn::AllTrue(Tag<T>(), is_usual)) break;
        const Vector<T> y[] = {Usual()(x[0]), Usual()(x[1]), Usual()(x[2]), Usual()(x[3])};
        for (std::size_t k = 0; k < 4; ++k) hn::StoreU(y[k], Tag<T>(), out + i + k * width);
      }
      const std::size_t end = std::min(pass.n, i + 16 * width);
      map_range<T, F>(pass, i, end, any);
      i = end;
    }
  }
};

template <class T, class F>
struct SumLoop {
  template <class... Readers>
  static HWY_INLINE void run(const Pass pass, const Readers... read) {
    const std::size_t rest = unrolled_part<T>(pass);
    Vector<T> sum = rest > 0 ? run_unrolled<T, SumLoop>(pass, read...) : hn::Zero(Tag<T>());
    for (std::size_t i = rest; i < pass.n; i += lanes<T>) {
      const std::size_t count = std::min(pass.n - i, lanes<T>);
      sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(Tag<T>(), count), F()(read(i, count)...)));
    }
    add_wrapping(*static_cast<Total<T>*>(pass.out), hn::GetLane(hn::SumOfLanes(Tag<T>(), sum)));
  }

  template <class... Readers>
  static HWY_INLINE Vector<T> unrolled(const Pass& pass, const Readers&... read) {
    constexpr std::size_t width = lanes<T>;
    Vector<T> sums[unroll];
    for (auto& sum : sums) sum = hn::Zero(Tag<T>());
    for (std::size_t i = 0, end = unrolled_part<T>(pass); i < end; i += unroll * width) {
      fetch_ahead<T, unroll>(pass, i);
      for (std::size_t k = 0; k < unroll; ++k) {
        sums[k] = hn::Add(sums[k], F()(read(i + k * width)...));
      }
    }
    return hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  }
};

template <class T, class Loop, int Arity>
HWY_FLATTEN void kernel(const Source& a, const Source& b, const Source& c, const Pass& pass) {
  if constexpr (Arity == 1) Loop::run(pass, Reader<T>(a));
  if constexpr (Arity == 2) Loop::run(pass, Reader<T>(a), Reader<T>(b));
  if constexpr (Arity == 3) Loop::run(pass, Reader<T>(a), Reader<T>(b), Reader<T>(c));
}

/// Adds kernels to the table for type T. `F` is a lambda that captures nothing.
template <class T>
class Definer {
 public:
  constexpr explicit Definer(TypedKernels& table) : table_(table) {}

  /// For a function of a few machine instructions, whose loop is unrolled.
  template <class F>
  constexpr void cheap(Opcode opcode, F /*f*/) {
    add<UnrolledMapLoop<T, F>, arity<F>()>(opcode);
  }

  /// For a cheap function that is often summed.
  template <class F>
  constexpr void summable(Opcode opcode, F f) {
    cheap(opcode, f);
    table_.add_to_total[static_cast<std::size_t>(opcode)] = kernel<T, SumLoop<T, F>, arity<F>()>;
  }

  template <class F, class IsUsual, class Usual>
  constexpr void mostly_usual(Opcode opcode, F /*f*/, IsUsual /*is_usual*/, Usual /*usual*/) {
    add<MostlyUsualLoop<T, F, IsUsual, Usual>, 1>(opcode);
  }

  template <class F>
  constexpr void costly(Opcode opcode, F /*f*/) {
    add<MapLoop<T, F>, arity<F>()>(opcode);
  }

  /// Whether each opcode of a family has a kernel of its arity. Integers need only the cheap ones.
  constexpr bool covers(OpcodeFamily family) const {
    return std::ranges::all_of(all_opcodes, [&](const OpcodeInfo& each) {
      return each.family != family || (std::is_integral_v<T> && is_costly(each.opcode)) ||
             arities_[static_cast<std::size_t>(each.opcode)] == each.arity;
    });
  }

 private:
  template <class F>
  static constexpr int arity() {
    if (std::is_invocable_v<F, Vector<T>>) return 1;
    return std::is_invocable_v<F, Vector<T>, Vector<T>> ? 2 : 3;
  }

  template <class Loop, int Arity>
  constexpr void add(Opcode opcode) {
    table_.map[static_cast<std::size_t>(opcode)] = kernel<T, Loop, Arity>;
    arities_[static_cast<std::size_t>(opcode)] = Arity;
  }

  TypedKernels& table_;
  std::array<int, opcode_count> arities_ = {};
};

/// Runs `define` on a table. It runs at compile time too, to check that no kernel is missing.
template <class T, void (*define)(Definer<T>&), OpcodeFamily... families>
void add_families(TypedKernels& table) {
  constexpr bool is_complete = [] {
    TypedKernels trial = {};
    Definer<T> definer(trial);
    define(definer);
    return (definer.covers(families) && ...);
  }();
  static_assert(is_complete, "an opcode of this family has no vector kernel");
  Definer<T> definer(table);
  define(definer);
}

}  // namespace leangrad::detail::isa
