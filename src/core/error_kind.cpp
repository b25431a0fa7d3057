#include "core/error_kind.hpp"

#include <array>

namespace leangrad::detail {
namespace {

struct Handling {
  bool (*matches)(const std::exception&);
  void (*raise)(const std::string&);
};

template <class... Exceptions>
constexpr std::array<Handling, sizeof...(Exceptions)> handlings_of = {
    Handling{[](const std::exception& e) { return dynamic_cast<const Exceptions*>(&e) != nullptr; },
             [](const std::string& message) { throw Exceptions(message); }}...};

// In the order of ErrorKind.
constexpr auto handlings = handlings_of<ShapeError, TypeError, DomainError, LinalgError, TapeError,
                                        OutOfMemory, DeviceError, FileError, ModelError>;

}  // namespace

ErrorKind kind_of(const std::exception& error) noexcept {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return ErrorKind::memory;
  std::size_t kind = 0;
  while (kind < handlings.size() && !handlings[kind].matches(error)) ++kind;
  return static_cast<ErrorKind>(kind);
}

void throw_as(ErrorKind kind, const std::string& message) {
  if (kind != ErrorKind::other) handlings.at(static_cast<std::size_t>(kind)).raise(message);
}

void rethrow_within(const std::string& place, const Error& error) {
  throw_as(kind_of(error), place + ": " + error.what());
  throw;
}

}  // namespace leangrad::detail
