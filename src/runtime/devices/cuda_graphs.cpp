#include "runtime/devices/cuda_graphs.h"

#include <algorithm>
#include <cstdlib>

namespace supple::devices::cuda {
namespace {

/// Fewer launches are no slower one by one.
constexpr size_t kFewestLaunches = 4;
/// The least recently used entries go when all hold more. A launch in a graph takes a few KB.
constexpr size_t kMostLaunches = size_t{1} << 15;
constexpr size_t kMostEntries = 1024;
/// Recording costs about as much as a few calls, so launches must first recur unchanged this often.
constexpr int kCalmCalls = 2;

bool are_turned_off() {
  static const char* const kSetting = std::getenv("SUPPLE_CUDA_GRAPHS");
  static const bool kAreOff = kSetting != nullptr && std::string_view(kSetting) == "0";
  return kAreOff;
}

}  // namespace

void GraphCache::launch(const LaunchList& list, Launches launches, Stream* stream) {
  size_t next = 0;
  const auto start_until = [&](size_t end) {
    for (; next < end; ++next) start_(list, launches[next], stream);
  };
  if (launches.size() < kFewestLaunches || are_turned_off()) return start_until(launches.size());
  Entry& entry = entry_for(list, launches);
  note_moves(entry, list, launches);
  if (entry.runs.empty() && entry.calm_calls >= kCalmCalls) record(entry, list, launches);
  for (const Run& run : entry.runs) {
    if (!run.graph) start_until(run.end);
    if (run.graph) call(driver().launch_graph, run.graph.get(), stream);
    next = run.end;
  }
  start_until(launches.size());
}

void GraphCache::clear() {
  entries_.clear();
  held_launches_ = 0;
}

GraphCache::Entry& GraphCache::entry_for(const LaunchList& list, Launches launches) {
  key_.clear();
  for (const LaunchList::Launch& launch : launches) {
    const DeviceKernel& kernel = code_.kernels[launch.kernel];
    const std::span<const abi::Word> sizes = list.words_of(launch).subspan(kernel.buffers, kernel.sizes);
    key_.insert(key_.end(), {launch.kernel, launch.blocks});
    key_.insert(key_.end(), sizes.begin(), sizes.end());
  }
  auto found = entries_.find(key_);
  if (found == entries_.end()) {
    while (!entries_.empty() &&
           (held_launches_ + launches.size() > kMostLaunches || entries_.size() >= kMostEntries)) {
      const auto oldest =
          std::ranges::min_element(entries_, {}, [](const auto& each) { return each.second.used_at; });
      held_launches_ -= oldest->second.moves.size();
      entries_.erase(oldest);
    }
    found = entries_.try_emplace(key_).first;
    found->second.moves.resize(launches.size());
    held_launches_ += launches.size();
  }
  found->second.used_at = ++clock_;
  return found->second;
}

void GraphCache::note_moves(Entry& entry, const LaunchList& list, Launches launches) {
  if (entry.words.empty()) {
    for (const LaunchList::Launch& launch : launches)
      std::ranges::copy(list.words_of(launch), std::back_inserter(entry.words));
    return;
  }
  entry.calm_calls = std::min(entry.calm_calls + 1, kCalmCalls);
  auto known = entry.words.begin();
  for (size_t i = 0; i < launches.size(); ++i) {
    const std::span<const abi::Word> words = list.words_of(launches[i]);
    if (!entry.moves[i] && !std::equal(words.begin(), words.end(), known)) {
      entry.moves[i] = true;
      entry.calm_calls = 1;
      entry.runs.clear();
    }
    known += std::ssize(words);
  }
}

void GraphCache::record(Entry& entry, const LaunchList& list, Launches launches) {
  for (size_t first = 0; first < launches.size();) {
    size_t end = first;
    while (end < launches.size() && entry.moves[end] == entry.moves[first]) ++end;
    const bool is_worth_it = !entry.moves[first] && end - first >= kFewestLaunches;
    entry.runs.push_back(
        {end, {is_worth_it ? capture(list, launches.subspan(first, end - first)) : nullptr, {context_}}});
    first = end;
  }
}

GraphExec* GraphCache::capture(const LaunchList& list, Launches launches) {
  call(driver().begin_capture, recorder_, kCaptureThreadLocal);
  std::exception_ptr failure;
  try {
    for (const LaunchList::Launch& launch : launches) start_(list, launch, recorder_);
  } catch (...) {
    failure = std::current_exception();
  }
  Graph* recorded = nullptr;
  const Status status = driver().end_capture.call(recorder_, &recorded);
  const Owned<Graph, &Driver::destroy_graph> graph(recorded, {context_});
  // Another thread has waited for the whole device.
  if (status == kCaptureInvalidated) return nullptr;
  if (failure) std::rethrow_exception(failure);
  check(status, driver().end_capture.name);
  GraphExec* executable = nullptr;
  const Status made = driver().instantiate.call(&executable, graph.get(), 0);
  // Without room for a graph, the launches still run.
  if (made == kOutOfMemory) return nullptr;
  check(made, driver().instantiate.name);
  return executable;
}

}  // namespace supple::devices::cuda
