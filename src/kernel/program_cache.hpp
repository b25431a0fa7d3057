#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/mutex.hpp"
#include "kernel/program.hpp"

namespace leangrad::detail {

/// Programs by their graphs. When it is full it starts afresh; their users keep the ones they need.
class ProgramCache {
 public:
  explicit ProgramCache(std::size_t capacity) : capacity_(capacity) {}

  template <class Make>
  std::shared_ptr<const Program> find_or_make(Graph graph, Make make) {
    const std::lock_guard lock(mutex_);
    if (const auto known = programs_.find(graph); known != programs_.end()) return known->second;
    if (programs_.size() == capacity_) programs_.clear();
    std::shared_ptr<const Program> program = make(std::as_const(graph));
    return programs_[std::move(graph)] = std::move(program);
  }

 private:
  std::size_t capacity_;
  Mutex mutex_;
  std::unordered_map<Graph, std::shared_ptr<const Program>, GraphHash> programs_;
};

}  // namespace leangrad::detail
