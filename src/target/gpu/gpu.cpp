#include "target/gpu/gpu.h"

#include <algorithm>

#include "base/parallel.h"
#include "base/text.h"
#include "target/gpu/nvrtc.h"
#include "target/gpu/source.h"

namespace supple::gpu {
namespace {

bool is_tensor(const loop::Buffer& buffer) {
  return buffer.kind == loop::Buffer::Kind::Input || buffer.kind == loop::Buffer::Kind::Output;
}

DeviceKernel::Role role_of(const loop::Function& function) {
  switch (function.role) {
    case loop::Function::Role::LibraryProduct: return DeviceKernel::Role::LibraryProduct;
    case loop::Function::Role::LibraryEpilogue: return DeviceKernel::Role::LibraryEpilogue;
    case loop::Function::Role::Rival: return DeviceKernel::Role::Rival;
    case loop::Function::Role::Own: break;
  }
  return DeviceKernel::Role::Own;
}

}  // namespace

Code generate(std::vector<loop::Version>& versions, const Gpu& gpu, int threads) {
  const bool is_cuda = gpu.dialect == Gpu::Dialect::Cuda;
  const std::string head(prelude(gpu.dialect));
  DeviceCode device{is_cuda ? DeviceName::Kind::Cuda : DeviceName::Kind::OpenCl, gpu.capability};
  device.kernels.resize(versions.size());
  std::vector<KernelSource> sources(versions.size());
  std::vector<std::string> listings(versions.size());
  for_each_in_parallel(versions.size(), threads, [&](size_t number) {
    loop::Function& function = versions[number].function;
    DeviceKernel& kernel = device.kernels[number];
    kernel.role = role_of(function);
    kernel.threads = function.threads;
    kernel.buffers = static_cast<int>(std::ranges::count_if(function.buffers, is_tensor));
    if (kernel.role == DeviceKernel::Role::LibraryProduct) {
      kernel.dtype = function.buffers[0].dtype;
    } else {
      sources[number] = print_kernel(function, device_kernel_name(number), gpu);
      function.formulas = sources[number].formulas;
      kernel.can_fail = sources[number].can_fail;
    }
    function.sizes.clear();
    kernel.sizes = static_cast<int>(function.formulas.size());
    if (!is_cuda || sources[number].text.empty()) return;
    CudaBinary binary = compile_cuda(head + sources[number].text, gpu.capability);
    listings[number] = binary.report + binary.ptx;
    kernel.binary = std::move(binary.machine_code);
    kernel.assembly = std::move(binary.ptx);
  });
  std::vector<std::string> texts;
  for (const KernelSource& each : sources) texts.push_back(each.text);
  std::string source = head + "\n" + join(texts, std::identity(), "\n");
  device.needs_doubles = std::ranges::any_of(sources, &KernelSource::has_doubles);
  if (!is_cuda) device.source = source;
  return {std::move(device), std::move(source), join(listings, std::identity(), ""), std::move(texts)};
}

}  // namespace supple::gpu
