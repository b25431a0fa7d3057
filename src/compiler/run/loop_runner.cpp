#include "compiler/run/loop_runner.hpp"

#include "compiler/run/sequence_runner.hpp"
#include "compiler/run/tile_runner.hpp"
#include "core/memory/heap.hpp"

namespace leangrad::detail {

std::unique_ptr<LoopRunner> make_loop_runner(const ScriptLoop& loop) {
  if (loop.is_sequence()) return std::make_unique<SequenceRunner>(loop);
  return std::make_unique<TileRunner>(loop);
}

MovingPorts::MovingPorts(const ScriptLoop& loop) : loop_(loop), views_(loop.ports.size()) {
  for (const View& view : views_) tensors_.push_back(Access::share(&view));
  for (const Tensor& each : tensors_) addresses_.push_back(&each);
}

void MovingPorts::move_to(std::int64_t index) {
  for (std::size_t i = 0; i < views_.size(); ++i) {
    views_[i].storage = ports_[i]->storage;
    views_[i].data =
        ports_[i]->data + bytes_of_offset(index * loop_.ports[i].stride, ports_[i]->dtype);
  }
}

std::size_t MovingPorts::record_bytes() const {
  return list_bytes(views_) + list_bytes(tensors_) + list_bytes(addresses_);
}

}  // namespace leangrad::detail
