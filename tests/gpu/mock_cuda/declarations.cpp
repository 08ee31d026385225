// The runtime declares what it uses of CUDA by itself. This fails to compile if that differs from the
// headers.
#include <cublasLt.h>
#include <cuda.h>

#include <cstddef>
#include <type_traits>

#include "runtime/devices/cublas_api.h"

namespace supple::devices {
namespace {

template <typename Own, typename Theirs>
constexpr bool kPassesAlike =
    sizeof(Own) == sizeof(Theirs) && std::is_pointer_v<Own> == std::is_pointer_v<Theirs>;

template <typename OwnResult, typename... Own, typename TheirResult, typename... Theirs>
constexpr bool are_alike(OwnResult (* /*own*/)(Own...), TheirResult (* /*theirs*/)(Theirs...)) {
  return kPassesAlike<OwnResult, TheirResult> && (kPassesAlike<Own, Theirs> && ...);
}

#define SAME(member, function) static_assert(are_alike(decltype(decltype(member)::call){}, &(function)))

using cublas::Library;
using cuda::Driver;

SAME(Driver::error_text, cuGetErrorString);
SAME(Driver::init, cuInit);
SAME(Driver::device_count, cuDeviceGetCount);
SAME(Driver::device, cuDeviceGet);
SAME(Driver::device_name, cuDeviceGetName);
SAME(Driver::device_memory, cuDeviceTotalMem_v2);
SAME(Driver::device_attribute, cuDeviceGetAttribute);
SAME(Driver::retain_context, cuDevicePrimaryCtxRetain);
SAME(Driver::push_context, cuCtxPushCurrent_v2);
SAME(Driver::pop_context, cuCtxPopCurrent_v2);
SAME(Driver::allocate, cuMemAlloc_v2);
SAME(Driver::free, cuMemFree_v2);
SAME(Driver::upload, cuMemcpyHtoDAsync_v2);
SAME(Driver::download, cuMemcpyDtoHAsync_v2);
SAME(Driver::copy, cuMemcpyDtoDAsync_v2);
SAME(Driver::load_module, cuModuleLoadData);
SAME(Driver::unload_module, cuModuleUnload);
SAME(Driver::find_function, cuModuleGetFunction);
SAME(Driver::launch, cuLaunchKernel);
SAME(Driver::create_stream, cuStreamCreate);
SAME(Driver::destroy_stream, cuStreamDestroy_v2);
SAME(Driver::wait_for_stream, cuStreamSynchronize);
SAME(Driver::follow_event, cuStreamWaitEvent);
SAME(Driver::is_capturing, cuStreamIsCapturing);
SAME(Driver::begin_capture, cuStreamBeginCapture_v2);
SAME(Driver::end_capture, cuStreamEndCapture);
SAME(Driver::create_event, cuEventCreate);
SAME(Driver::destroy_event, cuEventDestroy_v2);
SAME(Driver::record_event, cuEventRecord);
SAME(Driver::wait_for_event, cuEventSynchronize);
SAME(Driver::elapsed, cuEventElapsedTime);
SAME(Driver::instantiate, cuGraphInstantiateWithFlags);
SAME(Driver::launch_graph, cuGraphLaunch);
SAME(Driver::destroy_graph, cuGraphDestroy);
SAME(Driver::destroy_exec, cuGraphExecDestroy);
SAME(Library::create, cublasLtCreate);
SAME(Library::destroy, cublasLtDestroy);
SAME(Library::create_operation, cublasLtMatmulDescCreate);
SAME(Library::destroy_operation, cublasLtMatmulDescDestroy);
SAME(Library::set_operation, cublasLtMatmulDescSetAttribute);
SAME(Library::create_layout, cublasLtMatrixLayoutCreate);
SAME(Library::destroy_layout, cublasLtMatrixLayoutDestroy);
SAME(Library::set_layout, cublasLtMatrixLayoutSetAttribute);
SAME(Library::create_preference, cublasLtMatmulPreferenceCreate);
SAME(Library::destroy_preference, cublasLtMatmulPreferenceDestroy);
SAME(Library::set_preference, cublasLtMatmulPreferenceSetAttribute);
SAME(Library::suggest, cublasLtMatmulAlgoGetHeuristic);
SAME(Library::multiply, cublasLtMatmul);

static_assert(cuda::kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && cuda::kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(cuda::kInvalidImage == CUDA_ERROR_INVALID_IMAGE &&
              cuda::kNoBinaryForGpu == CUDA_ERROR_NO_BINARY_FOR_GPU);
static_assert(cuda::kUnsupportedPtx == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
static_assert(cublas::kInvalidValue == CUBLAS_STATUS_INVALID_VALUE);
static_assert(cublas::kFloat16 == CUDA_R_16F && cublas::kBFloat16 == CUDA_R_16BF);
static_assert(cublas::kAlignmentOfA == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
static_assert(sizeof(cublas::Suggestion) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(cublas::Suggestion, state) == offsetof(cublasLtMatmulHeuristicResult_t, state));

}  // namespace
}  // namespace supple::devices
