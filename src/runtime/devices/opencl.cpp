#include "runtime/devices/opencl.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "runtime/devices/opencl_api.h"

namespace supple::devices {
namespace {

using abi::Address;

/// Owns a handle. Nothing can be done about one that fails to be released.
template <typename Handle, auto Release>
struct Releaser {
  void operator()(Handle handle) const {
    if (!is_after_fork()) (opencl().*Release).call(handle);
  }
};
template <typename Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, Release>>;

/// OpenCL 1.2 has buffers and no pointers, so each buffer gets a range of made-up addresses.
class AddressSpace {
 public:
  struct Place {
    cl_mem buffer;
    abi::Word offset;
  };

  Address add(cl_mem buffer, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const Address start = next_;
    next_ += static_cast<Address>(round_up(bytes + 1, kAlignment));
    buffers_[start].reset(buffer);
    return start;
  }

  void remove(Address start) {
    const std::scoped_lock lock(mutex_);
    buffers_.erase(start);
  }

  Place find(Address address) const {
    const std::scoped_lock lock(mutex_);
    const auto next = buffers_.upper_bound(address);
    // The host program passes 0 for a buffer with no elements.
    if (next == buffers_.begin()) return {nullptr, 0};
    return {std::prev(next)->second.get(), address - std::prev(next)->first};
  }

 private:
  mutable std::mutex mutex_;
  std::map<Address, Owned<cl_mem, &OpenCl::release_buffer>> buffers_;
  Address next_ = Address{1} << 32;
};

class Buffer final : public Storage {
 public:
  Buffer(std::shared_ptr<AddressSpace> space, cl_mem buffer, size_t bytes)
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      : Storage({reinterpret_cast<std::byte*>(space->add(buffer, bytes)), bytes}), space_(std::move(space)) {}
  ~Buffer() override { space_->remove(reinterpret_cast<Address>(data())); }

 private:
  std::shared_ptr<AddressSpace> space_;
};

class OpenClQueue final : public Queue {
 public:
  OpenClQueue(const DeviceCode& code, cl_program program, int device, const AddressSpace& space)
      : code_(code),
        program_(program),
        space_(space),
        queue_(create_opencl(opencl().create_queue, opencl_context(device), opencl_devices()[device].id, 0)),
        kernels_(code.kernels.size()) {}
  ~OpenClQueue() override {
    if (!is_after_fork()) opencl().finish.call(queue_.get());
  }

  void upload(Address to, Bytes from) override {
    const auto [buffer, offset] = space_.find(to);
    call_opencl(opencl().write, queue_.get(), buffer, CL_FALSE, offset, from.size(), from.data(), 0, nullptr,
                nullptr);
  }

  void download(std::span<std::byte> to, Address from) override {
    const auto [buffer, offset] = space_.find(from);
    call_opencl(opencl().read, queue_.get(), buffer, CL_FALSE, offset, to.size(), to.data(), 0, nullptr,
                nullptr);
  }

  void copy(Address to, Address from, size_t bytes) override {
    const auto [source, source_offset] = space_.find(from);
    const auto [target, target_offset] = space_.find(to);
    call_opencl(opencl().copy, queue_.get(), source, target, source_offset, target_offset, bytes, 0, nullptr,
                nullptr);
  }

  void launch(const LaunchList& list, size_t first, size_t last) override {
    for (const LaunchList::Launch& each : std::span(list.launches).subspan(first, last - first)) {
      auto& kernel = kernels_[each.kernel];
      if (!kernel) {
        const std::string name = device_kernel_name(each.kernel);
        kernel.reset(create_opencl(opencl().create_kernel, program_, name.c_str()));
      }
      set_arguments(kernel.get(), code_.kernels[each.kernel].buffers, list.words_of(each));
      const size_t group = code_.kernels[each.kernel].threads;
      const size_t all = group * each.blocks;
      call_opencl(opencl().launch, queue_.get(), kernel.get(), 1, nullptr, &all, &group, 0, nullptr, nullptr);
    }
  }

  void finish() override { call_opencl(opencl().finish, queue_.get()); }

 private:
  void set_arguments(cl_kernel kernel, size_t buffers, std::span<const abi::Word> words) const {
    cl_uint next = 0;
    const auto pass = [&](const auto& value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression)
      call_opencl(opencl().set_argument, kernel, next++, sizeof value, static_cast<const void*>(&value));
    };
    for (const Address address : words.first(buffers)) {
      const auto [buffer, offset] = space_.find(address);
      pass(buffer);
      pass(offset);
    }
    for (const abi::Word size : words.subspan(buffers, words.size() - buffers - 2)) pass(size);
    for (const Address address : words.last(2)) pass(space_.find(address).buffer);
  }

  const DeviceCode& code_;
  cl_program program_;
  const AddressSpace& space_;
  Owned<cl_command_queue, &OpenCl::release_queue> queue_;
  /// A kernel holds its arguments, so each queue needs its own.
  std::vector<Owned<cl_kernel, &OpenCl::release_kernel>> kernels_;
};

class OpenClProgram final : public Program {
 public:
  OpenClProgram(const DeviceCode& code, const DeviceInfo& info)
      : code_(code),
        info_(info),
        device_(opencl_devices().at(info.name.index)),
        context_(opencl_context(info.name.index)) {
    if (code.needs_doubles && device_.text(CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") == std::string::npos) {
      throw DeviceError(
          fmt::format("the model has float64 tensors, or operators that compute in it, which {} ({}) lacks: "
                      "use device=\"cpu\"",
                      info.name.str(), info.model));
    }
    if (!code.kernels.empty()) build();
  }

  Memory allocate(size_t bytes) override {
    bytes = std::max<size_t>(bytes, 1);
    cl_int status = CL_SUCCESS;
    cl_mem buffer = opencl().create_buffer.call(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
    if (status == CL_INVALID_BUFFER_SIZE || status == CL_MEM_OBJECT_ALLOCATION_FAILURE)
      out_of_memory(info_, bytes);
    check_opencl(status, opencl().create_buffer.name);
    return std::make_shared<Buffer>(space_, buffer, bytes);
  }

  std::unique_ptr<Queue> make_queue() override {
    return std::make_unique<OpenClQueue>(code_, program_.get(), info_.name.index, *space_);
  }

 private:
  void build() {
    const char* source = code_.source.c_str();
    program_.reset(create_opencl(opencl().create_program, context_, 1, &source, nullptr));
    const bool is_exact = (device_.property<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) &
                           CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    const std::string options = std::string(kOpenClOptions) + (is_exact ? kOpenClExactOption : "");
    const cl_int status =
        opencl().build_program.call(program_.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
    if (status != CL_BUILD_PROGRAM_FAILURE) return check_opencl(status, opencl().build_program.name);
    size_t size = 0;
    call_opencl(opencl().build_info, program_.get(), device_.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::vector<char> log(size + 1);
    call_opencl(opencl().build_info, program_.get(), device_.id, CL_PROGRAM_BUILD_LOG, size, log.data(),
                nullptr);
    throw DeviceError(
        fmt::format("the driver of {} ({}) cannot build the model's kernels: use device=\"cpu\", and please "
                    "report this:\n{:.2000}",
                    info_.name.str(), info_.model, log.data()));
  }

  const DeviceCode& code_;
  DeviceInfo info_;
  OpenClDevice device_;
  cl_context context_;
  Owned<cl_program, &OpenCl::release_program> program_;
  std::shared_ptr<AddressSpace> space_ = std::make_shared<AddressSpace>();
};

}  // namespace

std::vector<DeviceInfo> list_opencl_devices() {
  constexpr cl_uint kNvidia = 0x10de;
  std::vector<DeviceInfo> all;
  for (const OpenClDevice& device : opencl_devices()) {
    all.push_back(
        {.name = {DeviceName::Kind::OpenCl, static_cast<int>(all.size())},
         .model = device.text(CL_DEVICE_NAME),
         .memory_bytes = static_cast<std::int64_t>(device.property<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE)),
         .is_cpu = (device.property<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0,
         .is_nvidia = device.property<cl_uint>(CL_DEVICE_VENDOR_ID) == kNvidia});
  }
  return all;
}

std::unique_ptr<Program> load_opencl_program(const DeviceCode& code, const DeviceInfo& device) {
  return std::make_unique<OpenClProgram>(code, device);
}

}  // namespace supple::devices
