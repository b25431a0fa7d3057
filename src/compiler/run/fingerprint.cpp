#include "compiler/run/fingerprint.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "autodiff/rules/pointwise.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "kernel/record/step_recorder.hpp"
#include "leangrad/core/creation.hpp"
#include "leangrad/core/symbolic.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/trigonometric.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {
namespace {

// No library asks for a longer alignment than this many elements.
constexpr std::int64_t longest_alignment = 64;

// The two halves of a product, each of whose factors is offset by a key for its position.
std::uint64_t mixed(std::uint64_t a, std::uint64_t b, std::uint64_t position) {
  __extension__ using Wide = unsigned __int128;
  const std::uint64_t key = (position + 1) * 0x9E3779B97F4A7C15;
  const Wide product = static_cast<Wide>(a ^ key) * (b ^ (key << 29U | key >> 35U));
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
}

// No term waits for another, so it keeps up with a pointwise kernel, which std::hash does not.
std::uint64_t hash_on_host(const View& contiguous) {
  const std::size_t bytes = bytes_for(contiguous.numel, contiguous.dtype);
  struct {
    std::uint64_t a, b;
  } words = {};
  std::uint64_t hash = 0;
  std::size_t at = 0;
  for (; at + sizeof words <= bytes; at += sizeof words) {
    std::memcpy(&words, contiguous.data + at, sizeof words);
    hash += mixed(words.a, words.b, at);
  }
  words = {};
  std::memcpy(&words, contiguous.data + at, bytes - at);
  return hash + mixed(words.a, words.b, at);
}

// The IR has no operations on bits. But the sine of a logarithm gives each element a term of size
// 1 at any scale, and its frequency is so high that the last few bits change it.
std::uint64_t hash_on_device(const Tensor& x) {
  const Program& term = static_program("fingerprint", 2, [](std::span<const Expr> in) {
    const Expr phase = 0x1p20 * fn::log(abs(in[0]));
    const Expr kind = where(isnan(in[0]), 2, sign(in[0])) + where(isinf(in[0]), 4, 0);
    return sin(where(isfinite(phase), phase, 0) + kind + in[1]);
  });
  const Tensor positions = leangrad::arange(static_cast<double>(x.numel()), {f64, x.device()});
  return std::bit_cast<std::uint64_t>(
      pointwise_sum("fingerprint", term, {}, x, reshape(positions, x.shape())).item());
}

std::uint64_t hash_of(const View& view) {
  if (view.numel == 0) return 0;
  if (view.contiguous && view.device == cpu()) return hash_on_host(view);
  const Tensor distinct = distinct_view(view);
  if (view.device != cpu()) return hash_on_device(distinct);
  const StepRecorder::Scope pause(nullptr);
  return hash_on_host(*Access::view(materialise("fingerprint", *Access::view(distinct))));
}

}  // namespace

void Fingerprint::add(std::span<const Tensor> results, std::int64_t step) {
  is_known_ = is_known_ && std::ranges::none_of(results, is_symbolic);
  for (std::size_t i = 0; i < results.size() && is_known_; ++i)
    hash_ +=
        mixed(hash_of(view_of("fingerprint", results[i])), static_cast<std::uint64_t>(step), i);
}

Layout::Layout(const Tensor& x) {
  if (!x.defined() || x.numel() == 0) return;
  const View& view = *Access::view(x);
  strides = view.strides;
  misalignment = (view.data - view.storage->data) /
                 static_cast<std::int64_t>(element_size(view.dtype)) % longest_alignment;
}

Tensor Layout::imposed_on(const char* name, const Tensor& x) const {
  if (Layout(x) == *this) return x;
  const auto [before, after] = reach_of(x.shape(), strides);
  const std::int64_t first =
      misalignment + longest_alignment * ((longest_alignment - 1 - before) / longest_alignment);
  const Tensor room = allocate(name, first + after + 1, x.dtype(), x.device());
  Tensor copy = make_view(*Access::view(room), x.shape(), strides, first);
  const Shape distinct = distinct_shape(*Access::view(copy));
  copy_into(name, Argument::of(make_view(*Access::view(x), distinct, x.strides())),
            *Access::view(make_view(*Access::view(copy), distinct, strides)));
  return copy;
}

FirstRun::FirstRun(std::span<const Tensor> inputs, const Fingerprint& results) : results_(results) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const View* view = Access::view(inputs[i]);
    if (view != view->storage) views_.push_back({i, Layout(inputs[i])});
  }
}

void FirstRun::require_repeated(const char* name, const Fingerprint& tracked,
                                std::span<const Tensor> inputs, const Rerun& rerun) const {
  if (!tracked.differs_from(results_)) return;
  std::vector<Tensor> as_given;
  for (const Tensor& x : inputs) as_given.push_back(untracked(x));
  for (const auto& [position, layout] : views_)
    as_given[position] = layout.imposed_on(name, as_given[position]);
  if (rerun(std::move(as_given)).differs_from(results_)) throw_not_repeated(name);
}

void throw_not_repeated(const char* name) {
  fail<TapeError>(name,
                  "the function must give the same result when it runs again, but it changed; pass "
                  "whatever changes, a Generator too, as an argument");
}

}  // namespace leangrad::detail
