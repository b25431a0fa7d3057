#include "interop/safetensors.hpp"

#include <algorithm>
#include <bit>

#include <nlohmann/json.hpp>

#include "core/layout.hpp"
#include "core/memory/storage.hpp"

namespace leangrad::detail {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little,
              "The format's numbers are little-endian.");

constexpr std::uint64_t most_json_bytes = 100'000'000;  // As the format says.
constexpr const char* metadata_key = "__metadata__";

struct Entry {
  std::string name;
  Shape shape;
  DType dtype;
  std::pair<std::uint64_t, std::uint64_t> range;
};

Entry entry_from(const InputFile& file, const std::string& name, const Json& json) {
  const auto code = json.at("dtype").get<std::string>();
  if (code != "F32" && code != "F64") file.reject("'", name, "' must be F32 or F64, got ", code);
  const auto count_from = [&](const Json& number) {
    if (!number.is_number_unsigned() || number.get<std::uint64_t>() > INT64_MAX)
      file.reject("the sizes and offsets of '", name, "' must be counts");
    return number.get<std::int64_t>();
  };
  const Json& offsets = json.at("data_offsets");
  Entry entry{
      name, {}, code == "F32" ? f32 : f64, {count_from(offsets.at(0)), count_from(offsets.at(1))}};
  std::int64_t room = max_numel;
  for (const Json& size : json.at("shape")) {
    room /= std::max<std::int64_t>(count_from(size), 1);
    if (room == 0 || entry.shape.rank() == max_rank) file.reject("'", name, "' is too large");
    entry.shape.push_back(count_from(size));
  }
  if (entry.range.second - entry.range.first != bytes_for(numel_of(entry.shape), entry.dtype))
    file.reject("the offsets of '", name, "' do not fit its shape ", entry.shape);
  return entry;
}

std::string read_header(InputFile& file) {
  std::uint64_t length = 0;
  file.read(std::as_writable_bytes(std::span(&length, 1)), "the header's length");
  if (length > most_json_bytes)
    file.reject("it is no safetensors file: its header would take ", length, " bytes");
  file.require_left(length, "the header");
  std::string text(length, ' ');
  file.read(std::as_writable_bytes(std::span(text)), "the header");
  if (!text.starts_with('{'))
    file.reject("it is no safetensors file: its header is no JSON object");
  return text;
}

}  // namespace

std::span<std::byte> bytes_of(const Tensor& x) {
  return {data_of<std::byte>(x), x.logical_bytes()};
}

Safetensors read_safetensors(InputFile& file) {
  Safetensors contents;
  std::vector<Entry> entries;
  try {
    const Json header = Json::parse(read_header(file));
    for (const auto& item : header.items()) {
      if (item.key() == metadata_key) {
        item.value().get_to(contents.metadata);
      } else {
        entries.push_back(entry_from(file, item.key(), item.value()));
      }
    }
  } catch (const Json::exception& error) {
    file.reject("its header is damaged: ", std::string_view(error.what()).substr(0, 200));
  }

  std::ranges::sort(entries, {}, &Entry::range);
  std::uint64_t position = 0;
  for (const auto& [name, shape, dtype, range] : entries) {
    if (range.first != std::exchange(position, range.second))
      file.reject("the elements of '", name, "' must start where those before them end");
    file.require_left(range.second - range.first, "a tensor");
    file.read(bytes_of(contents.tensors[name] = allocate("load", shape, dtype, cpu())), "a tensor");
  }
  file.require_end();
  return contents;
}

void write_safetensors(OutputFile& file, const Safetensors& contents) {
  Json header{{metadata_key, contents.metadata}};
  std::vector<std::span<const std::byte>> parts;
  std::size_t position = 0;
  // The wider elements go first, so that all are aligned for a reader that maps the file.
  for (const DType dtype : {f64, f32}) {
    for (const auto& [name, x] : contents.tensors) {
      if (x.dtype() != dtype) continue;
      const std::size_t begin = std::exchange(position, position + x.logical_bytes());
      header[name] = {{"dtype", dtype == f32 ? "F32" : "F64"},
                      {"shape", std::vector(x.shape().begin(), x.shape().end())},
                      {"data_offsets", {begin, position}}};
      parts.emplace_back(bytes_of(x));
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(text)));
  for (const auto part : parts) file.write(part);
}

}  // namespace leangrad::detail
