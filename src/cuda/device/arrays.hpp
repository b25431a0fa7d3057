// The arguments that the written kernels share. Each of those is a struct, which is called once for
// every index below a count, in any order.
#pragma once

#include <array>
#include <cstdint>

#include "cuda/device/access.hpp"

namespace leangrad::detail::gpu {

using Index = std::int64_t;

/// Elements of any dtype. These kernels wait for memory, so a branch on the type costs nothing.
struct Array {
  enum class Type : std::uint8_t { byte, integer, single, real };  // In the order of DType.

  void* data;
  Type type;

  bool is_real() const { return type >= Type::single; }

  double real_at(Index at) const {
    return type == Type::single ? load(as<float>() + at) : load(as<double>() + at);
  }
  void set_real(Index at, double value) const {
    type == Type::single ? store(as<float>() + at, value) : store(as<double>() + at, value);
  }

  /// An element as it is stored.
  std::uint64_t bits_at(Index at) const {
    if (type == Type::byte) return load(as<std::uint8_t>() + at);
    return type == Type::single ? load(as<std::uint32_t>() + at) : load(as<std::uint64_t>() + at);
  }
  void set_bits(Index at, std::uint64_t bits) const {
    if (type == Type::byte) return store(as<std::uint8_t>() + at, bits);
    type == Type::single ? store(as<std::uint32_t>() + at, bits)
                         : store(as<std::uint64_t>() + at, bits);
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

/// Some axes, with the strides of `Arrays` arrays along them.
template <int Arrays>
struct Space {
  using Offsets = std::array<Index, Arrays>;

  Index count;
  int rank;
  std::array<Index, 16> sizes;
  std::array<Offsets, 16> strides;

  /// `offsets`, moved on to a row-major position.
  Offsets locate(Index position, Offsets offsets = {}) const {
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Index outer = axis == 0 ? 0 : position / sizes[axis];
      for (int i = 0; i < Arrays; ++i)
        offsets[i] += (position - outer * sizes[axis]) * strides[axis][i];
      position = outer;
    }
    return offsets;
  }
};

/// The fibers of some arrays: their lines of elements along one axis.
template <int Arrays>
struct Fibers : Space<Arrays> {
  Index length;
  std::array<Index, Arrays> steps;
};

struct Fill {
  static constexpr const char* name = "Fill";
  Array out;
  Index stride;
  std::uint64_t bits;

  void operator()(Index i) const { out.set_bits(i * stride, bits); }
};

}  // namespace leangrad::detail::gpu
