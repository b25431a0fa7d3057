// It compiles nothing: a cubin is its source, so the disk cache keeps the source of each kernel.
#include <string>

#include <nvrtc.h>

namespace {

std::string& source_of(nvrtcProgram program) { return *reinterpret_cast<std::string*>(program); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}
const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "a simulated error"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int /*count*/, const char* const* /*headers*/,
                               const char* const* /*names*/) {
  *program = reinterpret_cast<nvrtcProgram>(new std::string(source));
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete &source_of(*program);
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcCompileProgram(nvrtcProgram /*program*/, int /*count*/,
                                const char* const* /*options*/) {
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*program*/, std::size_t* size) {
  *size = 1;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*program*/, char* log) {
  *log = '\0';
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  *size = source_of(program).size();
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  source_of(program).copy(cubin, std::string::npos);
  return NVRTC_SUCCESS;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
