#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "mock.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr,bugprone-command-processor)
using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st {
  std::vector<Work> nodes;
};
struct CUstream_st {
  std::deque<Work> waiting;
  long given = 0;
  long done = 0;
  std::optional<CUgraph_st> captured;

  void run_until(long end) {
    while (done < end) {
      const Work work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      work();
    }
  }
};
struct CUevent_st {
  CUstream stream = nullptr;
  long position = 0;
  bool has_time = true;
  float time = 0;
};
struct CUfunc_st {
  void (*run)(unsigned blocks, unsigned threads, const long* words);
  int parameters;
};
struct CUmod_st {
  std::string name;
  CUfunc_st function;
};

namespace {

using Lock = std::scoped_lock<std::recursive_mutex>;

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, long> counters;
  std::map<std::string, long> settings;
  std::map<const std::byte*, size_t> allocations;
  CUstream_st legacy;
  float clock = 0;
};
State& state = *new State;
thread_local int contexts = 0;

CUstream_st& stream_of(CUstream stream) { return stream != nullptr ? *stream : state.legacy; }

/// Every function that needs a context goes through this. The setting "fail_at" makes the nth fail.
CUresult in_context(const std::function<CUresult()>& body) {
  const Lock lock(state.mutex);
  if (contexts == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (++state.counters["calls"] == mock::setting("fail_at", 0)) return CUDA_ERROR_LAUNCH_FAILED;
  return body();
}

template <typename T>
CUresult give(T* place, T value) {
  *place = value;
  return CUDA_SUCCESS;
}

template <typename T>
CUresult make(T** place, const char* counter, const T& value) {
  return in_context([&] {
    mock::count(counter);
    return give(place, new T(value));
  });
}

template <typename T>
CUresult destroy(T* object, const char* counter) {
  mock::count(counter, -1);
  delete object;
  return CUDA_SUCCESS;
}

CUresult wait_for(CUstream stream, long position) {
  if (stream_of(stream).captured) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  mock::count("waits");
  stream_of(stream).run_until(position);
  return CUDA_SUCCESS;
}

/// Compiles a kernel's source, which the mock of NVRTC gives as its machine code.
std::optional<CUfunc_st> build(const std::string& source, const std::string& name) {
  static int built = 0;
  const std::string stem = std::filesystem::temp_directory_path() /
                           ("kernel-" + std::to_string(getpid()) + "-" + std::to_string(built++));
  std::ofstream(stem + ".cpp") << source << "\nEXPORT(" << name << ")\n";
  const std::string command =
      "c++ -std=c++20 -O1 -w -ffp-contract=off -fno-strict-aliasing -shared -fPIC -include '" MOCK_FOLDER
      "/threads.h' '" +
      stem + ".cpp' -o '" + stem + ".so'";
  void* library = std::system(command.c_str()) == 0 ? dlopen((stem + ".so").c_str(), RTLD_NOW) : nullptr;
  for (const char* suffix : {".cpp", ".so"}) std::filesystem::remove(stem + suffix);
  if (library == nullptr) return std::nullopt;
  return CUfunc_st{reinterpret_cast<decltype(CUfunc_st::run)>(dlsym(library, "run")),
                   *static_cast<int*>(dlsym(library, "parameters"))};
}

}  // namespace

CUresult mock::enqueue(CUstream stream, float cost, Work work) {
  return in_context([&] {
    CUstream_st& own = stream_of(stream);
    state.clock += cost;
    own.captured ? own.captured->nodes.push_back(work) : own.waiting.push_back(work);
    own.given += own.captured ? 0 : 1;
    return CUDA_SUCCESS;
  });
}

bool mock::is_on_device(const void* address, size_t bytes) {
  const Lock lock(state.mutex);
  const auto* start = static_cast<const std::byte*>(address);
  const auto next = state.allocations.upper_bound(start);
  return next != state.allocations.begin() &&
         start + bytes <= std::prev(next)->first + std::prev(next)->second;
}

void mock::count(const std::string& name, long amount) {
  const Lock lock(state.mutex);
  state.counters[name] += amount;
}

long mock::setting(const std::string& name, long otherwise) {
  const Lock lock(state.mutex);
  return state.settings.contains(name) ? state.settings[name] : otherwise;
}

extern "C" {

long mock_count(const char* name) {
  const Lock lock(state.mutex);
  return state.counters[name];
}
void mock_set(const char* name, long value) {
  const Lock lock(state.mutex);
  state.settings[name] = value;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) { return give(text, "a mock's error"); }
CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int number) {
  return number == 0 ? give(device, 0) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return give(bytes, size_t{1} << 30); }
CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::strncpy(name, "Mock GPU", room);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, 8);
  return attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? give(value, 6)
                                                                   : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return give(context, reinterpret_cast<CUcontext>(&state));
}
CUresult cuCtxPushCurrent(CUcontext /*context*/) {
  mock::count("contexts");
  return give(&contexts, contexts + 1);
}
CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  mock::count("contexts", -1);
  return give(&contexts, contexts - 1);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return in_context([&] {
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (mock_count("bytes") + static_cast<long>(bytes) > mock::setting("memory", 1 << 30))
      return CUDA_ERROR_OUT_OF_MEMORY;
    void* memory = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes);
    state.allocations[static_cast<std::byte*>(memory)] = bytes;
    mock::count("bytes", static_cast<long>(bytes));
    mock::count("allocations");
    return give(address, reinterpret_cast<CUdeviceptr>(memory));
  });
}
CUresult cuMemFree(CUdeviceptr address) {
  const Lock lock(state.mutex);
  const auto entry = state.allocations.extract(reinterpret_cast<std::byte*>(address));
  mock::count("bytes", -static_cast<long>(entry.mapped()));
  std::free(std::memset(reinterpret_cast<void*>(address), 0xff, entry.mapped()));
  return CUDA_SUCCESS;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  if (!mock::is_on_device(reinterpret_cast<void*>(to), bytes)) return CUDA_ERROR_INVALID_VALUE;
  mock::count("copied_bytes", static_cast<long>(bytes));
  return mock::enqueue(stream, 0, [=] { std::memcpy(reinterpret_cast<void*>(to), from, bytes); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (!mock::is_on_device(reinterpret_cast<void*>(from), bytes)) return CUDA_ERROR_INVALID_VALUE;
  mock::count("copied_bytes", static_cast<long>(bytes));
  return mock::enqueue(stream, 0, [=] { std::memcpy(to, reinterpret_cast<void*>(from), bytes); });
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (!mock::is_on_device(reinterpret_cast<void*>(to), bytes)) return CUDA_ERROR_INVALID_VALUE;
  return cuMemcpyDtoHAsync(reinterpret_cast<void*>(to), from, bytes, stream);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Lock lock(state.mutex);
  static std::map<std::string, std::optional<CUfunc_st>> built;
  const std::string source = static_cast<const char*>(image);
  const size_t start = source.find("supple_kernel_");
  const std::string name = source.substr(start, source.find('(', start) - start);
  if (!built.contains(source)) built[source] = build(source, name);
  return built[source] ? make(module, "modules", {name, *built[source]}) : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuModuleUnload(CUmodule module) { return destroy(module, "modules"); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return module->name == name ? give(function, &module->function) : CUDA_ERROR_NOT_FOUND;
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void** parameters, void** extra) {
  if (blocks == 0 || threads > 1024 || grid_y * grid_z * block_y * block_z != 1 || shared != 0 ||
      extra != nullptr)
    return CUDA_ERROR_INVALID_VALUE;
  std::vector<long> words(function->parameters);
  for (size_t i = 0; i < words.size(); ++i) std::memcpy(&words[i], parameters[i], sizeof(long));
  mock::count("launches");
  if (mock::setting("skips_kernels", 0) != 0) blocks = 0;
  return mock::enqueue(stream, 1, [=, run = function->run] { run(blocks, threads, words.data()); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return flags == CU_STREAM_NON_BLOCKING ? make(stream, "streams", {}) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream, "streams"); }
CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&] { return wait_for(stream, stream_of(stream).given); });
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return mock::enqueue(stream, 0, [then = *event] { stream_of(then.stream).run_until(then.position); });
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return in_context([&] {
    return give(status,
                stream_of(stream).captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
  });
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return in_context([&] {
    if (stream == nullptr || stream->captured || mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
      return CUDA_ERROR_ILLEGAL_STATE;
    stream->captured.emplace();
    return CUDA_SUCCESS;
  });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const CUgraph_st captured = stream->captured.value();
  stream->captured.reset();
  return mock::setting("spoils_captures", 0) != 0 ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                  : make(graph, "graphs", captured);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return make(event, "events", {.has_time = flags != CU_EVENT_DISABLE_TIMING});
}
CUresult cuEventDestroy(CUevent event) { return destroy(event, "events"); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context(
      [&] { return give(event, {stream, stream_of(stream).given, event->has_time, state.clock}); });
}
CUresult cuEventSynchronize(CUevent event) {
  return in_context([&] { return wait_for(event->stream, event->position); });
}
// The header names a later version, which drivers before 12.8 lack.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  if (stream_of(end->stream).done < end->position) return CUDA_ERROR_NOT_READY;
  return start->has_time && end->has_time ? give(milliseconds, end->time - start->time)
                                          : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return make(executable, "executables", {graph->nodes});
}
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph, "graphs"); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable, "executables"); }
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  mock::count("graph_launches");
  return mock::enqueue(stream, 1, [nodes = executable->nodes] {
    for (const Work& node : nodes) node();
  });
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr,bugprone-command-processor)
