#pragma once

#include <map>

#include "runtime/devices/cublas_api.h"
#include "runtime/devices/device.h"

namespace supple::devices::cublas {

/// Does the LibraryProducts of one queue, in the current context.
class Products {
 public:
  Products(Program& program, cuda::Context* context);
  Products(const Products&) = delete;
  Products& operator=(const Products&) = delete;
  ~Products();

  /// Whether cuBLASLt is installed, and has an algorithm for the launch with these words.
  bool can_do(const DeviceKernel& kernel, std::span<const abi::Word> words);
  /// Only for a launch that it can do.
  void start(const DeviceKernel& kernel, std::span<const abi::Word> words, cuda::Stream* stream);

 private:
  struct Plan;

  /// Null if there is no algorithm.
  const Plan* plan_for(const DeviceKernel& kernel, std::span<const abi::Word> words);
  std::unique_ptr<Plan> make_plan(const DeviceKernel& kernel, const ProductSizes& sizes) const;

  Program& program_;
  cuda::Context* context_;
  Handle* handle_ = nullptr;
  Memory workspace_;
  std::map<std::array<abi::Word, 14>, std::unique_ptr<Plan>> plans_;
};

}  // namespace supple::devices::cublas
