#include "distributed/group.hpp"

#include <array>
#include <bit>

#include "core/error_kind.hpp"
#include "core/fail.hpp"
#include "core/scope_exit.hpp"
#include "leangrad/core/creation.hpp"

namespace leangrad::detail {
namespace {

void mix(std::uint64_t& hash, std::uint64_t word) {
  hash = (std::rotl(hash, 29) ^ word) * 0x9E3779B97F4A7C15U + 1;
}

std::uint64_t hash_of_elements(const std::vector<Tensor>& tensors) {
  std::uint64_t hash = 0;
  for (const Tensor& x : tensors) {
    for (const double each : x.to_vector()) mix(hash, std::bit_cast<std::uint64_t>(each));
  }
  return hash;
}

std::uint64_t hash_of_layouts(const std::vector<Tensor>& tensors) {
  std::uint64_t hash = 0;
  for (const Tensor& x : tensors) {
    mix(hash, static_cast<std::uint64_t>(x.dtype()) << 8U | x.shape().size());
    for (const std::int64_t size : x.shape()) mix(hash, size);
  }
  return hash;
}

std::vector<double> packed(const char* name, const std::vector<Tensor>& terms) {
  std::vector<double> all;
  for (const Tensor& x : terms) {
    if (!is_floating_point(view_of(name, x).dtype))
      fail<TypeError>(name, "it sums f32 or f64, got ", x.dtype());
    if (x.requires_grad()) {
      fail<TapeError>(name,
                      "a tracked tensor must be an input of the function that is summed, or else "
                      "its gradient would cover only one rank");
    }
    all.resize(all.size() + x.numel());
    read_elements(name, x, f64, all.data() + all.size() - x.numel());
  }
  return all;
}

bool is_rejection(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return depends_on_values(error);
  } catch (...) {
    return false;
  }
}

}  // namespace

// The rank that failed keeps its own exception. The others get one of the same type.
std::exception_ptr Group::share(const std::exception_ptr& own, int root) {
  std::array<char, 1024> notice{};  // The kind, and then the message.
  const auto write = [&](ErrorKind kind, std::string_view message) {
    notice[0] = static_cast<char>(kind);
    message.copy(&notice[1], notice.size() - 2);
  };
  try {
    if (rank() == root) std::rethrow_exception(own);
  } catch (const std::exception& error) {
    write(kind_of(error), error.what());
  } catch (...) {
    write(ErrorKind::other, "an exception that is no std::exception");
  }
  transport_->broadcast(notice, root);
  if (rank() == root) return own;
  try {
    const std::string message = "rank " + std::to_string(root) + ": " + &notice[1];
    throw_as(static_cast<ErrorKind>(notice[0]), message);
    throw DistributedError(message);
  } catch (...) {
    return std::current_exception();
  }
}

void Group::meet(const char* name, const Intent& intent) {
  // The maximum of ~x gives the minimum of x. Ranks count from the last, so that the first wins;
  // but a failure that a sampler would only count as a rejection must not hide a worse one.
  const auto call = static_cast<std::int64_t>(intent.call);
  const auto inputs = static_cast<std::int64_t>(intent.inputs);
  const auto layout = static_cast<std::int64_t>(intent.layout);
  const std::int64_t self = size() - rank();
  const std::int64_t failed = !intent.failure                ? 0
                              : is_rejection(intent.failure) ? self
                                                             : self + size();
  const bool leaves = intent.call == Call::leave;
  std::array<std::int64_t, 8> all = {call,   ~call,   inputs, ~inputs,
                                     layout, ~layout, failed, leaves ? self : 0};
  transport_->maximum(all, leaves && std::uncaught_exceptions() > 0);
  const auto differs = [&](std::size_t i) { return all[i] != ~all[i + 1]; };

  std::exception_ptr failure;
  if (all[6] != 0)
    failure = share(intent.failure, static_cast<int>((2 * size() - all[6]) % size()));
  has_ended_ = all[7] != 0;
  if (has_ended_ || differs(0)) {
    cause_ = failure;
    parting_ = has_ended_ ? "rank " + std::to_string(size() - all[7]) + " has left"
                          : "every rank must make the same calls, but one has ended its work";
    if (!failure || intent.call == Call::sum) fail<DistributedError>(name, parting_);
  }
  if (failure) std::rethrow_exception(failure);
  if (differs(2)) fail<DistributedError>(name, "the inputs must be the same on every rank");
  if (differs(4))
    fail<DistributedError>(name, "every rank must give the same shapes, and track the same inputs");
}

void Group::require_ready(const char* name) const {
  if (std::this_thread::get_id() != owner_)
    fail<DistributedError>(name, "a Communicator must be used from the thread that made it");
  if (!parting_.empty()) fail<DistributedError>(name, parting_);
  if (is_in_sum_) fail<DistributedError>(name, "the function that is summed must not communicate");
}

std::vector<Tensor> Group::sum(const char* name, const std::vector<Tensor>& inputs,
                               const Opaque& function) {
  require_ready(name);
  Intent intent{Call::sum};
  std::vector<Tensor> terms;
  std::vector<double> all;
  try {
    is_in_sum_ = true;
    const ScopeExit done([&] { is_in_sum_ = false; });
    intent.inputs = hash_of_elements(inputs);
    terms = function(inputs);
    all = packed(name, terms);
    intent.layout = hash_of_layouts(terms);
  } catch (...) {
    intent.failure = std::current_exception();
  }
  meet(name, intent);
  transport_->sum(all);
  std::span<const double> rest = all;
  for (Tensor& x : terms) {
    x = tensor(rest.first(x.numel()), x.shape(), {x.dtype(), x.device()});
    rest = rest.subspan(x.numel());
  }
  return terms;
}

void Group::together(const std::function<void()>& work) {
  require_ready("together");
  if (is_in_work_) return work();
  is_in_work_ = true;
  const ScopeExit done([&] {
    is_in_work_ = false;
    if (!has_ended_) parting_.clear();
    cause_ = nullptr;
  });
  Intent intent{Call::end_of_work};
  try {
    work();
  } catch (...) {
    intent.failure = std::current_exception();
  }
  if (cause_) std::rethrow_exception(cause_);
  require_ready("together");
  meet("together", intent);
}

void Group::leave() noexcept {
  try {
    if (!has_ended_) meet("all_reduce", {Call::leave});
  } catch (...) {
    // It always throws, to say that this rank has left.
  }
  has_ended_ = true;
  if (parting_.empty()) parting_ = "it has left";
}

}  // namespace leangrad::detail
