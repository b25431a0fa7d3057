#include "kernel/primitive.hpp"

#include "core/memory/copies.hpp"

namespace leangrad::detail {

void primitive::Transfer::on_cpu(Views reads, Views writes) {
  copy_elements(name, *reads[0], *writes[0]);
}

const char* name_of_primitive(const Primitive& primitive) {
  return std::visit([](const auto& each) -> const char* { return each.name; }, primitive);
}

AxisMap axes_of(const Primitive& primitive, int rank) {
  return std::visit([&](const auto& each) { return each.axes(rank); }, primitive);
}

RandomStream stream_of(const Primitive& primitive) {
  RandomStream stream;
  const auto read = [&](const auto& each) {
    if constexpr (requires { each.stream; }) stream = each.stream;
  };
  std::visit(read, primitive);
  return stream;
}

Primitive with_stream(Primitive primitive, const RandomStream& stream) {
  const auto write = [&](auto& each) {
    if constexpr (requires { each.stream; }) each.stream = stream;
  };
  std::visit(write, primitive);
  return primitive;
}

}  // namespace leangrad::detail
