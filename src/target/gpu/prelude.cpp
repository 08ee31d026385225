// All that differs between the dialects, but for the heads of kernels and the names of math functions.
#include "target/gpu/source.h"

namespace supple::gpu {
namespace {

constexpr std::string_view kOpenCl = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define FUNCTION static inline
#define GLOBAL global
#define SHARED local
#define DECLARE_SHARED(type, name, count) local type name[count] __attribute__((aligned(16)))
#define THREAD ((int)get_local_id(0))
#define BLOCK ((long)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define AS(type, value) as_##type(value)
#define CLAIM(word, value) (atomic_cmpxchg((global int*)(word), 0, value) == 0)
#define STORE(type, address, value) (*(global type*)(address) = (value))
#define make_uint2 (uint2)
#define make_uint4 (uint4)
#define make_float4 (float4)
#define as_schar as_char
typedef char schar;

FUNCTION int dot_mixed(int a, int b) {
  const int4 products = convert_int4(as_uchar4(a)) * convert_int4(as_char4(b));
  return products.x + products.y + products.z + products.w;
}
)";

constexpr std::string_view kCuda = R"(#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED
#define DECLARE_SHARED(type, name, count) __shared__ __align__(16) type name[count]
#define THREAD ((int)threadIdx.x)
#define BLOCK ((long)blockIdx.x)
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define AS(type, value) same_bits<type>(value)
#define CLAIM(word, value) (atomicCAS((int*)(word), 0, value) == 0)
// A plain assignment may be split into one store for each lane.
#define STORE(type, address, value) __stwb((type*)(address), value)
typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

template <typename To, typename From>
FUNCTION To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

#ifdef __CUDA_ARCH__
FUNCTION float widen_f16(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
FUNCTION ushort narrow_f16(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
FUNCTION int dot_mixed(int a, int b) {
  int sum;
  asm("dp4a.u32.s32 %0, %1, %2, 0;" : "=r"(sum) : "r"(a), "r"(b));
  return sum;
}
#define LOAD_MATRICES(name, order)                                                            \
  FUNCTION void name(uint* to, const ushort* row) {                                           \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];"  \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                         \
                 : "r"((uint)__cvta_generic_to_shared(row))                                   \
                 : "memory");                                                                 \
  }
#define MULTIPLY(name, type)                                                                  \
  FUNCTION void name(float* sums, const uint* a, const uint* b) {                             \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "               \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                 \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));         \
  }
LOAD_MATRICES(load_matrices, "")
LOAD_MATRICES(load_transposed, ".trans")
MULTIPLY(multiply_f16, "f16")
MULTIPLY(multiply_bf16, "bf16")
#endif
)";

constexpr std::string_view kCommon = R"(
FUNCTION long quotient(long a, long b) {
  b = b < 1 ? 1 : b;
  return ((ulong)(a | b) >> 32) == 0 ? (long)((uint)a / (uint)b) : (long)((ulong)a / (ulong)b);
}
FUNCTION long floor_div(long a, long b) { return a < 0 ? ~quotient(~a, b) : quotient(a, b); }

// Only the first thread to fail reports, so that the sizes suit the message.
FUNCTION void report(GLOBAL long* failure, long message, long a, long b) {
  if (CLAIM(failure, (int)message + 1)) {
    failure[1] = a;
    failure[2] = b;
  }
}
)";

}  // namespace

std::string_view prelude(Gpu::Dialect dialect) {
  static const std::string kWholeOpenCl = std::string(kOpenCl) + std::string(kCommon);
  static const std::string kWholeCuda = std::string(kCuda) + std::string(kCommon);
  return dialect == Gpu::Dialect::Cuda ? kWholeCuda : kWholeOpenCl;
}

}  // namespace supple::gpu
