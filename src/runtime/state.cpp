#include "runtime/state.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace supple {
namespace {

constexpr int64_t kLeastCapacity = 64;
constexpr int64_t kMostCapacity = int64_t{1} << 32;

using Reading = std::shared_lock<std::shared_mutex>;
using Writing = std::unique_lock<std::shared_mutex>;

/// Waiting would hide the mistake: calls that race on one sequence would land in any order.
template <typename Lock>
Lock claim(std::shared_mutex& mutex) {
  Lock lock(mutex, std::try_to_lock);
  if (!lock) throw InputError("the state is in use by another thread; give each thread a state of its own");
  return lock;
}

int64_t doubled_until(int64_t capacity, int64_t needed) {
  if (needed > kMostCapacity)
    throw InputError(fmt::format("a state holds at most {} positions, not {}", kMostCapacity, needed));
  while (capacity < needed) capacity = std::max(2 * capacity, kLeastCapacity);
  return capacity;
}

/// The capacity that a failed call asks for, if that is why it failed.
std::optional<int64_t> needed_capacity(const InputError& error) {
  const std::string_view text = error.what();
  if (!text.starts_with(kStateNeedsCapacity)) return std::nullopt;
  return std::stoll(std::string(text.substr(kStateNeedsCapacity.size())));
}

Tensor narrow(const Tensor& tensor, int axis, int64_t start, int64_t count) {
  Integers shape = tensor.shape();
  shape[axis] = count;
  return tensor.view(shape, tensor.strides(), start * tensor.strides()[axis]);
}

/// A call whose input has the wrong rank is about to fail, with a better message than could be given here.
Integers start_shape(const StateTensor& tensor, std::span<const Tensor> inputs) {
  Integers shape;
  for (const StartSize& size : tensor.start) {
    const bool is_given =
        size.input && *size.input < std::ssize(inputs) && size.axis < inputs[*size.input].rank();
    shape.push_back(is_given ? inputs[*size.input].shape()[size.axis] : size.fixed);
  }
  return shape;
}

Tensor zeros(DType dtype, const Integers& shape) {
  Tensor tensor(dtype, shape);
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

void check_initial(const Tensor& value, const TensorSpec& spec) {
  const auto fits = [](int64_t given, const SizeSpec& size) {
    return std::holds_alternative<std::string>(size) || std::get<int64_t>(size) == given;
  };
  if (value.dtype() == spec.dtype && std::ranges::equal(value.shape(), spec.shape, fits)) return;
  const std::string sizes = join(spec.shape, [](const SizeSpec& size) {
    return std::visit([](const auto& part) { return fmt::format("{}", part); }, size);
  });
  throw InputError(fmt::format("the initial value of {} is {}[{}], but the model takes {}[{}]",
                               quote(spec.name), long_name(value.dtype()), join(value.shape()),
                               long_name(spec.dtype), sizes));
}

}  // namespace

std::span<const TensorSpec> caller_inputs(const Model& model) {
  const StateLayout& layout = model.state_layout();
  return std::span(model.inputs())
      .first(layout.tensors.empty() ? model.inputs().size() : layout.caller_inputs);
}

std::span<const TensorSpec> caller_outputs(const Model& model) {
  const StateLayout& layout = model.state_layout();
  return std::span(model.outputs())
      .first(layout.tensors.empty() ? model.outputs().size() : layout.caller_outputs);
}

std::vector<TensorSpec> state_inputs(const Model& model) {
  const StateLayout& layout = model.state_layout();
  auto buffer = model.inputs().begin() + layout.caller_inputs;
  auto length = buffer + std::ssize(layout.tensors);
  std::vector<TensorSpec> specs;
  for (const StateTensor& tensor : layout.tensors) {
    TensorSpec& spec = specs.emplace_back(*buffer++);
    if (tensor.growing_axis) spec.shape[*tensor.growing_axis] = (length++)->shape[0];
  }
  return specs;
}

Tensor State::Entry::contents() const { return axis ? narrow(buffer, *axis, 0, length) : buffer; }

State::Entry State::Entry::moved(int64_t capacity) const {
  Integers shape = buffer.shape();
  if (axis) shape[*axis] = capacity;
  Entry result = {Tensor(buffer.dtype(), shape), axis, length, true};
  contents().copy_to(result.contents());
  return result;
}

State::State(const Model& model, int64_t capacity, const std::map<std::string, Tensor>& initial)
    : model_(&model), capacity_(capacity) {
  if (model.state_layout().tensors.empty())
    throw InputError("the model has no state: compile it with state=\"auto\", or name the pairs");
  if (capacity < 0 || capacity > kMostCapacity)
    throw InputError(fmt::format("capacity must be 0 to {}, not {}", kMostCapacity, capacity));
  for (const StateTensor& tensor : model.state_layout().tensors)
    entries_.push_back({{}, tensor.growing_axis});
  const std::vector<TensorSpec> specs = state_inputs(model);
  for (const auto& [name, value] : initial) {
    const size_t position = position_of(name);
    check_initial(value, specs[position]);
    Entry& entry = entries_[position];
    entry = {value, entry.axis, entry.axis ? value.shape()[*entry.axis] : 0, true};
    capacity_ = doubled_until(capacity_, entry.length);
  }
  for (Entry& entry : entries_) {
    if (entry.started) entry = entry.moved(capacity_);
  }
}

State::State(const State& other) : model_(other.model_) {
  const auto lock = claim<Reading>(other.mutex_);
  capacity_ = other.capacity_;
  for (const Entry& entry : other.entries_)
    entries_.push_back(entry.started ? entry.moved(capacity_) : Entry{{}, entry.axis});
}

const TensorSpec& State::spec(size_t position) const {
  return model_->inputs()[model_->state_layout().caller_inputs + position];
}

size_t State::position_of(const std::string& name) const {
  for (size_t position = 0; position < entries_.size(); ++position) {
    if (spec(position).name == name) return position;
  }
  const std::string names =
      join(state_inputs(*model_), [](const TensorSpec& one) { return quote(one.name); });
  throw InputError(fmt::format("the state has no tensor {}; it has {}", quote(name), names));
}

void State::start(Entry& entry, size_t position, std::span<const Tensor> inputs, int64_t capacity) const {
  Integers shape = start_shape(model_->state_layout().tensors[position], inputs);
  if (!entry.axis) {
    entry.buffer = zeros(spec(position).dtype, shape);
  } else {
    shape[*entry.axis] = capacity;
    if (entry.buffer.shape() != shape) entry.buffer = Tensor(spec(position).dtype, shape);
  }
  entry.started = true;
}

std::vector<Tensor> State::call(std::span<const Tensor> inputs, const std::vector<Entry>& entries) const {
  std::vector<Tensor> arguments(inputs.begin(), inputs.end());
  for (const Entry& entry : entries) arguments.push_back(entry.buffer);
  for (const Entry& entry : entries) {
    if (entry.axis)
      arguments.emplace_back(DType::Bool, Integers{entry.length, 0}, entry.buffer.data(), nullptr);
  }
  return model_->run(arguments);
}

std::vector<Tensor> State::run(const Model& model, std::span<const Tensor> inputs) {
  if (&model != model_) throw InputError("the state belongs to another model");
  const StateLayout& layout = model.state_layout();
  if (std::ssize(inputs) != layout.caller_inputs)
    throw InputError(fmt::format("the model takes {} inputs, not {}", layout.caller_inputs, inputs.size()));
  const auto lock = claim<Writing>(mutex_);

  // The call writes only past the end of what a buffer holds, so until the entries are replaced nothing is
  // lost.
  std::vector<Entry> entries = entries_;
  int64_t capacity = capacity_;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].started) start(entries[i], i, inputs, capacity);
  }
  std::vector<Tensor> outputs;
  while (outputs.empty()) {
    try {
      outputs = call(inputs, entries);
    } catch (const InputError& error) {
      // Only the host program can tell how much a call adds. It checks that before the kernels that need it.
      const std::optional<int64_t> needed = needed_capacity(error);
      if (!needed || *needed <= capacity) throw;
      capacity = doubled_until(capacity, *needed);
      for (Entry& entry : entries) {
        if (entry.axis) entry = entry.moved(capacity);
      }
    }
  }

  int64_t grown = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].buffer = outputs[layout.caller_outputs + i];
    if (entries[i].axis) entries[i].length = outputs.back().at(grown++).integer;
  }
  entries_ = std::move(entries);
  capacity_ = capacity;
  outputs.resize(layout.caller_outputs);
  return outputs;
}

int64_t State::length() const {
  const auto lock = claim<Reading>(mutex_);
  return std::ranges::max_element(entries_, {}, &Entry::length)->length;
}

int64_t State::capacity() const {
  const auto lock = claim<Reading>(mutex_);
  return capacity_;
}

Tensor State::read(const std::string& name) const {
  const auto lock = claim<Reading>(mutex_);
  const size_t position = position_of(name);
  const Entry& entry = entries_[position];
  if (entry.started) return entry.moved(entry.length).buffer;
  return zeros(spec(position).dtype, start_shape(model_->state_layout().tensors[position], {}));
}

void State::reset() {
  const auto lock = claim<Writing>(mutex_);
  for (Entry& entry : entries_) entry = {entry.axis ? entry.buffer : Tensor(), entry.axis};
}

void State::truncate(int64_t length) {
  const auto lock = claim<Writing>(mutex_);
  const int64_t held = std::ranges::max_element(entries_, {}, &Entry::length)->length;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const bool is_overwritten = !model_->outputs()[model_->state_layout().caller_outputs + i].takes_over;
    if (is_overwritten || (entries_[i].axis && entries_[i].length != held)) {
      throw InputError(
          fmt::format("the state cannot be truncated: {} {}", quote(spec(i).name),
                      is_overwritten ? "is replaced by each call" : "is shorter than the others"));
    }
  }
  if (length < 0 || length > held)
    throw InputError(fmt::format("cannot truncate a state of length {} to {}", held, length));
  for (Entry& entry : entries_) entry.length = std::min(entry.length, length);
}

void State::select(std::span<const int64_t> rows) {
  const auto lock = claim<Writing>(mutex_);
  std::vector<Entry> entries = entries_;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::vector<StartSize>& sizes = model_->state_layout().tensors[i].start;
    const auto batch =
        std::ranges::find_if(sizes, [](const StartSize& size) { return size.input.has_value(); });
    if (batch == sizes.end())
      throw InputError(
          fmt::format("cannot select rows: no axis of {} follows the inputs", quote(spec(i).name)));
    if (!entries[i].started) throw InputError("cannot select rows before the first call");
    const int axis = static_cast<int>(batch - sizes.begin());
    const Tensor old = entries[i].contents();
    Integers shape = entries[i].buffer.shape();
    const int64_t count = std::exchange(shape[axis], std::ssize(rows));
    entries[i].buffer = Tensor(old.dtype(), shape);
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      if (rows[row] < 0 || rows[row] >= count)
        throw InputError(fmt::format("row {} is out of range for a batch of {}", rows[row], count));
      narrow(old, axis, rows[row], 1).copy_to(narrow(entries[i].contents(), axis, row, 1));
    }
  }
  entries_ = std::move(entries);
}

}  // namespace supple
