#pragma once

#include <array>

#include "runtime/devices/cuda_api.h"

// The part of cuBLASLt that Supple uses. A test compares it with cublasLt.h.
namespace supple::devices::cublas {

using Status = int;
struct Handle;
struct Operation;
struct Layout;
struct Preference;

struct Algorithm {
  std::array<std::uint64_t, 8> data;
};

struct Suggestion {
  Algorithm algorithm;
  size_t workspace_bytes;
  Status state;
  float waves;
  std::array<int, 4> reserved;
};

constexpr Status kInvalidValue = 7;
constexpr Status kNotSupported = 15;
constexpr int kFloat32 = 0;
constexpr int kFloat16 = 2;
constexpr int kBFloat16 = 14;
/// Full float32, without TF32's rounding.
constexpr int kComputeFloat32 = 68;
// The attributes of an Operation, and their values.
constexpr int kTransposesA = 3;
constexpr int kTransposesB = 4;
constexpr int kEpilogue = 7;
constexpr int kBiasPointer = 8;
constexpr std::uint32_t kEpilogueBias = 4;
// Those of a Layout.
constexpr int kBatchCount = 5;
constexpr int kBatchStride = 6;
// Those of a Preference. The alignments of B, C and D follow that of A.
constexpr int kMostWorkspace = 1;
constexpr int kAlignmentOfA = 5;

struct Library {
  SharedLibrary library;
  Imported<Status(Handle**)> create{library, "cublasLtCreate"};
  Imported<Status(Handle*)> destroy{library, "cublasLtDestroy"};
  Imported<Status(Operation**, int, int)> create_operation{library, "cublasLtMatmulDescCreate"};
  Imported<Status(Operation*)> destroy_operation{library, "cublasLtMatmulDescDestroy"};
  Imported<Status(Operation*, int, const void*, size_t)> set_operation{library,
                                                                       "cublasLtMatmulDescSetAttribute"};
  Imported<Status(Layout**, int, std::uint64_t, std::uint64_t, std::int64_t)> create_layout{
      library, "cublasLtMatrixLayoutCreate"};
  Imported<Status(Layout*)> destroy_layout{library, "cublasLtMatrixLayoutDestroy"};
  Imported<Status(Layout*, int, const void*, size_t)> set_layout{library, "cublasLtMatrixLayoutSetAttribute"};
  Imported<Status(Preference**)> create_preference{library, "cublasLtMatmulPreferenceCreate"};
  Imported<Status(Preference*)> destroy_preference{library, "cublasLtMatmulPreferenceDestroy"};
  Imported<Status(Preference*, int, const void*, size_t)> set_preference{
      library, "cublasLtMatmulPreferenceSetAttribute"};
  Imported<Status(Handle*, Operation*, Layout*, Layout*, Layout*, Layout*, Preference*, int, Suggestion*,
                  int*)>
      suggest{library, "cublasLtMatmulAlgoGetHeuristic"};
  Imported<Status(Handle*, Operation*, const void*, const void*, Layout*, const void*, Layout*, const void*,
                  const void*, Layout*, void*, Layout*, const Algorithm*, void*, size_t, cuda::Stream*)>
      multiply{library, "cublasLtMatmul"};
};

}  // namespace supple::devices::cublas
