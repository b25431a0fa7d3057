// The laws whose parameters have axes of their own, so that their work is not all pointwise.
#pragma once

#include <vector>

#include "distributions/validation.hpp"

namespace leangrad::detail {

using Tensors = std::vector<Tensor>;

/// It masks, validates and casts, so that its subclasses compute with clean tensors of one dtype.
class JointLaw : public Law {
 public:
  const Held* parameter(std::string_view wanted) const final;
  Tensor log_prob(const Batch& batch, const Point& x, const Extent& extent) const final;
  Tensor sample(const Batch& batch, const Request& request) const final;
  Tensor statistic(const Batch& batch, Statistic which) const override;

  /// Valid, without repeats, and harmless wherever the mask hides them.
  Tensors parameters(const Batch& batch, DType as) const;

 protected:
  struct Array {
    const char* name;
    Held given;
    Shape inner;  // What a number, or an axis of size 1, is expanded to.
    Domain domain;
    bool is_matrix = false;  // Whether the identity is harmless in its place, and not ones.
  };

  using Law::Law;

  /// The size of an axis of a parameter, counted from its end.
  std::int64_t size_of(const char* parameter, const Tensor& x, int axis,
                       std::int64_t least = 0) const;
  void add(Array array);

  /// Checks what the domains of single elements do not cover.
  virtual void validate(const Tensors& /*p*/) const {}
  virtual void admit(Admission& admission, const Tensor& x, const Tensors& p,
                     Validation validation) const;

  /// The log-probability of each event. `logs` is the one of Point that logs_in() picks, if any.
  virtual Tensor terms(const Tensor& x, const Tensor& logs, const Tensors& p) const = 0;
  virtual const Tensor& logs_in(const Point& x) const { return x.log; }
  /// Their total. One number from many values and few parameters keeps only its gradient.
  virtual Tensor total_of(const Tensor& x, const Tensor& logs, const Tensors& p,
                          const Admission& admission, const Extent& extent) const;

  virtual Tensor draw(Generator& generator, const Shape& shape, const Tensors& p) const = 0;
  virtual Tensor mean(const Tensors& p) const = 0;
  virtual Tensor variance(const Tensors& p) const = 0;
  virtual Tensor entropy(const Tensors& p) const = 0;

  /// Whether the gradients of those tensors that are tracked are much smaller than the terms.
  bool keeps_only_gradients(const Tensors& inputs, const Extent& extent) const;

 private:
  std::vector<Array> arrays_;
};

}  // namespace leangrad::detail
