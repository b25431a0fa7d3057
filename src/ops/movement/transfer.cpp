// Copies between devices.
#include "autodiff/rules/views.hpp"
#include "core/layout.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/run.hpp"
#include "leangrad/autodiff/apply.hpp"

namespace leangrad {

using namespace detail;

namespace {

struct Transfer {
  static constexpr auto name = "to";
  Device device;

  // What is broadcast is sent once, and stays broadcast.
  Tensor forward(const Tensor& x) const {
    Tensor sent = distinct_view(*Access::view(x));
    const Tensor copy = allocate(name, sent.shape(), x.dtype(), device);
    if (!sent.is_contiguous()) sent = materialise(name, *Access::view(sent));
    run_primitive(primitive::Transfer{}, {sent}, {copy});
    return expand_to(copy, x.shape());
  }

  static auto pullback(Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) {
    return [like = Template(x)](const Tensor& dy) { return dy.to(like.device()); };
  }
};

}  // namespace

Tensor Tensor::to(Device device) const {
  if (view("to").device == device) return *this;
  const Tensor base = unexpanded(*this);
  return expand_to(apply_builtin(Transfer{device}, base.defined() ? base : *this), shape());
}

}  // namespace leangrad
