// A program's machine code and its PTX are both its source, which the mock of the driver compiles.
#include <nvrtc.h>

#include <cstring>
#include <string>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
struct _nvrtcProgram {
  std::string source;
};

namespace {

template <typename T>
nvrtcResult give(T* place, T value) {
  *place = value;
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "a mock's error"; }
nvrtcResult nvrtcVersion(int* major, int* minor) { return give(major, *minor = 0); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return give(count, 3); }
nvrtcResult nvrtcGetSupportedArchs(int* known) {
  for (const int capability : {75, 80, 90}) *known++ = capability;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int /*count*/,
                               const char* const* /*headers*/, const char* const* /*names*/) {
  return give(program, new _nvrtcProgram{source});
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcCompileProgram(nvrtcProgram /*program*/, int /*count*/, const char* const* /*options*/) {
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*program*/, size_t* size) { return give(size, size_t{1}); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*program*/, char* log) { return give(log, '\0'); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return give(size, program->source.size() + 1);
}
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* text) {
  std::memcpy(text, program->source.c_str(), program->source.size() + 1);
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return nvrtcGetPTXSize(program, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) { return nvrtcGetPTX(program, code); }
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
