#pragma once

#include <array>
#include <map>
#include <shared_mutex>

#include "runtime/model.h"

namespace supple {

/// The tensors that one sequence carries from call to call, such as a KV cache. Its model must outlive it.
///
/// A member that throws leaves the state as it was. Several threads may read a state at once; any other
/// overlap throws InputError, as every wrong argument does.
class State {
 public:
  /// Copies `initial`, which is by input name. Other tensors start empty, or as zeros where their size is
  /// fixed, and take sizes such as the batch from the first call.
  explicit State(const Model& model, int64_t capacity = 0, const std::map<std::string, Tensor>& initial = {});
  State(const State& other);
  State& operator=(const State&) = delete;

  /// Runs `model`, which must be this state's, on the caller's inputs, and returns the caller's outputs.
  std::vector<Tensor> run(const Model& model, std::span<const Tensor> inputs);
  /// The same with the caller's own memory. It allocates only where `Model::run` would, or to make room.
  void run(Caller& caller);
  void run(const Model& model, Caller& caller);
  /// The shapes that the caller's outputs would have, as `Model::output_shapes` gives them.
  std::vector<Integers> output_shapes(const Caller& caller) const;
  /// Every input of the model's code, as the next call would get them if it had room. For timing a model.
  std::vector<Tensor> arguments(std::span<const Tensor> inputs) const;

  /// The greatest length among the tensors that grow.
  int64_t length() const;
  int64_t capacity() const;
  /// A dense copy of a tensor.
  Tensor read(const std::string& name) const;

  /// Empties the state. It keeps its capacity, and frees its sizes.
  void reset();
  /// Keeps the first `length` positions.
  void truncate(int64_t length);
  /// Keeps these rows of the batch, in this order.
  void select(std::span<const int64_t> rows);

 private:
  /// One tensor, in a buffer that may have room for more along the axis that grows.
  struct Entry {
    Tensor buffer;
    std::optional<int> axis = {};
    int64_t length = 0;
    /// Otherwise `buffer` is only memory to use again, and the next call decides the sizes.
    bool started = false;
    /// Whether only its shape matters, so that it takes no memory as it starts or grows.
    bool is_hollow = false;
    /// Where a call writes the next value of a tensor that it replaces.
    Tensor spare = {};
    /// The shape of the empty tensor that tells the model `length`.
    std::array<int64_t, 2> length_shape = {};
    /// That of `buffer`, which copies of the entry share.
    std::shared_ptr<Mirror> mirror = std::make_shared<Mirror>();

    /// A view of the part in use.
    Tensor contents() const;
    /// A copy with room for `capacity`.
    Entry moved(int64_t capacity) const;
  };

  const TensorSpec& spec(size_t position) const;
  size_t position_of(const std::string& name) const;
  void start(Entry& entry, size_t position, const Caller& caller, int64_t capacity) const;
  /// Starts the entries that need it, and makes room in them until `attempt` no longer asks for more.
  template <typename Attempt>
  void with_room(const Caller& caller, std::vector<Entry>& entries, int64_t& capacity, Attempt attempt) const;

  class Exchange;

  const Model* model_;
  int64_t capacity_ = 0;
  std::vector<Entry> entries_;
  /// The positions of the entries that grow, and where a call writes their new lengths.
  std::vector<size_t> growing_;
  Integers new_lengths_;
  mutable std::shared_mutex mutex_;
};

}  // namespace supple
