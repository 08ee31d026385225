// Products as cuBLASLt's manual defines them. With the setting "library_cost" at 0 they beat any kernel, at 9
// they lose, and below 0 there is no algorithm.
#include <cublasLt.h>

#include <cstring>
#include <map>

#include "mock.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
namespace {

/// Each kind of descriptor is one of these.
struct Descriptor {
  cudaDataType type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
  std::map<int, int64_t> attributes = {};

  int64_t get(int attribute) const { return attributes.contains(attribute) ? attributes.at(attribute) : 0; }
  int64_t matrices() const { return std::max<int64_t>(get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT), 1); }
  int64_t place(int64_t matrix, int64_t row, int64_t column) const {
    return (matrix * get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)) + row + (column * pitch);
  }
  bool fits(const void* data) const {
    return pitch >= rows && mock::is_on_device(data, (place(matrices() - 1, rows - 1, columns - 1) + 1) *
                                                         (type == CUDA_R_32F ? 4 : 2));
  }
  float read(const void* data, int64_t at) const {
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[at];
    return type == CUDA_R_16F ? __half2float(static_cast<const __half*>(data)[at])
                              : __bfloat162float(static_cast<const __nv_bfloat16*>(data)[at]);
  }
};

Descriptor& of(void* handle) { return *static_cast<Descriptor*>(handle); }

template <typename Handle>
cublasStatus_t make(Handle* handle, const Descriptor& descriptor = {}) {
  mock::count("descriptors");
  *handle = reinterpret_cast<Handle>(new Descriptor(descriptor));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void* handle) {
  mock::count("descriptors", -1);
  delete &of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* handle, int attribute, const void* value, size_t bytes, bool is_wide) {
  if (bytes != (is_wide ? 8 : 4)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&of(handle).attributes[attribute], value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return make(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F ? make(operation) : CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  return set(operation, attribute, value, bytes, attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  return make(layout, {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), pitch});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return set(layout, attribute, value, bytes, attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return make(preference);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return set(preference, attribute, value, bytes, attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  if (mock::setting("library_cost", 0) < 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (of(preference).get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES) != 16)
    return CUBLAS_STATUS_INTERNAL_ERROR;
  results[0] = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* /*c_data*/,
                              cublasLtMatrixLayout_t /*c_layout*/, void* d_data,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* /*algorithm*/,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const Descriptor a = of(a_layout);
  const Descriptor b = of(b_layout);
  const Descriptor d = of(d_layout);
  const bool turns_a = of(operation).get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T;
  const bool turns_b = of(operation).get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
  const bool has_bias = of(operation).get(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS;
  const auto* bias = reinterpret_cast<const float*>(of(operation).get(CUBLASLT_MATMUL_DESC_BIAS_POINTER));
  const int64_t depth = turns_a ? a.rows : a.columns;
  const bool agrees = (turns_a ? a.columns : a.rows) == d.rows &&
                      (turns_b ? b.rows : b.columns) == d.columns &&
                      (turns_b ? b.columns : b.rows) == depth && a.type == b.type && d.type == CUDA_R_32F;
  if (!agrees || !a.fits(a_data) || !b.fits(b_data) || !d.fits(d_data) ||
      !mock::is_on_device(workspace, workspace_bytes) || *static_cast<const float*>(alpha) != 1 ||
      *static_cast<const float*>(beta) != 0)
    return CUBLAS_STATUS_INVALID_VALUE;
  mock::count("products");
  const CUresult status =
      mock::enqueue(stream, static_cast<float>(mock::setting("library_cost", 0)) - 1.5F, [=] {
        for (int64_t i = 0; i < d.matrices() * d.rows * d.columns; ++i) {
          const int64_t matrix = i / d.rows / d.columns;
          const int64_t row = i % d.rows;
          const int64_t column = i / d.rows % d.columns;
          float sum = has_bias ? bias[row] : 0;
          for (int64_t k = 0; k < depth; ++k) {
            sum += a.read(a_data, turns_a ? a.place(matrix, k, row) : a.place(matrix, row, k)) *
                   b.read(b_data, turns_b ? b.place(matrix, column, k) : b.place(matrix, k, column));
          }
          static_cast<float*>(d_data)[d.place(matrix, row, column)] = sum;
        }
      });
  return status == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
