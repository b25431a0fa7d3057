#include "cuda/runtime/nvrtc.hpp"

#include <array>
#include <functional>
#include <vector>

#include "core/fail.hpp"
#include "core/scope_exit.hpp"
#include "cuda/runtime/api.hpp"

namespace leangrad::detail::gpu {
namespace {

// Without contraction a value rounds the same in every kernel that computes it.
constexpr std::array fixed_options = {"--std=c++20", "--device-as-default-execution-space",
                                      "--fmad=false", "--minimal", "--ptxas-options=--verbose"};

constexpr std::array standard_headers = {"algorithm", "array",   "cmath", "cstddef",
                                         "cstdint",   "cstring", "limits"};

std::string architecture_option(int architecture) {
  return "--gpu-architecture=sm_" + std::to_string(architecture);
}

nvrtcProgram new_program(const char* operation, const std::string& source) {
  std::vector<const char*> names(standard_headers.begin(), standard_headers.end());
  std::vector<const char*> texts(names.size(), "#include \"cuda/device/standard.cuh\"\n");
  for (const auto& [name, text] : device_headers()) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  check(operation, nvrtc(operation).nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                                       static_cast<int>(names.size()), texts.data(),
                                                       names.data()));
  return program;
}

}  // namespace

Compiled compile_source(const char* operation, const std::string& source, int architecture) {
  const Nvrtc& api = nvrtc(operation);
  nvrtcProgram program = new_program(operation, source);
  const ScopeExit destroy([&] { api.nvrtcDestroyProgram(&program); });
  const auto read = [&](auto get_size, auto get) {
    std::size_t size = 0;
    check(operation, get_size(program, &size));
    std::string bytes(size, '\0');
    check(operation, get(program, bytes.data()));
    return bytes;
  };

  const std::string target = architecture_option(architecture);
  std::vector<const char*> options(fixed_options.begin(), fixed_options.end());
  options.push_back(target.c_str());
  const nvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  std::string log = read(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  std::erase(log, '\0');
  if (result != NVRTC_SUCCESS) {
    fail<DeviceError>(operation, "NVRTC cannot compile a kernel for sm_", architecture, " (",
                      api.nvrtcGetErrorString(result), "): ", log);
  }
  return {read(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN), std::move(log)};
}

std::string identity_of(const char* operation, const std::string& source, int architecture) {
  static const std::string common = [&] {
    int major = 0;
    int minor = 0;
    check(operation, nvrtc(operation).nvrtcVersion(&major, &minor));
    std::string headers;
    for (const auto& [name, text] : device_headers()) headers.append(name).append(text);
    std::string made = "NVRTC " + std::to_string(major * 100 + minor) + ", headers " +
                       std::to_string(std::hash<std::string>()(headers));
    for (const char* option : fixed_options) made.append(" ").append(option);
    return made;
  }();
  return common + ' ' + architecture_option(architecture) + '\n' + source;
}

std::string source_of_written(std::string_view name) {
  return std::string(
             "#include \"cuda/device/kernels.hpp\"\n"
             "using namespace leangrad::detail::gpu;\n"
             "KERNEL(ForEach<")
      .append(name)
      .append(
          ">) {\n"
          "  const Index stride = Index{gridDim.x} * blockDim.x;\n"
          "  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < a.count; i += "
          "stride)\n"
          "    a.kernel(i);\n"
          "}\n");
}

}  // namespace leangrad::detail::gpu
