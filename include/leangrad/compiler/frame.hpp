/// @file
/// A call without its types, which can run again on other tensors. Nothing here is public.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "leangrad/random/generator.hpp"

namespace leangrad::detail {

/// A Skeleton without its type.
using AnySkeleton = std::shared_ptr<const void>;

/// What changes from one run of a call to the next.
struct Frame {
  std::vector<Tensor> tensors;
  std::vector<Generator> generators;
  std::int64_t step = 0;
  AnySkeleton skeleton = nullptr;  // Of what the function returned.
};

/// It holds the function and its plain arguments, but no tensor argument.
struct Replay {
  std::function<std::vector<Tensor>(Frame&)> run;
  std::size_t owned_bytes;
};

template <class Run>
Replay make_replay(Run run) {
  // It may run again where another device is the default.
  return {[run = std::move(run), device = default_device()](Frame& frame) mutable {
            const DeviceScope scope(device);
            return run(frame);
          },
          sizeof(Run)};
}

}  // namespace leangrad::detail
