#include "leangrad/interop/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>

#include "core/elements.hpp"
#include "core/layout.hpp"
#include "core/memory/copies.hpp"
#include "core/memory/storage.hpp"
#include "interop/npy_header.hpp"

namespace leangrad {

using namespace detail;

namespace {

constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';
constexpr std::size_t block_bytes = 1U << 14;

struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    using Limits = std::numeric_limits<float>;
    const int exponent = bits >> 10 & 31;
    const auto fraction = static_cast<float>(bits & 1023);
    const float size = exponent == 31  ? (fraction == 0 ? Limits::infinity() : Limits::quiet_NaN())
                       : exponent == 0 ? std::ldexp(fraction, -24)
                                       : std::ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 != 0 ? -size : size;
  }
};

template <class Stored, class Element>
Tensor read_as(InputFile& file, const Shape& shape, bool swaps_bytes) {
  const auto count = static_cast<std::size_t>(numel_of(shape));
  file.require_left(count * sizeof(Stored), "the elements");
  Tensor x = allocate("load_npy", shape, dtype_of<Element>, cpu());
  Element* next = data_of<Element>(x);

  std::array<std::array<std::byte, sizeof(Stored)>, block_bytes / sizeof(Stored)> block;
  for (std::size_t done = 0; done < count; done += block.size()) {
    const auto part = std::span(block).first(std::min(block.size(), count - done));
    file.read(std::as_writable_bytes(part), "the elements");
    for (auto& bytes : part) {
      if (swaps_bytes) std::ranges::reverse(bytes);
      const auto stored = std::bit_cast<Stored>(bytes);
      if constexpr (std::is_same_v<Stored, std::uint64_t>) {
        if (stored > INT64_MAX) file.reject("an integer must be below 2^63, got ", stored);
      }
      *next++ = static_cast<Element>(stored);  // NOLINT(bugprone-signed-char-misuse)
    }
  }
  return x;
}

struct Format {
  std::string_view code;
  Tensor (*read)(InputFile& file, const Shape& shape, bool swaps_bytes);
};

constexpr std::array<Format, 12> formats = {{
    {"f8", read_as<double, double>},
    {"f4", read_as<float, float>},
    {"f2", read_as<Half, float>},
    {"i8", read_as<std::int64_t, std::int64_t>},
    {"i4", read_as<std::int32_t, std::int64_t>},
    {"i2", read_as<std::int16_t, std::int64_t>},
    {"i1", read_as<std::int8_t, std::int64_t>},
    {"u8", read_as<std::uint64_t, std::int64_t>},
    {"u4", read_as<std::uint32_t, std::int64_t>},
    {"u2", read_as<std::uint16_t, std::int64_t>},
    {"u1", read_as<std::uint8_t, std::int64_t>},
    {"b1", read_as<std::uint8_t, bool>},
}};

void require_countable(const InputFile& file, const Shape& shape) {
  std::int64_t room = max_numel;
  for (const std::int64_t size : shape) room /= std::max<std::int64_t>(size, 1);
  if (room == 0) file.reject("the shape has more elements than a tensor can, got ", shape);
}

Shape reversed(const Shape& shape) {
  Shape result;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) result.push_back(shape[axis]);
  return result;
}

std::string descr_of(DType dtype) {
  if (dtype == boolean) return "|b1";
  return {native_order, dtype == i64 ? 'i' : 'f', dtype == f32 ? '4' : '8'};
}

// A view goes through one block, so a broadcast is never held at its full size.
void write_elements(OutputFile& file, const View& view) {
  const auto size = static_cast<std::int64_t>(element_size(view.dtype));
  if (view.contiguous || view.numel == 0) {
    return file.write({view.data, bytes_for(view.numel, view.dtype)});
  }
  std::array<std::byte, block_bytes> block;
  std::size_t filled = 0;
  for_each_offset(view.shape, view.strides, [&](std::int64_t offset) {
    if (filled == block.size()) file.write({block.data(), std::exchange(filled, 0)});
    std::memcpy(block.data() + filled, view.data + offset * size, size);
    filled += size;
  });
  file.write({block.data(), filled});
}

}  // namespace

Tensor load_npy(const std::string& path) try {
  InputFile file("load_npy", path);
  const NpyHeader header = read_npy_header(file);
  require_countable(file, header.shape);

  std::string_view code = header.descr;
  const bool swaps_bytes = code.starts_with(native_order == '<' ? '>' : '<');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* format = std::ranges::find(formats, code, &Format::code);
  if (format == formats.end()) {
    file.reject("the dtype must be bool, an integer, float16, float32 or float64, got '",
                header.descr, "'");
  }
  const Shape shape = header.fortran_order ? reversed(header.shape) : header.shape;
  Tensor stored = placed_on("load_npy", format->read(file, shape, swaps_bytes), default_device());
  if (!header.fortran_order) return stored;
  return make_view(*Access::view(stored), header.shape, reversed(stored.strides()));
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("load_npy");
}

void save_npy(const std::string& path, const Tensor& x) try {
  const Tensor readable = on_host("save_npy", view_of("save_npy", x));
  const View& view = *Access::view(readable);
  OutputFile file("save_npy", path);
  write_npy_header(file, {descr_of(view.dtype), false, view.shape});
  write_elements(file, view);
  file.commit();
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("save_npy");
}

}  // namespace leangrad
