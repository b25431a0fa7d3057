#include "kernel/backend.hpp"

#include "cpu/jit/executable.hpp"
#include "cpu/pointwise/executor.hpp"
#include "cpu/pointwise/one_element.hpp"
#include "cpu/pointwise/short_path.hpp"
#include "cpu/regions/compiler.hpp"

namespace leangrad::detail {
namespace {

class CpuBackend final : public Backend {
 public:
  bool pointwise(const Launch& launch) const override {
    const Code& code = code_of(*launch.program);
    Verdict verdict =
        launch.numel == 1 && launch.dtype == f64 ? try_one_element(launch, code) : Verdict::not_run;
    if (verdict == Verdict::not_run) verdict = try_short_path(launch, code);
    return verdict == Verdict::not_run ? execute_in_tiles(launch, code)
                                       : verdict == Verdict::passed;
  }

  void run(const Primitive& primitive, Views reads, Views writes) const override {
    std::visit([&](const auto& each) { each.on_cpu(reads, writes); }, primitive);
  }

  std::size_t workspace_bytes(const Launch& launch) const override {
    return workspace_in_tiles(launch, code_of(*launch.program));
  }

  // Their panels are on the stack or the heap, and no storage.
  std::size_t workspace_bytes(const Primitive& /*primitive*/, Views /*reads*/) const override {
    return 0;
  }

  std::unique_ptr<RegionCompiler> region_compiler() const override {
    return Executable::is_available() ? make_region_compiler() : nullptr;
  }
};

constexpr CpuBackend on_cpu;

}  // namespace

const Backend& cpu_backend() { return on_cpu; }

}  // namespace leangrad::detail
