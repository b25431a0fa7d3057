#include "leangrad/core/error.hpp"

#include <new>
#include <string>

namespace leangrad::detail {
namespace {

// A copy shares its message, so it can be thrown when the heap has no room for another.
const OutOfMemory& spare_error = *new OutOfMemory("leangrad: the system refused memory");

}  // namespace

void throw_out_of_memory(std::string_view operation) try {
  throw OutOfMemory(std::string(operation).append(": the system refused memory"));
} catch (const std::bad_alloc&) {
  throw OutOfMemory(spare_error);
}

}  // namespace leangrad::detail
