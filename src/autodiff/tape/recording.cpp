#include "autodiff/tape/recording.hpp"

#include <memory>
#include <utility>

#include "autodiff/tape/scope.hpp"
#include "core/fail.hpp"
#include "core/memory/pool.hpp"
#include "core/scope_exit.hpp"

namespace leangrad {
namespace detail {

namespace {

[[noreturn]] void throw_too_large(const char* operation) {
  fail<ShapeError>(operation,
                   "a tape entry takes fewer than 2^32 inputs, outputs and closure bytes");
}

}  // namespace

Recording::~Recording() {
  if (is_open()) slot_->vacate();
  if (is_open() && thread_ != this_thread_number) OpenTapes::wait_for_readers();
  while (newest_ != nullptr) erase(*newest_);
}

void Recording::require_own_thread(const char* operation) const {
  if (thread_ != this_thread_number) throw_foreign_tape(operation);
}

void Recording::close(const char* operation) {
  if (slot_->has_newer()) {
    fail<TapeError>(operation,
                    "tapes must finish newest first, but a newer one is still recording");
  }
  std::exchange(slot_, nullptr)->vacate();
}

void Recording::release(Entry& entry) noexcept {
  const auto drop = [this](Entry& dropped) {
    if (--dropped.references != 0) return;
    unlink(dropped);
    dropped.older = std::exchange(dying_, &dropped);
  };
  drop(entry);
  // Freeing a buffer may run a user's deleter, which may come back here.
  if (dying_ == nullptr || std::exchange(is_releasing_, true)) return;
  while (dying_ != nullptr) {
    Entry& dead = *std::exchange(dying_, dying_->older);
    for (Node* edge : dead.edges()) {
      if (edge != nullptr) drop(*edge->entry);
    }
    free(dead);
  }
  is_releasing_ = false;
}

void Recording::erase(Entry& entry) noexcept {
  unlink(entry);
  free(entry);
}

void Recording::unlink(Entry& entry) noexcept {
  if (entry.older != nullptr) entry.older->newer = entry.newer;
  (entry.newer != nullptr ? entry.newer->older : newest_) = entry.older;
}

void Recording::free(Entry& entry) noexcept {
  const std::size_t bytes = entry.block_bytes();
  if (call_stacks_ != nullptr) call_stacks_->forget(entry);
  if (entry.holdings != nullptr) ledger_.release(entry.holdings);
  while (entry.kept_objects != nullptr) entry.kept_objects = std::move(entry.kept_objects->next);
  std::destroy_n(entry.cotangents().data(), entry.outputs);
  entry.~Entry();
  Pool::free(&entry, bytes);
}

void* Recorder::commit(Invoke invoke, std::size_t closure_bytes) {
  drop_formula_elements();
  const BatchRegion* region = current_region();
  recording_.has_regions_ |= region != nullptr;
  const std::uint32_t depth =
      recording_.has_regions_ ? depth_for(name_, edges_, outputs_, holdings_) : 0;
  if ((closure_bytes | edges_.size() | outputs_.size()) > UINT32_MAX) throw_too_large(name_);
  void* block = Pool::allocate(Entry::block_bytes(closure_bytes, edges_.size(), outputs_.size()));
  Entry& entry = *new (block) Entry{.older = recording_.newest_,
                                    .newer = nullptr,
                                    .name = name_,
                                    .scope = has_scopes ? current_scope() : nullptr,
                                    .invoke = invoke,
                                    .holdings = std::exchange(holdings_, nullptr),
                                    .kept_objects = std::move(kept_objects_),
                                    .references = 1,
                                    .region = Shared<BatchRegion>::share(region),
                                    .depth = depth,
                                    .closure_bytes = static_cast<std::uint32_t>(closure_bytes),
                                    .inputs = static_cast<std::uint32_t>(edges_.size()),
                                    .outputs = static_cast<std::uint32_t>(outputs_.size())};
  Tensor* const cotangents = entry.cotangents().data();
  Node* const nodes = entry.nodes().data();
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    new (&nodes[i]) Node{&entry, *new (&cotangents[i]) Tensor, ProjectTo(outputs_[i])};
  }
  for (Node** next = entry.edges().data(); Node* const edge : edges_) {
    *next++ = edge;
    if (edge != nullptr) ++edge->entry->references;
  }
  if (entry.older != nullptr) entry.older->newer = &entry;
  recording_.newest_ = &entry;

  // The first count is this function's, so the entry goes if no output comes to refer to it.
  const ScopeExit release([&] { recording_.release(entry); });
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (!is_floating_point(nodes[i].type.dtype())) continue;
    Access::set_tape_ref(outputs_[i],
                         recording_.ref_to(nodes[i], Access::take_tape_ref(outputs_[i])));
  }
  if (recording_.call_stacks_ != nullptr) recording_.call_stacks_->note(entry);
  recording_.note_step();
  return entry.closure();
}

void* commit(Capture& capture, Invoke invoke, std::size_t closure_bytes) {
  return static_cast<Recorder&>(capture).commit(invoke, closure_bytes);
}

std::size_t checked_input(const char* operation, std::size_t input, std::size_t inputs) {
  if (input >= inputs) {
    fail<ShapeError>(operation, "the rule has ", inputs, " inputs, got input number ", input);
  }
  return input;
}

void throw_empty_handle() {
  fail<TapeError>("pullback",
                  "a handle must come from capture.save or capture.keep, got an empty one");
}

}  // namespace detail

bool Capture::needs(std::size_t input) const {
  const auto& self = static_cast<const detail::Recorder&>(*this);
  return self.edges_[detail::checked_input(self.name_, input, self.edges_.size())] != nullptr;
}

Saved Capture::save(const Tensor& x) {
  auto& self = static_cast<detail::Recorder&>(*this);
  return Saved(&self.save(self.seen_from_outside(x), detail::Packing::never).tensor);
}

Tensor& Capture::hold(const Tensor& x) {
  auto& self = static_cast<detail::Recorder&>(*this);
  return self.hold(self.seen_from_outside(x), detail::Packing::never);
}

void Capture::own(std::unique_ptr<detail::KeptObject> kept) noexcept {
  auto& self = static_cast<detail::Recorder&>(*this);
  kept->next = std::move(self.kept_objects_);
  self.kept_objects_ = std::move(kept);
}

}  // namespace leangrad
