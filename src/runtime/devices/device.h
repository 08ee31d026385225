#pragma once

#include <memory>
#include <optional>
#include <span>

#include "abi/device_code.h"
#include "base/memory.h"

// What a call needs of a GPU. Every function throws DeviceError when the driver reports a failure.
namespace supple::devices {

struct DeviceInfo {
  DeviceName name;
  /// What its maker calls it.
  std::string model;
  std::int64_t memory_bytes = 0;
  /// CUDA's compute capability: 90 for sm_90.
  int capability = 0;
  /// An OpenCL device may be the CPU itself, or a GPU that CUDA has too.
  bool is_cpu = false;
  bool is_nvidia = false;
};

/// Memory on a device. `Storage::data` is an address there, which the host must not read through.
using Memory = std::shared_ptr<Storage>;

inline abi::Address address_of(const Memory& memory) {
  return reinterpret_cast<abi::Address>(memory->data());
}

/// Launches that are yet to be given to a device.
struct LaunchList {
  struct Launch {
    int kernel;
    abi::Word blocks;
    /// Its part of `words`: a word for each parameter that `DeviceKernel` describes.
    size_t first;
    size_t count;
  };

  std::vector<Launch> launches;
  std::vector<abi::Word> words;

  std::span<const abi::Word> words_of(const Launch& launch) const {
    return std::span(words).subspan(launch.first, launch.count);
  }
};

/// Work for a device, done in order. One thread uses it at a time, and its destructor waits for that work.
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  /// The work until `end` goes to that CUDA stream, or to the queue's own, and follows the work before it.
  virtual void begin(std::optional<void*> /*stream*/) {}
  virtual void end() {}

  /// `from` must last until the next `finish`, unless it is memory that CUDA has not pinned.
  virtual void upload(abi::Address to, Bytes from) = 0;
  /// `to` has the bytes after the next `finish`.
  virtual void download(std::span<std::byte> to, abi::Address from) = 0;
  virtual void copy(abi::Address to, abi::Address from, size_t bytes) = 0;
  /// Starts the launches from `first` to before `last`.
  virtual void launch(const LaunchList& list, size_t first, size_t last) = 0;
  virtual void finish() = 0;
  /// Says that memory which earlier launches used has moved for good.
  virtual void forget_addresses() {}
};

/// An artifact's kernels on a device. Any thread may use it.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  virtual ~Program() = default;

  /// At least one byte, on a multiple of 64.
  virtual Memory allocate(size_t bytes) = 0;
  /// The program must outlive it.
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

/// The devices of one kind. Throws DeviceError, with what to do, if there are none.
std::vector<DeviceInfo> list_devices(DeviceName::Kind kind);
DeviceInfo find_device(DeviceName name);
/// The GPUs that "auto" tries besides the CPU: the first that each kind has, and no GPU twice.
std::vector<DeviceInfo> automatic_devices();

/// `code` must outlive the result.
std::unique_ptr<Program> load_program(const DeviceCode& code, DeviceName device);

/// Throws the DeviceError for a device that has no room for that many more bytes.
[[noreturn]] void out_of_memory(const DeviceInfo& device, size_t bytes);
/// Throws DeviceError in a process that was forked from one that had used a GPU, where drivers hang or fail.
void refuse_after_fork();
bool is_after_fork();

}  // namespace supple::devices
