// Supple's runtime for C++17: supple.h with ownership and exceptions. That header documents the functions.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "supple/supple.h"

namespace supple {  // NOLINT(modernize-concat-nested-namespaces): it is C++17.
// The library has classes of the same names.
inline namespace api {

/// What every failure throws.
class Error : public std::runtime_error {
 public:
  Error(supple_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  supple_status status() const { return status_; }

 private:
  supple_status status_;
};

/// Throws unless a function of the C API succeeded.
inline void check(supple_status status) {
  if (status != SUPPLE_OK) throw Error(status, supple_last_error());
}

/// The dtype of a C++ type.
template <typename T>
constexpr supple_dtype dtype_of() {
  using Plain = std::remove_cv_t<T>;
  static_assert(std::is_arithmetic_v<Plain> && sizeof(Plain) <= sizeof(double), "no dtype has this type");
  if (std::is_same_v<Plain, bool>) return SUPPLE_BOOL;
  if (std::is_floating_point_v<Plain>)
    return sizeof(Plain) == sizeof(float) ? SUPPLE_FLOAT32 : SUPPLE_FLOAT64;
  supple_dtype dtype = std::is_signed_v<Plain> ? SUPPLE_INT8 : SUPPLE_UINT8;
  for (size_t size = 1; size < sizeof(Plain); size *= 2) ++dtype;
  return dtype;
}

/// A row-major array: a view of the caller's memory, or one that Supple returned. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  /// A view of what a tensor of the C API describes.
  explicit Tensor(const supple_tensor& raw) : raw_(raw) { raw_.owner = nullptr; }

  /// Takes over a tensor that the C API returned, and zeroes the struct.
  static Tensor adopt(supple_tensor& raw) {
    Tensor tensor(raw);
    tensor.owner_.reset(std::exchange(raw, {}).owner, [](void* owner) {
      supple_tensor returned{};
      returned.owner = owner;
      supple_tensor_release(&returned);
    });
    return tensor;
  }

  /// A view of a DLPack `DLTensor`.
  static Tensor from_dlpack(const void* dl_tensor) {
    Tensor tensor;
    check(supple_tensor_from_dlpack(dl_tensor, &tensor.raw_));
    return tensor;
  }

  /// A view of `bytes` at `data`.
  Tensor(supple_dtype dtype, const void* data, size_t bytes, const std::vector<std::int64_t>& shape) {
    if (shape.size() > SUPPLE_MAX_RANK) throw Error(SUPPLE_INPUT_ERROR, "a tensor has at most 64 axes");
    raw_.data = const_cast<void*>(data);
    raw_.bytes = bytes;
    raw_.dtype = dtype;
    raw_.rank = static_cast<std::int32_t>(shape.size());
    std::copy(shape.begin(), shape.end(), raw_.shape);  // NOLINT(modernize-use-ranges)
  }
  /// A view of as many elements as the shape has.
  template <typename T>
  Tensor(const T* data, const std::vector<std::int64_t>& shape) : Tensor(dtype_of<T>(), data, 0, shape) {
    check(supple_tensor_bytes(&raw_, &raw_.bytes));
  }
  /// A view of a vector. As an output of `run_into`, it needs no shape.
  template <typename T>
  explicit Tensor(const std::vector<T>& values, const std::vector<std::int64_t>& shape = {})
      : Tensor(dtype_of<T>(), values.data(), values.size() * sizeof(T), shape) {
    if (!shape.empty() && size() > values.size())
      throw Error(SUPPLE_INPUT_ERROR, "the vector is too short for its shape");
    if (values.empty()) raw_.data = nullptr;
  }
  template <typename T>
  explicit Tensor(std::vector<T>&& values, const std::vector<std::int64_t>& shape = {}) = delete;

  supple_dtype dtype() const { return raw_.dtype; }
  std::vector<std::int64_t> shape() const { return {raw_.shape, raw_.shape + raw_.rank}; }
  /// The number of elements.
  size_t size() const {
    size_t bytes = 0;
    check(supple_tensor_bytes(&raw_, &bytes));
    return bytes / supple_dtype_size(raw_.dtype);
  }
  /// Throws unless `T` is the elements' type.
  template <typename T>
  T* data() const {
    if (dtype_of<T>() == raw_.dtype) return static_cast<T*>(raw_.data);
    throw Error(SUPPLE_INPUT_ERROR,
                std::string("the tensor does not hold ") + supple_dtype_name(dtype_of<T>()));
  }
  /// A view, which owns nothing.
  const supple_tensor& raw() const { return raw_; }

 private:
  friend class Runnable;

  supple_tensor raw_{};
  std::shared_ptr<void> owner_;
};

/// The calls of a Model or of a State.
class Runnable {
 public:
  const supple_info& info() const {
    const supple_info* info = nullptr;
    check(supple_model_info(model_.get(), &info));
    return *info;
  }

  /// Takes the inputs in order, and returns the outputs in order.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const {
    std::vector<supple_tensor> outputs(info().output_count);
    call(supple_run, supple_state_run, inputs, outputs);
    std::vector<Tensor> results;
    for (supple_tensor& output : outputs) results.push_back(Tensor::adopt(output));
    return results;
  }

  /// The same by name.
  std::map<std::string, Tensor> run_named(const std::map<std::string, Tensor>& inputs) const {
    std::vector<Tensor> ordered;
    size_t position = 0;
    for (const auto& input : inputs)
      check(supple_model_find_input(model_.get(), input.first.c_str(), &position));
    for (size_t i = 0; i < info().input_count; ++i) {
      const std::string name = info().inputs[i]->name;
      const auto found = inputs.find(name);
      if (found == inputs.end()) throw Error(SUPPLE_INPUT_ERROR, "missing input \"" + name + "\"");
      ordered.push_back(found->second);
    }
    std::map<std::string, Tensor> outputs;
    for (const Tensor& output : run(ordered)) outputs.emplace(info().outputs[outputs.size()]->name, output);
    return outputs;
  }

  /// Writes into the memory that `outputs` view, and sets their shapes. With up to 16 inputs and 16 outputs,
  /// a warm call allocates nothing.
  void run_into(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) const {
    for (size_t i = 0; i < std::min(outputs.size(), info().output_count); ++i) {
      const supple_spec& spec = *info().outputs[i];
      if (outputs[i].dtype() == spec.dtype) continue;
      throw Error(SUPPLE_INPUT_ERROR, std::string("output \"") + spec.name + "\" needs room for " +
                                          supple_dtype_name(spec.dtype));
    }
    RawTensors raw(outputs);
    call(supple_run_into, supple_state_run_into, inputs, raw);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].raw_ = raw.data()[i];
  }

  /// The shape of each output, with SUPPLE_UNKNOWN_SIZE where data decides.
  std::vector<std::vector<std::int64_t>> output_shapes(const std::vector<Tensor>& inputs) const {
    std::vector<supple_tensor> outputs(info().output_count);
    call(supple_output_shapes, supple_state_output_shapes, inputs, outputs);
    std::vector<std::vector<std::int64_t>> shapes;
    for (const supple_tensor& output : outputs) shapes.push_back(Tensor(output).shape());
    return shapes;
  }

 protected:
  std::shared_ptr<supple_model> model_;
  std::shared_ptr<supple_state> state_;

 private:
  /// An array for the C API, on the stack if it is short.
  class RawTensors {
   public:
    explicit RawTensors(const std::vector<Tensor>& tensors)
        : size_(tensors.size()), many_(size_ > kFew ? size_ : 0) {
      for (size_t i = 0; i < size_; ++i) data()[i] = tensors[i].raw_;
    }
    supple_tensor* data() { return many_.empty() ? few_.data() : many_.data(); }
    size_t size() const { return size_; }

   private:
    static constexpr size_t kFew = 16;
    size_t size_;
    std::array<supple_tensor, kFew> few_;
    std::vector<supple_tensor> many_;
  };

  template <typename OnModel, typename OnState, typename Outputs>
  void call(OnModel on_model, OnState on_state, const std::vector<Tensor>& inputs, Outputs& outputs) const {
    RawTensors raw(inputs);
    check(state_ ? on_state(state_.get(), raw.data(), raw.size(), outputs.data(), outputs.size())
                 : on_model(model_.get(), raw.data(), raw.size(), outputs.data(), outputs.size()));
  }
};

/// What one sequence carries from call to call. Its calls advance it.
class State : public Runnable {
 public:
  State(State&&) = default;
  State& operator=(State&&) = default;

  State copy() const {
    supple_state* state = nullptr;
    check(supple_state_copy(get(), &state));
    return {model_, state};
  }
  std::int64_t length() const {
    std::int64_t length = 0;
    check(supple_state_length(get(), &length));
    return length;
  }
  Tensor read(const std::string& name) const {
    supple_tensor value{};
    check(supple_state_read(get(), name.c_str(), &value));
    return Tensor::adopt(value);
  }
  void reset() const { check(supple_state_reset(get())); }
  void truncate(std::int64_t length) const { check(supple_state_truncate(get(), length)); }
  void select(const std::vector<std::int64_t>& rows) const {
    check(supple_state_select(get(), rows.data(), rows.size()));
  }
  supple_state* get() const { return state_.get(); }

 private:
  friend class Model;
  State(std::shared_ptr<supple_model> model, supple_state* state) {
    state_.reset(state, supple_state_free);
    model_ = std::move(model);
  }
};

/// A compiled model. Copies share it, and any number of threads may run it at once.
class Model : public Runnable {
 public:
  /// Takes over a model of the C API.
  explicit Model(supple_model* model) { model_.reset(model, supple_model_free); }

  static Model load(const std::string& path, int threads = 0, unsigned flags = 0) {
    supple_model* model = nullptr;
    check(supple_model_load(path.c_str(), threads, flags, &model));
    return Model(model);
  }
  /// `device` is "cpu", "cuda[:N]", "opencl[:N]" or "auto".
  static Model load_on(const std::string& device, const std::string& path, int threads = 0,
                       unsigned flags = 0) {
    supple_model* model = nullptr;
    check(supple_model_load_on(device.c_str(), path.c_str(), threads, flags, &model));
    return Model(model);
  }
  /// Loads the model of an emitted library: `Model::load(minilm_load)`.
  static Model load(supple_status (*loader)(int, unsigned, supple_model**), int threads = 0,
                    unsigned flags = 0) {
    supple_model* model = nullptr;
    check(loader(threads, flags, &model));
    return Model(model);
  }

  State new_state(std::int64_t capacity = 0, const std::map<std::string, Tensor>& initial = {}) const {
    std::vector<const char*> names;
    std::vector<supple_tensor> values;
    for (const auto& [name, value] : initial) {
      names.push_back(name.c_str());
      values.push_back(value.raw());
    }
    supple_state* state = nullptr;
    check(supple_state_new(get(), capacity, names.data(), values.data(), names.size(), &state));
    return {model_, state};
  }
  supple_model* get() const { return model_.get(); }
};

}  // namespace api
}  // namespace supple
