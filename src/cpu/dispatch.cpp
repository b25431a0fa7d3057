#include "cpu/dispatch.hpp"

#include <cstdlib>
#include <string>

#include "core/fail.hpp"
#include "core/once.hpp"
#include "cpu/pointwise/cell.hpp"
#include "cpu/pointwise/portable_kernels.hpp"
#include "leangrad/cpu/runtime.hpp"

extern "C" {
void leangrad_kernels_baseline(leangrad::detail::Kernels* table);
void leangrad_kernels_avx2(leangrad::detail::Kernels* table);
void leangrad_kernels_avx512(leangrad::detail::Kernels* table);
}

namespace leangrad {
namespace detail {
namespace {

struct InstructionSet {
  std::string_view name;
  void (*fill)(Kernels*);
};

#ifdef LEANGRAD_WIDE_KERNELS
void fill_for_avx512(Kernels* table) {
  leangrad_kernels_avx2(table);
  leangrad_kernels_avx512(table);
}
#endif

std::vector<InstructionSet> supported_sets() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return {};
#endif
  std::vector<InstructionSet> sets = {{"baseline", leangrad_kernels_baseline}};
#ifdef LEANGRAD_WIDE_KERNELS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) {
    return sets;
  }
  sets.push_back({"avx2", leangrad_kernels_avx2});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back({"avx512", fill_for_avx512});
  }
#endif
  return sets;
}

InstructionSet choose_set() {
  const std::vector<InstructionSet> sets = supported_sets();
  if (sets.empty()) {
    fail<DeviceError>("cpu", "the processor must have SSE4.2, and this one does not");
  }
  const char* wanted = std::getenv("LEANGRAD_ISA");
  if (wanted == nullptr || *wanted == '\0') return sets.back();

  std::string names;
  for (const InstructionSet& set : sets) {
    if (set.name == wanted) return set;
    names.append(names.empty() ? "" : ", ").append(set.name);
  }
  fail<DeviceError>("cpu", "LEANGRAD_ISA must be one that this machine runs (", names, "), got '",
                    wanted, "'");
}

struct Chosen {
  explicit Chosen(const InstructionSet& set) : name(set.name) {
    set.fill(&kernels);
    add_portable_kernels(kernels);
  }
  std::string_view name;
  Kernels kernels = {};
};

const Chosen& chosen() {
  return once([] { return Chosen(choose_set()); });
}

}  // namespace

const TypedKernels& kernels_for(DType dtype) {
  const Kernels& kernels = chosen().kernels;
  if (dtype == f64) return kernels.f64;
  return dtype == f32 ? kernels.f32 : kernels.i64;
}

bool kernels_have_fma() { return instruction_set() != "baseline"; }

}  // namespace detail

std::string_view instruction_set() { return detail::chosen().name; }

std::vector<std::string_view> available_instruction_sets() {
  std::vector<std::string_view> names;
  for (const detail::InstructionSet& set : detail::supported_sets()) names.push_back(set.name);
  return names;
}

}  // namespace leangrad
