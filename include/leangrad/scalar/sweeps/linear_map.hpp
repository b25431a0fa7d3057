/// @file
/// The Jacobian that a closed stream stands for. Nothing here is public.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/scalar/sweeps/sweep.hpp"

namespace leangrad::detail {

/// In which order a forward sweep reads its outputs and frees its pages.
struct ForwardSchedule {
  /// An output or a page, and the number of nodes after which its turn has come.
  struct Event {
    std::uint32_t nodes, which;
  };

  /// Adds the pages' events, and sorts those of both kinds.
  void complete(const Stream& stream);

  std::vector<Event> outputs, pages;
};

/// The Jacobian of some outputs of a closed stream, for the inputs that it starts with.
template <class S>
class LinearMap {
 public:
  using T = reals::Taped<S>;

  LinearMap(const Stream& stream, std::size_t inputs, std::span<const T> outputs)
      : stream_(stream), inputs_(static_cast<std::uint32_t>(inputs)), outputs_(outputs) {}

  /// Calls `use(j, slope)` with the gradient of a weighted sum of the outputs.
  template <class Use>
  void pull(std::span<const S> weights, Use use) const {
    Pages<S> adjoints(stream_.operation(), stream_.end().nodes);
    for (std::size_t i = 0; i < weights.size(); ++i)
      seed(stream_, adjoints, outputs_[i], weights[i]);
    sweep_backward<S>(stream_, stream_.end(), {0, first_input + inputs_}, adjoints);
    for (std::uint32_t j = 0; j < inputs_; ++j) use(j, adjoints[first_input + j]);
  }

  /// Calls `use(i, slope)` with each output's derivative along `direction`.
  template <class Use>
  void push(std::span<const S> direction, Use use) const {
    if (stream_.asks_for_uses()) {  // Only a sweep backwards knows those.
      std::vector<S> slopes(outputs_.size());
      for_each_element([&](std::size_t i, std::size_t j, const S& slope) {
        slopes[i] += product0(slope, direction[j]);
      });
      for (std::size_t i = 0; i < slopes.size(); ++i) use(i, slopes[i]);
      return;
    }
    Pages<S> tangents(stream_.operation(), stream_.end().nodes);
    for (std::uint32_t j = 0; j < inputs_; ++j) tangents[first_input + j] = direction[j];
    push(schedule(), tangents, [&](std::size_t i, const auto& slope) { use(i, slope(0)); });
  }

  /// Pushes a direction for each color, which is the sum of the inputs `j` with that `color(j)`.
  /// Each sweep takes the colors in some range `[first, end)`, and calls `use(i, first, end,
  /// slope)` for each output, where `slope(color)` is its derivative.
  template <class B = Block, class Color, class Use>
  void push_colors(std::size_t colors, Color color, Use use) const {
    if constexpr (!Active<S>) {
      if (colors > 2) return by_columns<B>(colors, color, use);
    }
    by_columns<S>(colors, color, use);
  }

  /// The same backwards. The outputs have the colors, and `use` is called for each input.
  template <class B = Block, class Color, class Use>
  void pull_colors(std::size_t colors, Color color, Use use) const {
    if constexpr (!Active<S>) {
      if (colors > 2) return by_rows<B>(colors, color, use);
    }
    by_rows<S>(colors, color, use);
  }

  /// Calls `use(i, j, slope)` for each element. It sweeps by rows or by columns, whichever are
  /// fewer, and takes several in each sweep.
  template <class Use>
  void for_each_element(Use use) const {
    const auto own_color = [](std::size_t line) { return line; };
    if (outputs_.size() <= inputs_ || !stream_.has_forward_form()) {
      pull_colors(outputs_.size(), own_color,
                  [&](std::size_t j, std::size_t first, std::size_t end, const auto& slope) {
                    for (std::size_t i = first; i < end; ++i) use(i, j, slope(i));
                  });
    } else {
      push_colors(inputs_, own_color,
                  [&](std::size_t i, std::size_t first, std::size_t end, const auto& slope) {
                    for (std::size_t j = first; j < end; ++j) use(i, j, slope(j));
                  });
    }
  }

 private:
  using Rule = ChainRule<T>;

  std::uint32_t node_of(std::size_t output) const { return index_of(Rule::node(outputs_[output])); }

  ForwardSchedule schedule() const {
    ForwardSchedule schedule;
    schedule.outputs.reserve(outputs_.size());
    for (std::uint32_t i = 0; i < outputs_.size(); ++i) {
      schedule.outputs.push_back({node_of(i) + 1, i});
    }
    schedule.complete(stream_);
    return schedule;
  }

  /// Calls `use(i, slope)` for each output, where `slope(k)` is its derivative in lane `k`.
  template <class A, class Use>
  void push(const ForwardSchedule& schedule, Pages<A>& tangents, Use use) const {
    auto output = schedule.outputs.begin();
    auto page = schedule.pages.begin();
    sweep_forward<S>(stream_, tangents, [&](std::uint32_t nodes) {
      for (; output != schedule.outputs.end() && output->nodes <= nodes; ++output) {
        const T& y = outputs_[output->which];
        const S slope = Rule::varies(y) ? Rule::slope(y) : S();
        A& tangent = tangents[node_of(output->which)];
        // An ordinary slope needs no care for zeros.
        use(output->which, [&](std::size_t k) {
          const S& lane = Pages<A>::lane(tangent, k);
          return Active<S> ? product0(lane, slope) : lane * slope;
        });
      }
      for (; page != schedule.pages.end() && page->nodes <= nodes; ++page) {
        tangents.release(page->which * page_nodes, page->which * page_nodes + 1);
      }
    });
  }

  template <class A, class Color, class Use>
  void by_rows(std::size_t colors, Color& color, Use& use) const {
    Pages<A> adjoints(stream_.operation(), stream_.end().nodes);
    for (std::size_t first = 0; first < colors; first += adjoints.lanes()) {
      const std::size_t count = std::min(adjoints.lanes(), colors - first);
      if (first > 0) adjoints.clear(0, stream_.end().nodes);
      for (std::size_t i = 0; i < outputs_.size(); ++i) {
        if (const std::size_t k = color(i) - first; k < count)
          seed(stream_, adjoints, outputs_[i], S(1), k);
      }
      sweep_backward<S>(stream_, stream_.end(), {0, first_input + inputs_}, adjoints);
      for (std::uint32_t j = 0; j < inputs_; ++j) {
        A& slopes = adjoints[first_input + j];
        use(j, first, first + count,
            [&](std::size_t which) { return Pages<A>::lane(slopes, which - first); });
      }
    }
  }

  template <class A, class Color, class Use>
  void by_columns(std::size_t colors, Color& color, Use& use) const {
    if (colors == 0) return;
    // The fewest passes, as nearly equal as they can be.
    const std::size_t blocks = divide_up<std::size_t>(colors, Pages<A>::block_lanes);
    Pages<A> tangents(
        stream_.operation(), stream_.end().nodes,
        Pages<A>::block_lanes > 1
            ? divide_up<std::size_t>(blocks, divide_up<std::size_t>(blocks, most_blocks))
            : 1);
    const ForwardSchedule order = schedule();
    for (std::size_t first = 0; first < colors; first += tangents.lanes()) {
      const std::size_t count = std::min(tangents.lanes(), colors - first);
      if (first > 0) tangents.clear(0, first_input + inputs_);
      for (std::size_t j = 0; j < inputs_; ++j) {
        if (const std::size_t k = color(j) - first; k < count) {
          Pages<A>::lane(tangents[first_input + j], k) = 1;
        }
      }
      push(order, tangents, [&](std::size_t i, const auto& slope) {
        use(i, first, first + count, [&](std::size_t which) { return slope(which - first); });
      });
    }
  }

  const Stream& stream_;
  std::uint32_t inputs_;
  std::span<const T> outputs_;
};

}  // namespace leangrad::detail
