#include "runtime/devices/device_call.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"

namespace supple::devices {
namespace {

using abi::Address;
using abi::Word;
using Role = DeviceKernel::Role;

/// Kernels move this many bytes at once.
constexpr Address kWideBytes = 16;
/// A long loop stops after this many launches to let the device catch up, and the caller interrupt.
constexpr size_t kMostPending = 4096;
/// A launch is cut into parts with at most this many blocks, and this much scratch memory.
constexpr Word kMostBlocks = Word{1} << 22;
constexpr Word kMostScratch = Word{256} << 20;

constexpr DeviceFailure kNoFailure = {};

template <typename T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace

Loaded::Loaded(const Code& code, DeviceName device)
    : device(device), program(load_program(code.artifact.device.value(), device)) {
  const std::unique_ptr<Queue> queue = program->make_queue();
  for (const Tensor& constant : code.artifact.constants)
    weights.push_back(program->allocate(constant.bytes()));
  queue->begin(std::nullopt);
  for (const Tensor& constant : code.artifact.constants) {
    const Address address = address_of(weights[constants.size()]);
    if (constant.bytes() > 0) queue->upload(address, constant.contents());
    constants.push_back({.data = address, .sizes = constant.shape().data()});
  }
  queue->finish();
  queue->end();
}

DeviceCall::DeviceCall(const Code& code, const Loaded& loaded, std::atomic<Word>& draws)
    : Call(code, loaded.constants, draws),
      loaded_(loaded),
      device_outputs_([&loaded](size_t bytes) { return loaded.program->allocate(bytes); }),
      own_inputs_(code.artifact.inputs.size()),
      own_outputs_(code.artifact.outputs.size()),
      queue_(loaded.program->make_queue()) {
  // Schedules that share their work among threads take a GPU for this many.
  threads = 1 << 14;
}

void DeviceCall::run(Caller& caller, StepCounters counters) {
  caller_ = &caller;
  counters_ = counters;
  host_outputs_.begin_call();
  device_outputs_.begin_call();
  std::optional<void*> stream = caller.stream();
  // What lies on the device without a stream was written on the default one.
  for (size_t i = 0; i < inputs().size() && !stream; ++i) {
    if (caller.input_device(i).is_gpu()) stream = nullptr;
  }
  for (size_t i = 0; i < own_outputs_.size() && !stream; ++i) {
    if (caller.output_device(i).is_gpu()) stream = nullptr;
  }
  queue_->begin(stream);
  run_begun();
  queue_->end();
}

void DeviceCall::run_begun() {
  if (!failure_)
    queue_->upload(ensure(failure_, sizeof kNoFailure), std::as_bytes(std::span(&kNoFailure, 1)));
  deliveries_.clear();
  bool uses_host = false;
  for (size_t i = 0; i < inputs().size(); ++i) {
    take_input(i);
    uses_host |= !caller_->input_device(i).is_gpu() && caller_->input(i).bytes() > 0;
  }
  const bool overwrites_input = !deliveries_.empty();
  if (const std::exception_ptr failure = run_host_program()) {
    // A kernel that came before may have failed first.
    if (unchecked_ > 0) settle();
    std::rethrow_exception(failure);
  }
  const bool waits =
      !caller_->stream() || uses_host || std::ranges::any_of(deliveries_, &Delivery::is_to_host);
  // A failed call must leave alone what it would overwrite, and one that returns early waits only for its
  // checks.
  if (unchecked_ > 0 && (!waits || overwrites_input)) {
    flush(unchecked_);
    wait();
  }
  flush(pending_.launches.size());
  for (const auto& [to, from, is_to_host] : deliveries_)
    is_to_host ? queue_->download(to, from)
               : queue_->copy(reinterpret_cast<Address>(to.data()), from, to.size());
  if (waits) wait();
}

void DeviceCall::take_input(size_t position) {
  abi::TensorView& input = inputs()[position];
  const size_t bytes = caller_->input(position).bytes();
  const bool is_on_host = !caller_->input_device(position).is_gpu();
  if (!is_on_host && bytes > 0 && input.data % kWideBytes == 0) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::span given(reinterpret_cast<std::byte*>(input.data), bytes);
  if (Mirror* mirror = caller_->mirror(position); mirror != nullptr && bytes > 0) {
    input.data = take_mirror(*mirror, given);
    return;
  }
  const Address own = ensure(own_inputs_[position], bytes);
  if (bytes > 0) is_on_host ? queue_->upload(own, given) : queue_->copy(own, input.data, bytes);
  input.data = own;
  const auto takes_it = [&](const TensorSpec& output) { return output.takes_over == position; };
  if (bytes > 0 && std::ranges::any_of(code().artifact.outputs, takes_it))
    deliveries_.push_back({given, own, is_on_host});
}

Address DeviceCall::take_mirror(Mirror& mirror, std::span<std::byte> host) {
  if (!mirror.memory) {
    const Memory memory = loaded_.program->allocate(host.size());
    queue_->upload(address_of(memory), host);
    queue_->finish();
    mirror.memory = memory;
    mirror.device = loaded_.device;
  }
  mirror.download = [&program = *loaded_.program, host, from = address_of(mirror.memory)] {
    refuse_after_fork();
    const std::unique_ptr<Queue> queue = program.make_queue();
    queue->begin(std::nullopt);
    queue->download(host, from);
    queue->finish();
    queue->end();
  };
  return address_of(mirror.memory);
}

Address DeviceCall::place_output(size_t output, const View& layout) {
  const bool is_to_host = !caller_->output_device(output).is_gpu();
  std::byte* place = caller_->place(output, layout, is_to_host ? host_outputs_ : device_outputs_);
  const auto address = reinterpret_cast<Address>(place);
  if (!is_to_host && layout.bytes() > 0 && address % kWideBytes == 0) return address;
  const Address own = ensure(own_outputs_[output], layout.bytes());
  if (layout.bytes() > 0) deliveries_.push_back({{place, layout.bytes()}, own, is_to_host});
  return own;
}

Address DeviceCall::allocate_slot(size_t slot, size_t bytes, size_t kept) {
  if (slot >= slots_.size()) slots_.resize(slot + 1);
  return ensure(slots_[slot], bytes, kept);
}

Address DeviceCall::ensure(Memory& memory, size_t bytes, size_t kept) {
  if (memory && memory->size() >= bytes) return address_of(memory);
  if (!memory) return address_of(memory = loaded_.program->allocate(bytes));
  settle();
  queue_->forget_addresses();
  Memory old = std::exchange(memory, nullptr);
  if (kept == 0) old.reset();
  try {
    // Some headroom, so that sizes that creep up do not reallocate every time.
    memory = loaded_.program->allocate(kept > 0 ? 2 * bytes : bytes + (bytes / 4));
  } catch (const DeviceError&) {
    memory = loaded_.program->allocate(bytes);
  }
  if (kept == 0) return address_of(memory);
  queue_->copy(address_of(memory), address_of(old), kept);
  queue_->finish();
  return address_of(memory);
}

void DeviceCall::start(const abi::Launch& request) {
  const DeviceKernel& kernel = code().artifact.device.value().kernels.at(request.kernel);
  const Word most = request.scratch_bytes > 0
                        ? std::clamp<Word>(kMostScratch / request.scratch_bytes, 1, kMostBlocks)
                        : kMostBlocks;
  const Address scratch =
      request.scratch_bytes > 0 ? ensure(scratch_, std::min(most, request.tasks) * request.scratch_bytes) : 0;
  for (Word first = 0; first < request.tasks; first += most) {
    std::vector<Word>& words = pending_.words;
    const size_t start = words.size();
    words.insert(words.end(), request.arguments, request.arguments + kernel.buffers + kernel.sizes);
    words.insert(words.end(), {first, request.first_message, scratch, address_of(failure_)});
    pending_.launches.push_back({static_cast<int>(request.kernel), std::min(most, request.tasks - first),
                                 start, words.size() - start});
  }
  // The queue must see a library's launches together with their rival.
  if (kernel.role == Role::LibraryProduct || kernel.role == Role::LibraryEpilogue) return;
  if (kernel.can_fail) unchecked_ = pending_.launches.size();
  if (!counters_.launches.empty()) ++counters_.launches[request.step];
  if (!counters_.seconds.empty()) {
    queue_->finish();
    const auto started = std::chrono::steady_clock::now();
    settle();
    counters_.seconds[request.step] +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  }
  if (pending_.launches.size() < kMostPending) return;
  settle();
  if (caller_->stops_anywhere()) poll_interrupt();
}

Word DeviceCall::read_word(Address address) {
  flush(pending_.launches.size());
  queue_->download(bytes_of(word_), address);
  wait();
  return word_;
}

void DeviceCall::sum_across_ranks(const View& values, std::byte* sums) {
  const size_t bytes = values.bytes();
  if (bytes == 0) return;
  settle();
  exchanged_.resize(std::max(exchanged_.size(), 2 * bytes));
  queue_->download({exchanged_.data(), bytes}, reinterpret_cast<Address>(values.data));
  queue_->finish();
  caller_->all_reduce({values.dtype, values.shape, exchanged_.data()}, &exchanged_[bytes]);
  queue_->upload(reinterpret_cast<Address>(sums), {&exchanged_[bytes], bytes});
}

void DeviceCall::flush(size_t end) {
  if (end > flushed_) queue_->launch(pending_, flushed_, end);
  flushed_ = end;
  if (end < pending_.launches.size()) return;
  pending_.launches.clear();
  pending_.words.clear();
  flushed_ = 0;
}

void DeviceCall::wait() {
  if (std::exchange(unchecked_, 0) > 0) queue_->download(bytes_of(reported_), address_of(failure_));
  queue_->finish();
  if (reported_.message != 0) code().raise(reported_.message - 1, reported_.sizes);
}

void DeviceCall::settle() {
  flush(pending_.launches.size());
  wait();
}

}  // namespace supple::devices
