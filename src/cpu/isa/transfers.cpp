// Moves tiles between strided arrays of any dtype and dense blocks of the computed type.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <numeric>

#include "cpu/isa/loops.hpp"

namespace leangrad::detail::isa {
namespace {

using Boolean = std::uint8_t;

template <class To, class From>
HWY_INLINE To convert(From value) {
  if constexpr (std::is_same_v<To, Boolean> || std::is_same_v<From, Boolean>) {
    return static_cast<To>(value != 0);
  } else {
    return static_cast<To>(value);
  }
}

// Calls `visit(position in the block, offset in the array)`, in a way that vectorises.
template <class Visit>
HWY_INLINE void for_each_element(const Tile& where, Visit visit) {
  const Tile tile = where;  // A copy, which no store can alias.
  // To start a loop over so short a row would cost more than the row.
  if (tile.columns < 8 && tile.rows > tile.columns) {
    for (std::int64_t i = 0; i < tile.columns; ++i) {
      const std::int64_t offset = tile.offset + i * tile.column_stride;
      for (std::int64_t row = 0; row < tile.rows; ++row)
        visit(row * tile.columns + i, offset + row * tile.row_stride);
    }
    return;
  }
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    const std::int64_t position = row * tile.columns;
    const std::int64_t offset = tile.offset + row * tile.row_stride;
    if (tile.column_stride == 1) {
      for (std::int64_t i = 0; i < tile.columns; ++i) visit(position + i, offset + i);
    } else if (tile.column_stride == 0) {
      for (std::int64_t i = 0; i < tile.columns; ++i) visit(position + i, offset);
    } else {
      for (std::int64_t i = 0; i < tile.columns; ++i) {
        visit(position + i, offset + i * tile.column_stride);
      }
    }
  }
}

// Along a row of two to four the compiler can vectorise only if it knows the length. This calls
// `run(length)` for such a tile if each row has one element of the array, and says whether it did.
template <class Run>
HWY_INLINE bool with_short_rows(const Tile& tile, Run run) {
  if (tile.row_stride != 1 || tile.column_stride != 0 || tile.columns < 2 || tile.columns > 4)
    return false;
  if (tile.columns == 2) run(std::integral_constant<std::int64_t, 2>());
  if (tile.columns == 3) run(std::integral_constant<std::int64_t, 3>());
  if (tile.columns == 4) run(std::integral_constant<std::int64_t, 4>());
  return true;
}

template <class T, class Stored>
void load(const void* array, const Tile& tile, void* block) {
  const Stored* __restrict from = static_cast<const Stored*>(array);
  T* __restrict to = static_cast<T*>(block);
  if constexpr (std::is_same_v<T, Stored> && std::is_floating_point_v<T>) {
    const auto repeat = [=, rows = tile.rows, first = tile.offset](auto length) {
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t i = 0; i < length; ++i) to[row * length + i] = from[first + row];
      }
    };
    if (with_short_rows(tile, repeat)) return;
    // The same short row again and again doubles with each copy.
    if (tile.row_stride == 0 && tile.columns < 32 && tile.rows > 16) {
      for (std::int64_t i = 0; i < tile.columns; ++i)
        to[i] = from[tile.offset + i * tile.column_stride];
      for (std::int64_t done = 1; done < tile.rows; done *= 2)
        std::copy_n(to, std::min(done, tile.rows - done) * tile.columns, to + done * tile.columns);
      return;
    }
  }
  if constexpr (std::is_same_v<T, double> && std::is_same_v<Stored, std::int64_t>) {
    // Before AVX-512 the compiler converts these one by one.
    if (tile.rows == 1 && tile.column_stride == 1) {
      const auto converted = [](Vector<Stored> v) { return hn::ConvertTo(Tag<T>(), v); };
      const auto count = static_cast<std::size_t>(tile.columns);
      std::size_t i = 0;
      for (from += tile.offset; i + lanes<T> <= count; i += lanes<T>)
        hn::StoreU(converted(hn::LoadU(Tag<Stored>(), from + i)), Tag<T>(), to + i);
      for (; i < count; ++i) to[i] = convert<T>(from[i]);
      return;
    }
  }
  for_each_element(tile, [=](std::int64_t i, std::int64_t at) { to[i] = convert<T>(from[at]); });
}

template <class T, class Stored>
void store(const void* block, const Tile& tile, void* array) {
  const T* from = static_cast<const T*>(block);
  Stored* to = static_cast<Stored*>(array);
  for_each_element(tile,
                   [=](std::int64_t i, std::int64_t at) { to[at] = convert<Stored>(from[i]); });
}

// Calls `whole` for each aligned run of 16 adjacent bits in a tile, and `single` for the rest.
template <class Whole, class Single>
HWY_INLINE void for_each_bit(const Tile& where, Whole whole, Single single) {
  constexpr std::int64_t run = 16;
  const Tile tile = where;
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    const std::int64_t position = row * tile.columns;
    const std::int64_t offset = tile.offset + row * tile.row_stride;
    std::int64_t i = 0;
    if (tile.column_stride == 1) {
      for (; i < tile.columns && (offset + i) % 8 != 0; ++i) single(position + i, offset + i);
      for (; i + run <= tile.columns; i += run) whole(position + i, (offset + i) / 8);
    }
    for (; i < tile.columns; ++i) single(position + i, offset + i * tile.column_stride);
  }
}

template <class T>
void load_bits(const void* array, const Tile& tile, void* block) {
  const auto* bytes = static_cast<const std::uint8_t*>(array);
  T* to = static_cast<T*>(block);
  const auto whole = [=](std::int64_t i, std::int64_t byte) {
    const std::uint64_t word = bytes[byte] | bytes[byte + 1] << 8U;
    for (std::size_t k = 0; k < 16; k += lanes<T>) {
      const std::uint64_t part = word >> k;
      const auto mask = hn::LoadMaskBits(Tag<T>(), reinterpret_cast<const std::uint8_t*>(&part));
      hn::StoreU(hn::IfThenElseZero(mask, splat<Vector<T>>(1)), Tag<T>(), to + i + k);
    }
  };
  for_each_bit(tile, whole, [=](std::int64_t i, std::int64_t at) {
    to[i] = static_cast<T>((bytes[at / 8] >> (at % 8)) & 1);
  });
}

// The array starts as zeros. Two tasks may share a byte at the edge of their tiles.
template <class T>
void store_bits(const void* block, const Tile& tile, void* array) {
  const T* from = static_cast<const T*>(block);
  auto* bytes = static_cast<std::uint8_t*>(array);
  const auto whole = [=](std::int64_t i, std::int64_t byte) {
    std::uint64_t zeros = 0;
    for (std::size_t k = 0; k < 16; k += lanes<T>) {
      std::uint64_t part = 0;
      const auto is_zero = hn::Eq(hn::LoadU(Tag<T>(), from + i + k), hn::Zero(Tag<T>()));
      hn::StoreMaskBits(Tag<T>(), is_zero, reinterpret_cast<std::uint8_t*>(&part));
      zeros |= part << k;
    }
    bytes[byte] = static_cast<std::uint8_t>(~zeros);
    bytes[byte + 1] = static_cast<std::uint8_t>(~zeros >> 8U);
  };
  for_each_bit(tile, whole, [=](std::int64_t i, std::int64_t at) {
    if (from[i] == 0) return;
    std::atomic_ref(bytes[at / 8])
        .fetch_or(static_cast<std::uint8_t>(1 << (at % 8)), std::memory_order_relaxed);
  });
}

template <class T, class Combine>
HWY_INLINE bool fold_short_rows(const T* __restrict from, const Tile& tile,
                                Total<T>* __restrict totals) {
  if constexpr (std::is_floating_point_v<T>) {
    return with_short_rows(tile, [=, rows = tile.rows, first = tile.offset](auto length) {
      for (std::int64_t row = 0; row < rows; ++row) {
        Total<T> total = totals[first + row];
        for (std::int64_t i = 0; i < length; ++i) total = Combine()(total, from[row * length + i]);
        totals[first + row] = total;
      }
    });
  }
  return false;
}

template <class T>
void add_to_totals(const void* block, const Tile& tile, void* array) {
  constexpr std::int64_t most_striped = 32;
  const T* __restrict from = static_cast<const T*>(block);
  auto* __restrict totals = static_cast<Total<T>*>(array);
  if (fold_short_rows<T, std::plus<>>(from, tile, totals)) return;
  if (tile.row_stride == 0 && tile.rows > 2 * tile.columns && tile.columns <= most_striped) {
    // Several rows at a time fill the vectors, and keep a long sum's rounding small.
    const std::int64_t stripe = most_striped / tile.columns * tile.columns;
    const std::int64_t count = tile.rows * tile.columns;
    std::array<Total<T>, most_striped> sums = {};
    for (std::int64_t first = 0; first < count; first += stripe) {
      for (std::int64_t i = 0, n = std::min(stripe, count - first); i < n; ++i)
        add_wrapping<T>(sums[i], from[first + i]);
    }
    for (std::int64_t i = stripe - 1; i >= tile.columns; --i)
      add_wrapping<Total<T>>(sums[i - tile.columns], sums[i]);
    for (std::int64_t i = 0; i < tile.columns; ++i)
      add_wrapping<Total<T>>(totals[tile.offset + i * tile.column_stride], sums[i]);
    return;
  }
  if (tile.column_stride != 0 || tile.columns < static_cast<std::int64_t>(lanes<T>)) {
    for_each_element(tile,
                     [=](std::int64_t i, std::int64_t at) { add_wrapping(totals[at], from[i]); });
    return;
  }
  constexpr auto same = [](Vector<T> v) { return v; };
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    SumLoop<T, decltype(same)>::run({totals + tile.offset + row * tile.row_stride,
                                     static_cast<std::size_t>(tile.columns), block},
                                    Reader<T>({from + row * tile.columns, false}));
  }
}

template <class T, class Combine>
void fold_into_totals(const void* block, const Tile& tile, void* array) {
  constexpr std::int64_t chains = 32;
  const T* __restrict from = static_cast<const T*>(block);
  auto* __restrict totals = static_cast<Total<T>*>(array);
  if (fold_short_rows<T, Combine>(from, tile, totals)) return;
  if (tile.column_stride != 0 || tile.columns < 2 * chains) {
    for_each_element(tile, [=](std::int64_t i, std::int64_t at) {
      totals[at] = Combine()(totals[at], from[i]);
    });
    return;
  }
  for (std::int64_t row = 0; row < tile.rows; ++row, from += tile.columns) {
    std::array<Total<T>, chains> partial;
    std::copy_n(from, chains, partial.begin());
    std::int64_t i = chains;
    for (; i + chains <= tile.columns; i += chains) {
      for (std::int64_t k = 0; k < chains; ++k) partial[k] = Combine()(partial[k], from[i + k]);
    }
    Total<T>& total = totals[tile.offset + row * tile.row_stride];
    total = std::accumulate(partial.begin(), partial.end(), total, Combine());
    total = std::accumulate(from + i, from + tile.columns, total, Combine());
  }
}

// A fused kernel may meet a bad position before the check that rejects it. Plain loads are as fast
// as a gather instruction, and on many processors faster.
template <class T>
void look_up(const Source& table, const Source& positions, const Source& last, const Pass& pass) {
  const Tag<T> tag;
  const T* elements = static_cast<const T*>(table.data);
  const T* from = static_cast<const T*>(positions.data);
  const T most = *static_cast<const T*>(last.data);
  T* out = static_cast<T*>(pass.out);
  const auto found_at = [&](T position) {
    return elements[position >= 0 && position <= most ? static_cast<std::int64_t>(position) : 0];
  };
  if (positions.uniform) {
    std::fill_n(out, pass.n, found_at(*from));
    return;
  }
  constexpr std::size_t group = 4 * lanes<T>;
  std::size_t i = 0;
  for (; i + group <= pass.n; i += group) {
    auto is_inside = hn::FirstN(tag, lanes<T>);
    for (std::size_t k = 0; k < group; k += lanes<T>) {
      const Vector<T> position = hn::LoadU(tag, from + i + k);
      is_inside =
          hn::And(is_inside, hn::And(position >= hn::Zero(tag), position <= hn::Set(tag, most)));
    }
    if (!hn::AllTrue(tag, is_inside)) break;
#pragma GCC unroll 16
    for (std::size_t k = 0; k < group; ++k)
      out[i + k] = elements[static_cast<std::int64_t>(from[i + k])];
  }
  for (; i < pass.n; ++i) out[i] = found_at(from[i]);
}

template <class T>
void define_folds(TypedKernels& table) {
  using U = Total<T>;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, U>;
  const auto product = [](U a, U b) {
    return static_cast<U>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  };
  const auto minimum = [](U a, U b) { return b < a || std::isnan(b) ? b : a; };
  const auto maximum = [](U a, U b) { return b > a || std::isnan(b) ? b : a; };
  table.fold_into_totals = {add_to_totals<T>, fold_into_totals<T, decltype(product)>,
                            fold_into_totals<T, decltype(minimum)>,
                            fold_into_totals<T, decltype(maximum)>};
}

template <class T>
void define_transfers(TypedKernels& table) {
  table.load = {load<T, Boolean>, load<T, std::int64_t>, load<T, float>, load<T, double>,
                load_bits<T>};
  table.store = {store<T, Boolean>, store<T, std::int64_t>, store<T, float>, store<T, double>,
                 store_bits<T>};
  define_folds<T>(table);
  if constexpr (std::is_floating_point_v<T>)
    table.map[static_cast<std::size_t>(Opcode::lookup)] = look_up<T>;
}

}  // namespace

void add_transfers(Kernels& kernels) {
  if constexpr (defines_every_kernel) define_transfers<std::int64_t>(kernels.i64);
  define_transfers<float>(kernels.f32);
  define_transfers<double>(kernels.f64);
}

}  // namespace leangrad::detail::isa
