#include "compiler/regions/indexed_kernel.hpp"

#include <algorithm>
#include <string_view>

#include "compiler/passes/open_kernel.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_accesses = 64;

}  // namespace

IndexedKernel::IndexedKernel(const Script& script, Step kernel)
    : script_(script), step_(std::move(kernel)) {
  open_kernel(step_);
  for (Value v = 0; v < std::ssize(step_.graph.code) && indices_.size() < most_accesses; ++v) {
    if (step_.graph.code[v].opcode() == Opcode::lookup) try_to_gather(v);
  }
}

bool IndexedKernel::can_scatter(const Window& terms) const {
  const Window& write = write_to(terms.buffer);
  return indices_.size() < most_accesses && is_forwardable(script_, step_, write) &&
         matching_axes(write, terms).has_value();
}

void IndexedKernel::add_scatter(const Step& scatter, const Window& terms, const SumTable& table) {
  const Window& write = write_to(terms.buffer);
  const std::vector<int> axes = matching_axes(write, terms).value_or(std::vector<int>());
  Window sums = table.first_copy;
  sums.strides[std::get<primitive::ScatterAdd>(scatter.primitive).axis] = 0;
  sums = permuted(sums, axes);
  sums.value = write.value;
  sums.access = add_access(table.access, permuted(scatter.reads[1], axes));
  step_.writes.push_back(std::move(sums));
  if (std::ranges::count(step_.names, std::string_view(scatter.names[0])) == 0)
    step_.names.push_back(scatter.names[0]);
}

void IndexedKernel::drop_write(std::size_t buffer) {
  std::erase_if(step_.writes, [&](const Window& each) { return each.buffer == buffer; });
}

Step IndexedKernel::closed(std::size_t& built) && {
  built += close_kernel(step_) ? 1 : 0;
  for (std::size_t i = 0; i < indices_.size(); ++i) {
    indices_[i].is_table = true;  // So no write takes its place.
    step_.accesses[i].indices = step_.reads.size();
    step_.reads.push_back(std::move(indices_[i]));
  }
  return std::move(step_);
}

const Window& IndexedKernel::write_to(std::size_t buffer) const {
  return *std::ranges::find(step_.writes, buffer, &Window::buffer);
}

const Window* IndexedKernel::read_of(Value v) const {
  const auto read = std::ranges::find(step_.reads, v, &Window::value);
  return read != step_.reads.end() ? &*read : nullptr;
}

std::uint8_t IndexedKernel::add_access(const IndexedAccess& access, Window indices) {
  step_.accesses.push_back(access);
  indices_.push_back(std::move(indices));
  return static_cast<std::uint8_t>(indices_.size());
}

// Takes a position apart into a sum of arrays, each times a stride.
bool IndexedKernel::find_terms(Value v, std::int64_t stride, Terms& terms) const {
  if (const Window* read = read_of(v)) {
    terms.emplace_back(*read, stride);
    return !read->is_number();
  }
  const Opcode opcode = step_.graph.code[v].opcode();
  const auto [a, b, unused] = step_.graph.code[v].operands;
  if (opcode == Opcode::add) return find_terms(a, stride, terms) && find_terms(b, stride, terms);
  for (const auto& [factor, rest] : {std::pair(a, b), std::pair(b, a)}) {
    const Window* read = opcode == Opcode::mul ? read_of(factor) : nullptr;
    if (read != nullptr && read->is_number() && read->number.dtype == i64)
      return find_terms(rest, stride * read->number.bits, terms);
  }
  return false;
}

void IndexedKernel::try_to_gather(Value lookup) {
  const auto [first, position, last] = step_.graph.code[lookup].operands;
  Terms terms;
  if (!find_terms(position, 1, terms)) return;
  const auto is_index = [](const auto& each) { return !each.first.is_counter; };
  if (std::ranges::count_if(terms, is_index) != 1) return;
  const auto& [indices, stride] = *std::ranges::find_if(terms, is_index);
  if (script_.buffers[indices.buffer].dtype != i64) return;

  Window table = *read_of(first);
  std::int64_t reach = read_of(last)->number.bits;
  for (const auto& [counter, step] : terms) {
    if (!counter.is_counter) continue;
    const int axis =
        static_cast<int>(std::ranges::max_element(counter.shape) - counter.shape.begin());
    table.shape[axis] = counter.shape[axis];
    table.strides[axis] += step;
    reach -= (counter.shape[axis] - 1) * step;
  }
  table.value = lookup;
  table.access = add_access({.stride = stride, .last = reach / stride}, indices);
  step_.reads.push_back(std::move(table));
  step_.graph.code[lookup] = {};
}

}  // namespace leangrad::detail
