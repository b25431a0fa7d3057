/// @file
/// The exceptions.
///
/// A message names the operation, what it requires and what it got. After an exception, tapes and
/// the allocator are still usable, and nothing has leaked.
///
/// Three causes apply to any operation, so the reference does not repeat them: an undefined tensor
/// or tensors on different devices throw TypeError, a refused allocation throws OutOfMemory, and a
/// tracked tensor that is used on another thread than its tape's throws TapeError.
#pragma once

#include <new>
#include <stdexcept>
#include <string_view>

namespace leangrad {

/// The base of every exception that the library throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A shape, axis, index or size that the operation cannot take.
class ShapeError : public Error {
 public:
  using Error::Error;
};

/// A dtype or device that the operation cannot take, or an undefined tensor.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// A value outside the set on which the operation is defined.
class DomainError : public Error {
 public:
  using Error::Error;
};

/// A matrix that cannot be factored.
class LinalgError : public Error {
 public:
  using Error::Error;
};

/// A use of a tape that would give a wrong derivative.
class TapeError : public Error {
 public:
  using Error::Error;
};

/// An allocation that the memory limit or the system refused. It takes the place of
/// `std::bad_alloc`.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A device or instruction set that is not available.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be read or written, or that is not what it should be.
class FileError : public Error {
 public:
  using Error::Error;
};

/// A model or a guide whose sites do not fit together, or do not suit the algorithm.
class ModelError : public Error {
 public:
  using Error::Error;
};

namespace detail {

/// What an entry point does when it catches `std::bad_alloc`. It works with a full heap.
[[noreturn]] void throw_out_of_memory(std::string_view operation);

}  // namespace detail
}  // namespace leangrad
