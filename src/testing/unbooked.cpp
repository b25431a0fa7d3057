// C++ cannot look inside an object. So each is weighed, by the memory that destroying it gives
// back.
#include "testing/unbooked.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include "autodiff/tape/kept_object_observer.hpp"
#include "core/memory/allocator.hpp"
#include "core/text.hpp"

// A sanitizer brings its own heap, and this function with it.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace leangrad::detail {
namespace {

constexpr std::int64_t least_hidden_bytes = 1 << 10;
constexpr std::int64_t least_leaked_bytes = 16 << 10;

std::int64_t heap_in_use() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
  }
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
#else
  return 0;
#endif
}

// What has been taken since it was made.
class Growth {
 public:
  std::int64_t of_storage() const { return storage_.net_bytes(); }
  std::int64_t of_heap() const { return heap_in_use() - heap_; }

 private:
  ThreadUsage storage_;
  std::int64_t heap_ = heap_in_use();
};

std::string weigh(const char* rule, std::unique_ptr<KeptObject> object) {
  const auto booked = static_cast<std::int64_t>(object->bytes);
  const auto stated = static_cast<std::int64_t>(object->stated_bytes);
  const Growth growth;
  object.reset();
  if (const std::int64_t held = -growth.of_storage(); held > stated) {
    return text_of("The rule ", rule, " keeps an object with ", held,
                   " bytes of tensors in it, which the ledger did not book. Use capture.save, and "
                   "keep the handles that it returns.");
  }
  // Small blocks, such as the nodes of a map, take several times what they were asked to hold.
  const std::int64_t overhead = std::min<std::int64_t>(3 * booked, 256 << 10);
  if (const std::int64_t held = -growth.of_heap(); held > booked + overhead + least_hidden_bytes) {
    return text_of("The rule ", rule, " keeps an object that owns ", held,
                   " bytes, which the ledger did not book; it booked ", booked,
                   ". State them as the second argument of capture.keep.");
  }
  return {};
}

std::string record_and_weigh(const Trial& trial) {
  const Growth growth;
  std::vector<KeptObjectObserver::OfRule> rules;
  {
    const KeptObjectObserver collecting(rules);
    trial.record();
  }
  if (rules.empty()) return {};

  std::string failure;
  for (auto& [name, list] : rules) {
    while (std::unique_ptr<KeptObject> object = std::move(list)) {
      list = std::move(object->next);
      std::string found = weigh(name, std::move(object));
      if (failure.empty()) failure = std::move(found);
    }
  }
  rules = std::vector<KeptObjectObserver::OfRule>();
  if (!failure.empty() || (growth.of_storage() <= 0 && growth.of_heap() < least_leaked_bytes)) {
    return failure;
  }
  return text_of("Each call leaves ", std::max(growth.of_storage(), growth.of_heap()),
                 " bytes that the ledger did not book, and that outlast the tape. A closure cannot "
                 "own what it points to; use capture.save or capture.keep.");
}

}  // namespace

// The heap is shared with caches and with other threads, so only what happens every time counts.
std::string find_unbooked_memory(const Trial& trial) {
  constexpr int runs = 4;
  std::string failure = record_and_weigh(trial);
  for (int run = 1; run < runs && !failure.empty(); ++run) failure = record_and_weigh(trial);
  return failure;
}

}  // namespace leangrad::detail
