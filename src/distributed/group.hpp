// Every collective call starts with one exchange of a fixed size, in which each rank says what it
// is about to do, or why it cannot. So ranks that are at different calls still meet.
#pragma once

#include <exception>
#include <string>
#include <thread>

#include "leangrad/autodiff/apply.hpp"
#include "leangrad/distributed/communicator.hpp"

namespace leangrad::detail {

class Group {
 public:
  explicit Group(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {
    transport_->leave = [this] { leave(); };
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }

  /// The sums over the ranks of `function(inputs)`.
  std::vector<Tensor> sum(const char* name, const std::vector<Tensor>& inputs,
                          const Opaque& function);
  void together(const std::function<void()>& work);
  void leave() noexcept;

 private:
  enum class Call : std::uint8_t { sum, end_of_work, leave };

  struct Intent {
    Call call;
    std::exception_ptr failure = nullptr;
    std::uint64_t inputs = 0;  // Hashes, which must agree.
    std::uint64_t layout = 0;
  };

  void meet(const char* name, const Intent& intent);
  std::exception_ptr share(const std::exception_ptr& own, int root);
  void require_ready(const char* name) const;

  std::unique_ptr<Transport> transport_;
  const std::thread::id owner_ = std::this_thread::get_id();
  std::string parting_;       // While there is this reason, a call throws, and exchanges nothing.
  std::exception_ptr cause_;  // What together() then throws, if a rank failed.
  bool has_ended_ = false;
  bool is_in_work_ = false;
  bool is_in_sum_ = false;
};

}  // namespace leangrad::detail
