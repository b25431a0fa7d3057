/// @file
/// The only way for a pullback to hold more than plain values. The tape books all of it.
#pragma once

#include <climits>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/core/tensor.hpp"
#include "leangrad/core/tree_walk.hpp"

namespace leangrad {

class Capture;

namespace detail {

class Recorder;

[[noreturn]] void throw_empty_handle();

/// An object that a tape entry owns.
struct KeptObject {
  virtual ~KeptObject() = default;
  std::size_t bytes = 0;
  std::size_t stated_bytes = 0;  // The part of them that the rule stated.
  std::unique_ptr<KeptObject> next;
};

template <class T>
std::size_t heap_bytes_of(const T& object) {
  if constexpr (requires { object.data() + object.capacity(); }) {
    return object.capacity() * sizeof(*object.data());
  } else if constexpr (std::is_same_v<T, std::vector<bool>>) {
    return object.capacity() / CHAR_BIT;
  } else {
    return 0;
  }
}

}  // namespace detail

/// A handle to something that the tape holds for as long as the pullback that captured it.
template <class T>
class Kept {
 public:
  /// A handle to nothing. Using it throws TapeError.
  Kept() = default;

  /// The object.
  const T& operator*() const {
    if (object_ == nullptr) detail::throw_empty_handle();
    return *object_;
  }
  /// A member of the object.
  const T* operator->() const { return &**this; }
  /// Whether it refers to an object.
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  friend class Capture;
  explicit Kept(const T* object) : object_(object) {}

  const T* object_ = nullptr;
};

/// A handle to a saved tensor.
using Saved = Kept<Tensor>;

/// What a rule's `pullback` builds its closure with.
class Capture {
 public:
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// Whether an input needs a gradient on this tape. A vector of inputs counts as its elements.
  bool needs(std::size_t input) const;

  /// Holds a tensor. A view of a small part of a buffer is copied, so that it does not pin it.
  Saved save(const Tensor& x) { return Saved(&hold(x)); }

  /// @cond
  Tensor& hold(const Tensor& x);  // The same, for a pullback that moves it out to free it early.
  /// @endcond

  /// Holds a tensor if `wanted`, and otherwise gives an empty handle.
  Saved save_if(bool wanted, const Tensor& x) { return wanted ? save(x) : Saved(); }

  /// Holds any object that has no tensor in it, and books it among the closure bytes.
  /// The elements of a vector or a string are counted. State any other memory that it owns, as
  /// `owned_bytes`. A standard container of tensors does not compile, and testing::check_rule()
  /// fails a rule whose objects own more than was booked.
  template <class T>
  Kept<T> keep(T object, std::size_t owned_bytes = 0) {
    static_assert(!detail::holds_tensor<T>,
                  "leangrad: capture.keep would hide a Tensor from the ledger. Use "
                  "capture.save(tensor), and keep the handles that it returns.");
    struct Box final : detail::KeptObject {
      explicit Box(T&& kept) : object(std::move(kept)) {}
      T object;
    };
    auto box = std::make_unique<Box>(std::move(object));
    box->bytes = sizeof(T) + detail::heap_bytes_of(box->object) + owned_bytes;
    box->stated_bytes = owned_bytes;
    const Kept<T> handle(&box->object);
    own(std::move(box));
    return handle;
  }

 private:
  friend class detail::Recorder;
  Capture() = default;
  ~Capture() = default;

  void own(std::unique_ptr<detail::KeptObject> kept) noexcept;
};

}  // namespace leangrad
