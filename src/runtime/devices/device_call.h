#pragma once

#include "runtime/call.h"
#include "runtime/devices/device.h"

namespace supple::devices {

/// An artifact's kernels and weights on a device.
struct Loaded {
  /// `code` must outlive it.
  Loaded(const Code& code, DeviceName device);

  DeviceName device;
  std::unique_ptr<Program> program;
  std::vector<Memory> weights;
  std::vector<abi::TensorView> constants;
};

/// A call on a GPU. Launches pile up until something must be read, so that the queue sees long runs of them.
class DeviceCall final : public Call {
 public:
  DeviceCall(const Code& code, const Loaded& loaded, std::atomic<abi::Word>& draws);

  void run(Caller& caller, StepCounters counters) override;

 private:
  /// Bytes that go to the caller's memory when the call ends.
  struct Delivery {
    std::span<std::byte> to;
    abi::Address from;
    bool is_to_host;
  };

  abi::Address allocate_slot(size_t slot, size_t bytes, size_t kept) override;
  abi::Address place_output(size_t output, const View& layout) override;
  void start(const abi::Launch& request) override;
  abi::Word read_word(abi::Address address) override;
  void sum_across_ranks(const View& values, std::byte* sums) override;

  void run_begun();
  void take_input(size_t position);
  abi::Address take_mirror(Mirror& mirror, std::span<std::byte> host);
  /// Grows `memory` if need be, and keeps its first `kept` bytes.
  abi::Address ensure(Memory& memory, size_t bytes, size_t kept = 0);
  /// Gives the queue the launches so far, up to `end`.
  void flush(size_t end);
  /// Waits for what the queue has, and throws if a kernel's check has failed.
  void wait();
  void settle();

  const Loaded& loaded_;
  Workspace host_outputs_;
  Workspace device_outputs_;
  std::vector<Memory> slots_;
  /// The device's side of the tensors that the caller has elsewhere.
  std::vector<Memory> own_inputs_;
  std::vector<Memory> own_outputs_;
  Memory scratch_;
  Memory failure_;

  // Of the present run.
  Caller* caller_ = nullptr;
  StepCounters counters_;
  LaunchList pending_;
  size_t flushed_ = 0;
  /// One past the last of the launches that can fail and that nothing has waited for, or 0.
  size_t unchecked_ = 0;
  std::vector<Delivery> deliveries_;
  // The queue writes to these.
  DeviceFailure reported_;
  abi::Word word_ = 0;
  /// On the host: values for other ranks, and then their sums.
  std::vector<std::byte> exchanged_;

  /// Last, so that its work ends before any of the memory above is freed.
  std::unique_ptr<Queue> queue_;
};

}  // namespace supple::devices
