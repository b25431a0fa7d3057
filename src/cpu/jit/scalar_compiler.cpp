#include "cpu/jit/scalar_compiler.hpp"

#include <algorithm>

#include "cpu/jit/executable.hpp"
#include "cpu/jit/functions.hpp"
#include "cpu/jit/straight_line.hpp"

namespace leangrad::detail {
namespace {

class CpuScalarCompiler final : public ScalarCompiler {
 public:
  std::optional<std::int64_t> work_for_each(const Program& program) const override {
    const Code& code = code_of(program.expanded(0));
    if (code.has_lookup) return std::nullopt;
    return code.steps.size() + code.inputs;
  }

  void add(const Program& program, DType dtype, const Shape& space, Fold fold,
           std::span<const SmallArray> reads, std::span<const SmallArray> writes) override {
    line_->add(program, dtype, space, fold, reads, writes);
  }

  void end_function() override {
    entries_.push_back(code_.size());
    room_ = std::max(room_, assemble_straight_line(std::move(*line_).finish(), code_));
    line_ = std::make_unique<StraightLine>();
  }

  ScalarFunctions finish() override {
    const auto pages = std::make_shared<const Executable>(code_);
    ScalarFunctions made{{}, room_, pages};
    for (const std::size_t entry : entries_)
      made.functions.push_back(pages->function_at<ScalarFunctions::Function>(entry));
    return made;
  }

 private:
  std::unique_ptr<StraightLine> line_ = std::make_unique<StraightLine>();
  std::vector<std::uint8_t> code_;
  std::vector<std::size_t> entries_;
  std::size_t room_ = 0;
};

}  // namespace

std::unique_ptr<ScalarCompiler> make_scalar_compiler() {
  return Executable::is_available() ? std::make_unique<CpuScalarCompiler>() : nullptr;
}

}  // namespace leangrad::detail
