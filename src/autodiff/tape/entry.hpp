// One operation on a tape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "autodiff/tape/batch.hpp"
#include "autodiff/tape/ledger.hpp"
#include "leangrad/autodiff/apply.hpp"

namespace leangrad::detail {

struct Entry;

/// One output of an entry.
struct Node {
  Entry* entry;
  Tensor& cotangent;
  ProjectTo type;
};

// The tape knows these two operations by the address of their names.
inline constexpr std::array<char, 6> watch_name{"watch"};
inline constexpr std::array<char, 7> expand_name{"expand"};

/// The head of one block, which goes on with the closure, the cotangents, the nodes and the edges.
struct alignas(std::max_align_t) Entry {
  Entry* older;
  Entry* newer;
  const char* name;
  std::shared_ptr<const std::string> scope;
  Invoke invoke;
  Holding* holdings;
  std::unique_ptr<KeptObject> kept_objects;
  std::size_t references;  // From its outputs, and from the edges of newer entries.
  Shared<BatchRegion> region;
  std::uint32_t depth;  // It differs between the members of this many regions, from the outermost.
  std::uint32_t closure_bytes;
  std::uint32_t inputs;
  std::uint32_t outputs;

  static constexpr std::size_t padded(std::size_t bytes) { return (bytes + 7) / 8 * 8; }
  static constexpr std::size_t block_bytes(std::size_t closure_bytes, std::size_t inputs,
                                           std::size_t outputs) {
    return sizeof(Entry) + padded(closure_bytes) + outputs * (sizeof(Tensor) + sizeof(Node)) +
           inputs * sizeof(void*);
  }
  std::size_t block_bytes() const { return block_bytes(closure_bytes, inputs, outputs); }

  std::byte* closure() { return reinterpret_cast<std::byte*>(this + 1); }
  std::span<Tensor> cotangents() {
    return array_at<Tensor>(closure() + padded(closure_bytes), outputs);
  }
  std::span<Node> nodes() { return array_at<Node>(cotangents().data() + outputs, outputs); }
  /// The node of each input, or null if it needs no gradient.
  std::span<Node*> edges() { return array_at<Node*>(nodes().data() + outputs, inputs); }

  bool is_watch() const { return name == watch_name.data(); }

 private:
  template <class T>
  static std::span<T> array_at(void* start, std::size_t count) {
    return {static_cast<T*>(start), count};
  }
};

/// The node before any expansions, so that a gradient need not be stored at the expanded size.
inline Node* before_expansion(Node* node) {
  while (node != nullptr && node->entry->name == expand_name.data()) node = node->entry->edges()[0];
  return node;
}

}  // namespace leangrad::detail
