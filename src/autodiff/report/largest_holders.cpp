#include "autodiff/report/largest_holders.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <new>
#include <ostream>
#include <string_view>
#include <utility>
#include <vector>

#include "autodiff/report/saved_views.hpp"
#include "autodiff/tape/recording.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_holders = 3;

/// At first one saved buffer, and then all those of entries that are alike.
struct Holder {
  const Storage* storage;
  Entry* entry;
  std::size_t age;
  std::size_t bytes;
  std::size_t buffers = 1;

  // A type is compared as its bytes, since unpacking its shape may allocate.
  auto kind() const {
    return std::pair(std::string_view(entry->name),
                     std::bit_cast<std::array<char, sizeof(ProjectTo)>>(entry->nodes()[0].type));
  }
};

template <class Visit>
void for_each_buffer(const OpenTapes& open, Device device, Visit visit) {
  const auto walk = [&](const Recording& recording) {
    for (Entry* entry = recording.newest(); entry != nullptr; entry = entry->older) {
      for_each_saved(*entry, [&](const View& view) {
        const Storage& storage = *view.storage;
        // A stand-in takes no memory.
        if (view.device == device && storage.symbol == nullptr && storage.bytes != 0)
          visit(storage, *entry);
      });
    }
  };
  for (const SweptTape* swept = SweptTape::innermost; swept != nullptr; swept = swept->outer)
    walk(swept->recording);
  open.for_each(walk);
}

// As in a report, a buffer counts for the oldest entry that holds it.
std::vector<Holder> distinct_buffers(const OpenTapes& open, Device device) {
  std::size_t count = 0;
  for_each_buffer(open, device, [&](const Storage&, Entry&) { ++count; });
  std::vector<Holder> holders;
  holders.reserve(count);
  for_each_buffer(open, device, [&](const Storage& storage, Entry& entry) {
    holders.push_back({&storage, &entry, holders.size(), storage.bytes});
  });
  std::sort(holders.begin(), holders.end(), [](const Holder& a, const Holder& b) {
    return a.storage != b.storage ? std::less()(a.storage, b.storage) : a.age > b.age;
  });
  const auto is_same = [](const Holder& a, const Holder& b) { return a.storage == b.storage; };
  holders.erase(std::unique(holders.begin(), holders.end(), is_same), holders.end());
  return holders;
}

// A loop's entries are small one by one, so those with one operation and shape count together.
void merge_alike(std::vector<Holder>& holders) {
  std::sort(holders.begin(), holders.end(),
            [](const Holder& a, const Holder& b) { return a.kind() < b.kind(); });
  std::size_t kinds = 0;
  for (const Holder& each : holders) {
    if (kinds == 0 || holders[kinds - 1].kind() != each.kind()) {
      holders[kinds++] = each;
    } else {
      holders[kinds - 1].bytes += each.bytes;
      ++holders[kinds - 1].buffers;
    }
  }
  holders.resize(kinds);
}

}  // namespace

void print_largest_holders(std::ostream& out, Device device) try {
  const OpenTapes open;
  std::vector<Holder> holders = distinct_buffers(open, device);
  merge_alike(holders);
  std::sort(holders.begin(), holders.end(), [](const Holder& a, const Holder& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.kind() < b.kind();
  });
  for (std::size_t i = 0; i < std::min(holders.size(), most_holders); ++i) {
    const Holder& each = holders[i];
    const Shape shape = each.entry->nodes()[0].type.shape();
    out << (i == 0 ? "; the largest holders on the tape are " : ", ") << each.entry->name << ' '
        << shape << " with " << each.bytes << " bytes";
    if (each.buffers > 1) out << " in " << each.buffers << " buffers";
  }
} catch (const std::bad_alloc&) {
  // The rest of the message is worth more.
}

}  // namespace leangrad::detail
