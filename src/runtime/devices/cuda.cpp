#include "runtime/devices/cuda.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "runtime/devices/cublas.h"
#include "runtime/devices/cuda_graphs.h"

namespace supple::devices {
namespace {

using abi::Address;
using abi::Word;
using cuda::call;
using cuda::driver;
using Launch = LaunchList::Launch;
using Launches = std::span<const Launch>;
using Role = DeviceKernel::Role;

class CudaMemory final : public Storage {
 public:
  CudaMemory(cuda::Context* context, cuda::Pointer address, size_t bytes)
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      : Storage({reinterpret_cast<std::byte*>(address), bytes}), context_(context) {}
  ~CudaMemory() override {
    cuda::release_in(
        context_, [](void* address) { driver().free.call(reinterpret_cast<cuda::Pointer>(address)); },
        data());
  }

 private:
  cuda::Context* context_;
};

class CudaProgram final : public Program {
 public:
  CudaProgram(const DeviceCode& code, const DeviceInfo& info)
      : code(code), context(cuda::context_of(info.name.index)), info_(info), functions_(code.kernels.size()) {
    if (info.capability >= code.capability) return;
    throw DeviceError(
        fmt::format("the model was compiled for sm_{0}, but {1} ({2}) is sm_{3}: compile it for cuda:sm_{3}",
                    code.capability, info.name.str(), info.model, info.capability));
  }

  Memory allocate(size_t bytes) override {
    const cuda::Current current(context);
    bytes = std::max<size_t>(bytes, 1);
    cuda::Pointer address = 0;
    const cuda::Status status = driver().allocate.call(&address, bytes);
    if (status == cuda::kOutOfMemory) out_of_memory(info_, bytes);
    cuda::check(status, driver().allocate.name);
    return std::make_shared<CudaMemory>(context, address, bytes);
  }

  std::unique_ptr<Queue> make_queue() override;

  /// Most versions of a kernel never run, so each is loaded when it is first wanted.
  cuda::Function* function(int number) {
    if (cuda::Function* known = functions_[number].load()) return known;
    const std::scoped_lock lock(mutex_);
    if (cuda::Function* known = functions_[number].load()) return known;
    const DeviceKernel& kernel = code.kernels[number];
    // Machine code runs within its own major version.
    const bool is_native = info_.capability / 10 == code.capability / 10;
    cuda::Module* module = nullptr;
    call(driver().load_module, &module,
         is_native ? static_cast<const void*>(kernel.binary.data()) : kernel.assembly.c_str());
    modules_.push_back({module, {context}});
    cuda::Function* found = nullptr;
    call(driver().find_function, &found, module, device_kernel_name(number).c_str());
    return functions_[number] = found;
  }

  /// Whether the library beats a kernel at sizes of this class. The first answer of `measure` stands.
  bool prefers_library(const std::array<Word, 5>& kind, const std::function<bool()>& measure) {
    const std::scoped_lock lock(choosing_);
    const auto found = choices_.find(kind);
    return found != choices_.end() ? found->second : choices_.emplace(kind, measure()).first->second;
  }

  const DeviceCode& code;
  cuda::Context* const context;

 private:
  DeviceInfo info_;
  std::mutex mutex_;
  std::vector<cuda::Owned<cuda::Module, &cuda::Driver::unload_module>> modules_;
  std::vector<std::atomic<cuda::Function*>> functions_;
  std::mutex choosing_;
  std::map<std::array<Word, 5>, bool> choices_;
};

/// Sizes that share their first three bits are of one class.
Word size_class(Word size) {
  const int dropped = std::max(static_cast<int>(std::bit_width<std::uint64_t>(size - 1)) - 3, 0);
  return (size - 1) >> dropped << dropped;
}

class CudaQueue final : public Queue {
 public:
  /// The program's context is current.
  explicit CudaQueue(CudaProgram& program)
      : program_(program),
        own_(make_stream()),
        recorder_(make_stream()),
        done_(cuda::make_event(program.context, cuda::kEventWithoutTime)),
        products_(program, program.context),
        graphs_(program.code, program.context, recorder_.get(),
                [this](const LaunchList& list, const Launch& launch, cuda::Stream* stream) {
                  start(list, launch, stream);
                }) {}

  ~CudaQueue() override {
    // A call that failed has not ended.
    if (current_) driver().wait_for_stream.call(stream_);
    cuda::release_in(
        program_.context, [](void* event) { driver().wait_for_event.call(static_cast<cuda::Event*>(event)); },
        done_.get());
  }

  void begin(std::optional<void*> stream) override {
    current_.emplace(program_.context);
    stream_ = own_.get();
    cuda::Stream* wanted = stream ? static_cast<cuda::Stream*>(*stream) : stream_;
    int capturing = 0;
    if (stream) call(driver().is_capturing, wanted, &capturing);
    if (capturing != 0)
      throw InputError(
          "a model cannot run on a stream that is being captured: it makes CUDA graphs of its own");
    stream_ = wanted;
    // The last call may have returned early, on another stream, and still be using the arena.
    if (is_busy_) call(driver().follow_event, stream_, done_.get(), 0);
    is_busy_ = true;
  }

  void end() override {
    if (is_busy_) call(driver().record_event, done_.get(), stream_);
    current_.reset();
  }

  void upload(Address to, Bytes from) override { enqueue(driver().upload, to, from.data(), from.size()); }
  void download(std::span<std::byte> to, Address from) override {
    enqueue(driver().download, to.data(), from, to.size());
  }
  void copy(Address to, Address from, size_t bytes) override { enqueue(driver().copy, to, from, bytes); }

  void launch(const LaunchList& list, size_t first, size_t last) override {
    is_busy_ = true;
    chosen_.clear();
    for (size_t next = first; next < last;) {
      if (role_of(list.launches[next]) != Role::LibraryProduct) {
        chosen_.push_back(list.launches[next++]);
        continue;
      }
      const Launches library = take(list, next, last, Role::LibraryEpilogue);
      const Launches own = take(list, next, last, Role::Rival);
      const Launches better = prefers_library(list, library, own) ? library : own;
      chosen_.insert(chosen_.end(), better.begin(), better.end());
    }
    graphs_.launch(list, chosen_, stream_);
  }

  void finish() override {
    call(driver().wait_for_stream, stream_);
    is_busy_ = false;
  }

  void forget_addresses() override { graphs_.clear(); }

 private:
  using OwnedStream = cuda::Owned<cuda::Stream, &cuda::Driver::destroy_stream>;

  OwnedStream make_stream() const {
    cuda::Stream* stream = nullptr;
    call(driver().create_stream, &stream, cuda::kStreamNonBlocking);
    return {stream, {program_.context}};
  }

  void enqueue(const auto& function, auto... arguments) {
    is_busy_ = true;
    call(function, arguments..., stream_);
  }

  Role role_of(const Launch& launch) const { return program_.code.kernels[launch.kernel].role; }

  /// The launch at `next`, and those with that role which follow it.
  Launches take(const LaunchList& list, size_t& next, size_t last, Role role) const {
    const size_t first = next++;
    while (next < last && role_of(list.launches[next]) == role) ++next;
    return std::span(list.launches).subspan(first, next - first);
  }

  void start(const LaunchList& list, const Launch& launch, cuda::Stream* stream) {
    const DeviceKernel& kernel = program_.code.kernels[launch.kernel];
    if (kernel.role == Role::LibraryProduct) return products_.start(kernel, list.words_of(launch), stream);
    parameters_.clear();
    for (const Word& word : list.words_of(launch)) parameters_.push_back(const_cast<Word*>(&word));
    call(driver().launch, program_.function(launch.kernel), launch.blocks, 1, 1, kernel.threads, 1, 1, 0,
         stream, parameters_.data(), nullptr);
  }

  bool prefers_library(const LaunchList& list, Launches library, Launches own) {
    const DeviceKernel& kernel = program_.code.kernels[library[0].kernel];
    const std::span<const Word> words = list.words_of(library[0]);
    if (!products_.can_do(kernel, words)) return false;
    std::array<Word, 5> kind = {own[0].kernel};
    std::ranges::transform(words.subspan(kernel.buffers, 4), kind.begin() + 1, size_class);
    return program_.prefers_library(kind, [&] {
      // The launches before must have run, or these would overwrite memory that those still need.
      for (const Launch& launch : chosen_) start(list, launch, stream_);
      chosen_.clear();
      return time_of(list, library) < time_of(list, own);
    });
  }

  float time_of(const LaunchList& list, Launches launches) {
    constexpr int kTimedRuns = 3;
    const cuda::OwnedEvent before = cuda::make_event(program_.context, 0);
    const cuda::OwnedEvent after = cuda::make_event(program_.context, 0);
    for (int run = -1; run < kTimedRuns; ++run) {
      if (run == 0) call(driver().record_event, before.get(), stream_);
      for (const Launch& launch : launches) start(list, launch, stream_);
    }
    call(driver().record_event, after.get(), stream_);
    call(driver().wait_for_event, after.get());
    float milliseconds = 0;
    call(driver().elapsed, &milliseconds, before.get(), after.get());
    return milliseconds;
  }

  CudaProgram& program_;
  std::optional<cuda::Current> current_;
  OwnedStream own_;
  OwnedStream recorder_;
  cuda::Stream* stream_ = nullptr;
  /// Whether work may be under way. Between calls, `done_` follows it.
  bool is_busy_ = false;
  cuda::OwnedEvent done_;
  cublas::Products products_;
  cuda::GraphCache graphs_;
  std::vector<Launch> chosen_;
  std::vector<void*> parameters_;
};

std::unique_ptr<Queue> CudaProgram::make_queue() {
  const cuda::Current current(context);
  return std::make_unique<CudaQueue>(*this);
}

}  // namespace

std::vector<DeviceInfo> list_cuda_devices() {
  int count = 0;
  call(driver().device_count, &count);
  if (count == 0) cuda::check(cuda::kNoDevice, driver().device_count.name);
  std::vector<DeviceInfo> all;
  for (int index = 0; index < count; ++index) {
    int device = 0;
    call(driver().device, &device, index);
    std::array<char, 256> name = {};
    call(driver().device_name, name.data(), static_cast<int>(name.size()) - 1, device);
    size_t bytes = 0;
    call(driver().device_memory, &bytes, device);
    int major = 0;
    int minor = 0;
    call(driver().device_attribute, &major, cuda::kCapabilityMajor, device);
    call(driver().device_attribute, &minor, cuda::kCapabilityMinor, device);
    all.push_back({{DeviceName::Kind::Cuda, index},
                   name.data(),
                   static_cast<std::int64_t>(bytes),
                   (major * 10) + minor,
                   false,
                   true});
  }
  return all;
}

std::unique_ptr<Program> load_cuda_program(const DeviceCode& code, const DeviceInfo& device) {
  return std::make_unique<CudaProgram>(code, device);
}

}  // namespace supple::devices
