#include "compiler/script/constant_folding.hpp"

#include <algorithm>
#include <cstring>

#include "core/elements.hpp"
#include "core/layout.hpp"
#include "core/memory/copies.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "kernel/run.hpp"

namespace leangrad::detail {
namespace {

bool is_constant(const View* view) { return view == nullptr || view->storage->symbol == nullptr; }

template <class Work>
bool fold(const char* name, Views writes, const Work& work) {
  if (!std::ranges::all_of(writes, is_constant)) return false;
  for (const View* view : writes) count_as_live(name, *view->storage);
  const StepRecorder::Scope pause(nullptr);
  work();
  return true;
}

}  // namespace

bool fold_if_constant(const Launch& work) {
  return std::ranges::all_of(work.inputs, is_constant, &Argument::view) &&
         fold(work.operation, work.outputs, [&] { launch(work); });
}

bool fold_if_constant(const Primitive& primitive, Views reads, Views writes) {
  return stream_of(primitive).argument < 0 && std::ranges::all_of(reads, is_constant) &&
         fold(name_of_primitive(primitive), writes,
              [&] { run_on_views(primitive, reads, writes); });
}

std::optional<Scalar> as_number(const Argument& input) {
  const View* view = input.view;
  if (view == nullptr) return input.number;
  if (!is_constant(view) || view->dtype == packed_bits || numel_of(distinct_shape(*view)) != 1)
    return std::nullopt;
  const Tensor element = on_host("compile", *view);
  return with_element_type(view->dtype,
                           [&]<class T>(T) { return Scalar::of(*data_of<T>(element)); });
}

Tensor snapshot_of(const Storage& storage) {
  const StepRecorder::Scope pause(nullptr);
  const std::size_t size = element_size(storage.dtype);
  const Tensor readable = on_host("compile", storage);
  const std::byte* bytes = data_of<std::byte>(readable);
  const bool is_uniform = std::memcmp(bytes, bytes + size, storage.bytes - size) == 0;
  const Tensor distinct = is_uniform ? make_view(storage, {}, {}) : Access::share(&storage);
  return materialise("compile", *Access::view(distinct));
}

}  // namespace leangrad::detail
