#include "leangrad/scalar/sweeps/sweep.hpp"

#include <algorithm>
#include <cstring>

#include "leangrad/scalar/sweeps/linear_map.hpp"

namespace leangrad::detail {
namespace {

constexpr std::uint32_t pages_for(std::uint32_t nodes) {
  return divide_up<std::uint32_t>(nodes, page_nodes);
}

}  // namespace

PageTable::PageTable(const char* operation, std::size_t number_bytes, std::uint32_t nodes)
    : operation_(operation), number_bytes_(number_bytes) {
  head_ = short_head_.data();
  cover(nodes);
}

void PageTable::grow_head(std::uint32_t nodes) {
  const std::size_t old_bytes = head_nodes_ * number_bytes_;
  if (nodes * number_bytes_ > short_head_.size()) {
    Tensor block;
    void* larger = allocate_bytes(operation_, nodes * number_bytes_, block);
    head_ = static_cast<std::byte*>(std::memcpy(larger, head_, old_bytes));
    head_block_ = std::move(block);
  }
  std::memset(head_ + old_bytes, 0, nodes * number_bytes_ - old_bytes);
  head_nodes_ = nodes;
}

void PageTable::cover(std::uint32_t nodes) {
  // A head that grows again does so by whole pages, or it would be copied for every node.
  const std::uint32_t wanted = head_nodes_ == 0 ? nodes : pages_for(nodes) * page_nodes;
  if (nodes > head_nodes_ && table_.empty()) grow_head(head_nodes_of(wanted, number_bytes_));
  if (nodes <= head_nodes_ || pages_for(nodes) <= table_.size()) return;
  table_.resize(pages_for(nodes));
  std::fill_n(table_.begin(), head_nodes_ / page_nodes, reinterpret_cast<Origin>(head_) + 1);
}

PageTable::Origin PageTable::acquire(std::size_t page, bool clears) noexcept try {
  const std::size_t page_bytes = page_nodes * number_bytes_;
  if (free_ == nullptr) {
    Tensor block;
    void* fresh = allocate_bytes(operation_, page_bytes, block);
    storage_.push_back(std::move(block));
    give_back(fresh);
  }
  void* taken = free_;
  std::memcpy(&free_, taken, sizeof(free_));
  if (clears) std::memset(taken, 0, page_bytes);
  return table_[page] = reinterpret_cast<Origin>(taken) - page * page_bytes + 1;
} catch (...) {
  keep_stream_failure();
  return absent;
}

std::byte* PageTable::address_of(std::size_t node) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(table_[node / page_nodes] - 1 + node * number_bytes_);
}

void PageTable::give_back(void* page) noexcept {
  std::memcpy(page, &free_, sizeof(free_));
  free_ = page;
}

void PageTable::release(std::uint32_t begin, std::uint32_t end) noexcept {
  if (end <= head_nodes_) return;
  for (std::uint32_t page = pages_for(std::max(begin, head_nodes_)); page < pages_for(end);
       ++page) {
    if (table_[page] != absent) give_back(address_of(std::size_t{page} * page_nodes));
    table_[page] = absent;
  }
}

void PageTable::clear(std::uint32_t begin, std::uint32_t end) noexcept {
  release(begin, end);
  if (uses_.size() > begin) uses_.resize(begin);
  if (begin < head_nodes_) {
    std::memset(head_ + begin * number_bytes_, 0,
                (std::min(end, head_nodes_) - begin) * number_bytes_);
  } else if (begin < end && table_[begin / page_nodes] != absent) {
    const std::uint32_t count = std::min(end, pages_for(begin) * page_nodes) - begin;
    std::memset(address_of(begin), 0, count * number_bytes_);
  }
}

void ForwardSchedule::complete(const Stream& stream) {
  if (stream.nodes() > page_nodes) {
    for (const std::uint32_t reader : stream.last_readers()) {
      pages.push_back({std::min((reader + 1) * page_nodes, stream.nodes()),
                       static_cast<std::uint32_t>(pages.size())});
    }
  }
  for (std::vector<Event>* events : {&outputs, &pages}) {
    if (!std::ranges::is_sorted(*events, {}, &Event::nodes)) {
      std::ranges::sort(*events, {}, &Event::nodes);
    }
  }
}

template void sweep_backward<double>(const Stream&, Stream::Position, Stream::Position,
                                     Pages<double>&);
template void sweep_backward<Jet<double>>(const Stream&, Stream::Position, Stream::Position,
                                          Pages<Jet<double>>&);

}  // namespace leangrad::detail
