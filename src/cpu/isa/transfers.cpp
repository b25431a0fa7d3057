// Moves tiles between strided arrays of any dtype and dense blocks of the computed type.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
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

template <class T, class Stored>
void load(const void* array, const Tile& tile, void* block) {
  const Stored* __restrict from = static_cast<const Stored*>(array);
  T* __restrict to = static_cast<T*>(block);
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

template <class T>
void add_to_totals(const void* block, const Tile& tile, void* array) {
  const T* __restrict from = static_cast<const T*>(block);
  auto* __restrict totals = static_cast<Total<T>*>(array);
  if (tile.row_stride == 0 && tile.rows > 2 * tile.columns) {
    // Each column is added up by itself first, which keeps a long sum's rounding small.
    for (std::int64_t column = 0; column < tile.columns; ++column) {
      std::array<Total<T>, 2> halves = {};
      for (std::int64_t row = 0; row < tile.rows; ++row) {
        add_wrapping<T>(halves[0], from[row * tile.columns + column]);
        std::swap(halves[0], halves[1]);
      }
      for (const Total<T> half : halves) {
        add_wrapping<Total<T>>(totals[tile.offset + column * tile.column_stride], half);
      }
    }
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
                                    BlockReader<T>{from + row * tile.columns});
  }
}

template <class T, class Combine>
void fold_into_totals(const void* block, const Tile& tile, void* array) {
  constexpr std::int64_t chains = 32;
  const T* __restrict from = static_cast<const T*>(block);
  auto* __restrict totals = static_cast<Total<T>*>(array);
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

template <class T>
void add_folds(TypedKernels& table) {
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
void add_typed(TypedKernels& table) {
  table.load = {load<T, Boolean>, load<T, std::int64_t>, load<T, float>, load<T, double>,
                load_bits<T>};
  table.store = {store<T, Boolean>, store<T, std::int64_t>, store<T, float>, store<T, double>,
                 store_bits<T>};
  add_folds<T>(table);
}

}  // namespace

void add_transfers(Kernels& kernels) {
  add_typed<std::int64_t>(kernels.i64);
  add_typed<float>(kernels.f32);
  add_typed<double>(kernels.f64);
}

}  // namespace leangrad::detail::isa
