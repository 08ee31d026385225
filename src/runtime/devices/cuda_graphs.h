#pragma once

#include <functional>
#include <map>

#include "runtime/devices/cuda_api.h"
#include "runtime/devices/device.h"

namespace supple::devices::cuda {

/// Replays runs of launches that it has seen before as CUDA graphs, each of which costs the host one launch.
///
/// A graph holds its addresses. A launch whose addresses have been seen to change, as those of the caller's
/// tensors do, stays outside, and the runs between such launches become graphs.
class GraphCache {
 public:
  using Launches = std::span<const LaunchList::Launch>;
  using Start = std::function<void(const LaunchList&, const LaunchList::Launch&, Stream*)>;

  /// `start` puts one launch on a stream. Nothing else uses `recorder` while graphs are recorded on it.
  GraphCache(const DeviceCode& code, Context* context, Stream* recorder, Start start)
      : code_(code), context_(context), recorder_(recorder), start_(std::move(start)) {}

  void launch(const LaunchList& list, Launches launches, Stream* stream);
  void clear();

 private:
  struct Run {
    size_t end;
    /// Null for launches that are made one by one.
    Owned<GraphExec, &Driver::destroy_exec> graph;
  };
  struct Entry {
    /// The words of all the launches when they last ran.
    std::vector<abi::Word> words;
    std::vector<bool> moves;
    int calm_calls = 0;
    std::uint64_t used_at = 0;
    std::vector<Run> runs;
  };

  Entry& entry_for(const LaunchList& list, Launches launches);
  static void note_moves(Entry& entry, const LaunchList& list, Launches launches);
  void record(Entry& entry, const LaunchList& list, Launches launches);
  GraphExec* capture(const LaunchList& list, Launches launches);

  const DeviceCode& code_;
  Context* context_;
  Stream* recorder_;
  Start start_;
  /// By kernels and sizes.
  std::map<std::vector<abi::Word>, Entry> entries_;
  std::vector<abi::Word> key_;
  size_t held_launches_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace supple::devices::cuda
