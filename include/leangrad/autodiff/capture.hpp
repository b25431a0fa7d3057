/// @file
/// How a rule's pullback keeps what it needs from the forward pass.
///
/// A pullback closure must be trivially copyable, so it cannot own a tensor. It asks a Capture to
/// hold one, and captures the handle. The tape therefore knows of every byte, and can report it.
/// @code
/// struct Cube {
///   static constexpr auto name = "cube";
///   lg::Tensor forward(const lg::Tensor& x) const { return x * x * x; }
///   auto pullback(lg::Capture& capture, const lg::Tensor& x, const lg::Tensor&) const {
///     return [x = capture.save(x)](const lg::Tensor& dy) { return 3.0 * dy * *x * *x; };
///   }
/// };
/// @endcode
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
  std::size_t box_bytes = 0;     // Of the block that holds this header and the object.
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
  /// @throws TapeError If the handle is empty.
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

/// Holds tensors and other objects on the tape for a rule's closure. A rule's `pullback` gets one
/// as its first argument.
class Capture {
 public:
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// Whether an input needs a gradient on this tape. Ask it, to save only what will be used.
  /// @param input Its position among the inputs of apply(), from 0. A vector counts as its
  ///   elements.
  /// @throws ShapeError If the rule has no such input.
  bool needs(std::size_t input) const;

  /// Holds a tensor for as long as the closure lives, and counts it in MemoryUse::saved_bytes.
  ///
  /// It shares the storage. Only a view of a small part of a buffer is copied, so that it does not
  /// keep the rest alive. A large tensor that is a cheap pointwise function of others may be kept
  /// as that formula, and computed again, to the same bits, just before the closure runs. So use
  /// the handle only in this `pullback` and in its closure.
  Saved save(const Tensor& x);

  /// @cond
  Tensor& hold(const Tensor& x);  // Never a formula, so a pullback may move it out to free it.
  /// @endcond

  /// Holds a tensor if `wanted`, and otherwise gives an empty handle.
  Saved save_if(bool wanted, const Tensor& x) { return wanted ? save(x) : Saved(); }

  /// Holds any other object, and counts it in MemoryUse::closure_bytes.
  /// @param object It must have no tensor in it, and a standard container of tensors does not
  ///   compile. The elements of a vector or a string are counted.
  /// @param owned_bytes Any other memory that it owns. testing::check_rule() fails a rule whose
  ///   objects own more than was counted.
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
    box->box_bytes = sizeof(Box);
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
