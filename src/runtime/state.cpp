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
Integers start_shape(const StateTensor& tensor, const Caller& caller) {
  Integers shape;
  for (const StartSize& size : tensor.start) {
    const bool is_given = size.input && std::cmp_less(*size.input, caller.input_count()) &&
                          size.axis < std::ssize(caller.input(*size.input).shape);
    shape.push_back(is_given ? caller.input(*size.input).shape[size.axis] : size.fixed);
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
  throw InputError(fmt::format("the initial value of {} is {}[{}], but the model takes {}[{}]",
                               quote(spec.name), long_name(value.dtype()), join(value.shape()),
                               long_name(spec.dtype), spec.shape_text()));
}

}  // namespace

Tensor State::Entry::contents() const {
  mirror->fetch();
  return axis ? narrow(buffer, *axis, 0, length) : buffer;
}

State::Entry State::Entry::moved(int64_t capacity) const {
  Integers shape = buffer.shape();
  if (axis) shape[*axis] = capacity;
  if (is_hollow) return {Tensor(buffer.dtype(), shape, nullptr, nullptr), axis, length, true, true};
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
  for (const StateTensor& tensor : model.state_layout().tensors) {
    if (tensor.growing_axis) growing_.push_back(entries_.size());
    entries_.push_back({{}, tensor.growing_axis});
  }
  new_lengths_.resize(growing_.size());
  const std::vector<TensorSpec> specs = model.artifact().state_inputs();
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

State::State(const State& other)
    : model_(other.model_), growing_(other.growing_), new_lengths_(growing_.size()) {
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
      join(model_->artifact().state_inputs(), [](const TensorSpec& one) { return quote(one.name); });
  throw InputError(fmt::format("the state has no tensor {}; it has {}", quote(name), names));
}

void State::start(Entry& entry, size_t position, const Caller& caller, int64_t capacity) const {
  Integers shape = start_shape(model_->state_layout().tensors[position], caller);
  if (entry.axis) shape[*entry.axis] = capacity;
  if (entry.is_hollow) {
    entry.buffer = Tensor(spec(position).dtype, shape, nullptr, nullptr);
  } else if (!entry.axis) {
    entry.buffer = zeros(spec(position).dtype, shape);
  } else if (entry.buffer.shape() != shape) {
    entry.buffer = Tensor(spec(position).dtype, shape);
  }
  entry.started = true;
  entry.mirror = std::make_shared<Mirror>();
}

/// The caller's side of a call, and after it the state's, in the order that StateLayout describes.
class State::Exchange final : public Caller {
 public:
  /// Without `receiver` and `new_lengths`, it serves only for its inputs.
  Exchange(const State& state, const Caller& caller, std::vector<Entry>& entries, Caller* receiver = nullptr,
           int64_t* new_lengths = nullptr)
      : state_(state), caller_(caller), entries_(entries), receiver_(receiver), new_lengths_(new_lengths) {
    check_count(caller.input_count(), state.model_->artifact().caller_inputs());
    for (Entry& entry : entries) entry.length_shape = {entry.length, 0};
  }

  size_t input_count() const override { return state_.model_->inputs().size(); }

  View input(size_t position) const override {
    if (position < caller_.input_count()) return caller_.input(position);
    position -= caller_.input_count();
    if (position < entries_.size()) return entries_[position].buffer.borrowed();
    const Entry& entry = entries_[state_.growing_[position - entries_.size()]];
    return {DType::Bool, entry.length_shape, entry.buffer.data()};
  }

  std::byte* place(size_t position, const View& layout, Workspace& workspace) override {
    const size_t callers = state_.model_->state_layout().caller_outputs;
    if (position < callers) return receiver_->place(position, layout, workspace);
    if (position - callers == entries_.size()) return reinterpret_cast<std::byte*>(new_lengths_);
    Tensor& spare = entries_[position - callers].spare;
    if (!spare.owner() || !std::ranges::equal(spare.shape(), layout.shape))
      spare = Tensor(layout.dtype, {layout.shape.begin(), layout.shape.end()});
    return spare.data();
  }

  DeviceName input_device(size_t position) const override {
    return position < caller_.input_count() ? caller_.input_device(position) : DeviceName();
  }
  DeviceName output_device(size_t position) const override {
    return std::cmp_less(position, state_.model_->state_layout().caller_outputs)
               ? caller_.output_device(position)
               : DeviceName();
  }
  Mirror* mirror(size_t position) const override {
    const size_t entry = position - caller_.input_count();
    const Model& model = *state_.model_;
    if (entry >= entries_.size() || !model.outputs()[model.state_layout().caller_outputs + entry].takes_over)
      return nullptr;
    return entries_[entry].mirror.get();
  }
  std::optional<void*> stream() const override { return caller_.stream(); }

 private:
  const State& state_;
  const Caller& caller_;
  std::vector<Entry>& entries_;
  Caller* receiver_;
  int64_t* new_lengths_;
};

template <typename Attempt>
void State::with_room(const Caller& caller, std::vector<Entry>& entries, int64_t& capacity,
                      Attempt attempt) const {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].started) start(entries[i], i, caller, capacity);
  }
  for (;;) {
    try {
      return attempt();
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
}

void State::run(Caller& caller) {
  const auto lock = claim<Writing>(mutex_);
  // A call writes only past the end of what a buffer holds, or into a spare, so one that fails loses nothing.
  const auto call = [&](std::vector<Entry>& entries) {
    Exchange exchange(*this, caller, entries, &caller, new_lengths_.data());
    model_->run(exchange);
  };
  bool fits = std::ranges::all_of(entries_, &Entry::started);
  try {
    if (fits) call(entries_);
  } catch (const InputError& error) {
    if (!needed_capacity(error)) throw;
    fits = false;
  }
  if (!fits) {
    // Entries start and grow in a copy, for the same reason.
    std::vector<Entry> entries = entries_;
    int64_t capacity = capacity_;
    with_room(caller, entries, capacity, [&] { call(entries); });
    entries_ = std::move(entries);
    capacity_ = capacity;
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (!model_->outputs()[model_->state_layout().caller_outputs + i].takes_over)
      std::swap(entries_[i].buffer, entries_[i].spare);
  }
  for (size_t i = 0; i < growing_.size(); ++i) entries_[growing_[i]].length = new_lengths_[i];
}

void State::run(const Model& model, Caller& caller) {
  if (&model != model_) throw InputError("the state belongs to another model");
  run(caller);
}

std::vector<Tensor> State::run(const Model& model, std::span<const Tensor> inputs) {
  TensorCaller caller(inputs, model.state_layout().caller_outputs);
  run(model, caller);
  return std::move(caller.outputs);
}

std::vector<Integers> State::output_shapes(const Caller& caller) const {
  const auto lock = claim<Reading>(mutex_);
  std::vector<Entry> entries = entries_;
  int64_t capacity = capacity_;
  for (Entry& entry : entries) entry.is_hollow = true;
  std::vector<Integers> shapes;
  with_room(caller, entries, capacity,
            [&] { shapes = model_->output_shapes(Exchange(*this, caller, entries)); });
  shapes.resize(model_->state_layout().caller_outputs);
  return shapes;
}

std::vector<Tensor> State::arguments(std::span<const Tensor> inputs) const {
  State copy(*this);
  const TensorCaller caller(inputs, 0);
  std::vector<Tensor> all(inputs.begin(), inputs.end());
  with_room(caller, copy.entries_, copy.capacity_, [&] {
    all.resize(inputs.size());
    for (const Entry& entry : copy.entries_) all.push_back(entry.buffer);
    for (const size_t position : growing_)
      all.emplace_back(DType::Bool, Integers{copy.entries_[position].length, 0});
    model_->run(all);
  });
  return all;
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
  return zeros(spec(position).dtype,
               start_shape(model_->state_layout().tensors[position], TensorCaller({}, 0)));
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
    entries[i].mirror = std::make_shared<Mirror>();
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      if (rows[row] < 0 || rows[row] >= count)
        throw InputError(fmt::format("row {} is out of range for a batch of {}", rows[row], count));
      narrow(old, axis, rows[row], 1).copy_to(narrow(entries[i].contents(), axis, row, 1));
    }
  }
  entries_ = std::move(entries);
}

}  // namespace supple
