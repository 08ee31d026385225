#include "training/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace supple::training {
namespace {

template <typename Items>
std::uint64_t hash_of(const Items& items) {
  return checksum(std::as_bytes(std::span(items)));
}

TrainerOptions completed(TrainerOptions options) {
  options.step.clips = options.most_norm.has_value();
  if (options.ranks == nullptr) return options;
  options.step.ranks = options.ranks->count();
  if (options.loading.threads == 0) options.loading.threads = options.ranks->threads();
  return options;
}

/// The graph ends here, so that nothing holds on to the source.
Bundle compile_step(const onnx::Source& source, const BuildOptions& options, Step& step) {
  return build_derived(source, options, *std::exchange(step.graph, nullptr), step.recipe);
}

onnx::Source without_slots(const onnx::Source& source, std::span<const Slot> slots) {
  onnx::Changes changes;
  for (const Slot& slot : slots) changes.weights.emplace(slot.weight, Tensor(DType::U8, {0}));
  return onnx::changed(source, changes);
}

/// A hash of the initializers that are not trained.
std::uint64_t hash_of_frozen(const onnx::Source& source, std::span<const Slot> slots) {
  onnx::TensorLoader loader = source.loader();
  std::uint64_t hash = 0;
  for (const onnx::Weight& weight : onnx::find_weights(source)) {
    if (std::ranges::count(slots, weight.name, &Slot::weight) == 0)
      hash = hash_combine(hash, checksum(loader.load(*source.initializer(weight.name)).contents()));
  }
  return hash;
}

/// Zeros for each slot, in one run of pages.
std::vector<Tensor> allocate_slots(std::span<const Slot> slots) {
  std::vector<size_t> offsets = {0};
  for (const Slot& slot : slots)
    offsets.push_back(offsets.back() +
                      round_up(View{slot.layout.stored_dtype(), slot.layout.shape}.bytes(), kAlignment));
  const std::shared_ptr<Storage> pages = allocate_pages(offsets.back());
  std::vector<Tensor> tensors;
  for (const Slot& slot : slots)
    tensors.emplace_back(slot.layout.stored_dtype(), slot.layout.stored_shape(),
                         pages->data() + offsets[tensors.size()], pages);
  return tensors;
}

}  // namespace

class Trainer::StepCaller final : public Caller {
 public:
  StepCaller(Trainer& trainer, std::span<const Tensor> batch, std::span<const DeviceName> devices,
             std::uint64_t subject)
      : trainer_(trainer), batch_(batch), devices_(devices), subject_(subject) {}

  size_t input_count() const override { return batch_.size() + trainer_.arguments_.size(); }
  View input(size_t position) const override {
    return (position < batch_.size() ? batch_[position] : trainer_.arguments_[position - batch_.size()])
        .borrowed();
  }
  DeviceName input_device(size_t position) const override {
    return position < devices_.size() ? devices_[position] : DeviceName();
  }
  Mirror* mirror(size_t position) const override {
    const size_t slot = position - batch_.size();
    return position >= batch_.size() && slot < trainer_.mirrors_.size() ? &trainer_.mirrors_[slot] : nullptr;
  }
  std::byte* place(size_t /*position*/, const View& layout, Workspace& /*workspace*/) override {
    loss_dtype_ = layout.dtype;
    return loss_.data();
  }
  void all_reduce(const View& values, std::byte* sums) override {
    trainer_.options_.ranks->sum(values, sums, {subject_, trainer_.options_.seconds_to_wait});
  }
  /// An interrupt among the updates would leave only some of them done.
  bool stops_anywhere() const override { return false; }

  double loss() const { return load_scalar(loss_.data(), loss_dtype_).real; }

 private:
  Trainer& trainer_;
  std::span<const Tensor> batch_;
  std::span<const DeviceName> devices_;
  std::uint64_t subject_;
  alignas(double) std::array<std::byte, sizeof(double)> loss_ = {};
  DType loss_dtype_ = DType::F32;
};

Trainer::Trainer(const onnx::Source& source, TrainerOptions options)
    : options_(completed(std::move(options))),
      step_(make_step(source, options_.step, options_.build)),
      module_(compile_step(source, options_.build, step_), options_.loading),
      skeleton_(without_slots(source, step_.slots)),
      arguments_(allocate_slots(step_.slots)),
      mirrors_(step_.slots.size()),
      history_(hash_of(step_.recipe)) {
  const Model& model = module_.model();
  Ranks* ranks = options_.ranks;
  if (ranks != nullptr && model.devices().size() > 1)
    throw UnsupportedError("a rank needs one device: name it, in place of \"auto\"");
  if (ranks != nullptr) history_ = hash_combine(history_, hash_of_frozen(source, step_.slots));
  onnx::TensorLoader loader = source.loader();
  for (size_t i = 0; i < step_.slots.size(); ++i) {
    const auto& [weight, state, layout] = step_.slots[i];
    if (!state.empty()) continue;
    const Tensor value = loader.load(*source.initializer(weight));
    if (ranks == nullptr || ranks->rank() == 0) layout.store(value, arguments_[i]);
    if (value.owner()) value.owner()->evict();
    if (ranks == nullptr) continue;
    ranks->sum(arguments_[i].copy().borrowed(), arguments_[i].data(),
               {hash_combine(history_, hash_of(weight)), options_.seconds_to_wait});
  }
  const size_t first = step_.feeds + step_.labels;
  arguments_.emplace_back(model.inputs()[first + arguments_.size()].dtype,
                          Integers{static_cast<int64_t>(std::tuple_size_v<Coefficients>)});
  arguments_.resize(model.inputs().size() - first);
}

void Trainer::expect_same_state(const Optimizer& optimizer) const {
  if (optimizer.kind != options_.step.optimizer.kind ||
      optimizer.state_names() != options_.step.optimizer.state_names())
    throw InputError("a trainer cannot change the kind of its optimizer, or whether that has momentum");
}

double Trainer::step(std::span<const Tensor> batch, std::span<const DeviceName> devices,
                     const Optimizer& optimizer) {
  check_count(batch.size(), module_.artifact().caller_inputs().first(step_.feeds + step_.labels));
  expect_same_state(optimizer);
  const std::scoped_lock lock(mutex_);
  const Coefficients numbers = coefficients_of(optimizer, steps_, options_.most_norm.value_or(0));
  const Tensor& coefficients = arguments_[step_.slots.size()];
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Scalar number = narrow(Scalar::of_real(numbers.at(i)), coefficients.dtype());
    if (!std::isfinite(number.real))
      throw InputError("the optimizer's settings are too large for the weights' type");
    coefficients.set(static_cast<int64_t>(i), number);
  }
  const int64_t rank = options_.ranks != nullptr ? options_.ranks->rank() : 0;
  for (size_t i = step_.slots.size() + 1; i < arguments_.size(); ++i) {
    constexpr int kUnusedBits = 18;
    const std::uint64_t key = hash_of(
        std::array<int64_t, 4>{options_.seed, steps_, rank, static_cast<int64_t>(arguments_.size() - i)});
    arguments_[i] = Tensor(DType::Bool, {0, static_cast<int64_t>(key >> kUnusedBits)}, nullptr, nullptr);
  }
  StepCaller caller(*this, batch, devices, hash_combine(hash_combine(history_, steps_), hash_of(numbers)));
  module_.model().run(caller);
  ++steps_;
  return caller.loss();
}

size_t Trainer::slot_of(const std::string& weight) const {
  const auto found = std::ranges::find_if(
      step_.slots, [&](const Slot& slot) { return slot.weight == weight && slot.state.empty(); });
  if (found == step_.slots.end())
    throw InputError(quote(weight) + " is not among the weights that are trained");
  return found - step_.slots.begin();
}

const Tensor& Trainer::fetched(size_t slot) {
  mirrors_[slot].fetch();
  return arguments_[slot];
}

void Trainer::overwrite(size_t slot, const Tensor& value) {
  mirrors_[slot].release();
  step_.slots[slot].layout.store(value, arguments_[slot]);
  history_ = hash_combine(history_, checksum(arguments_[slot].contents()));
}

Tensor Trainer::weight(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const size_t slot = slot_of(name);
  const WeightLayout& layout = step_.slots[slot].layout;
  return layout.read(fetched(slot), layout.dtype).copy();
}

void Trainer::set_weights(const std::map<std::string, Tensor>& weights) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, value] : weights) {
    const Integers& shape = step_.slots[slot_of(name)].layout.shape;
    if (is_float(value.dtype()) && value.shape() == shape) continue;
    throw InputError(fmt::format("weight {} must be floats of the shape [{}], not {}[{}]", quote(name),
                                 join(shape), long_name(value.dtype()), join(value.shape())));
  }
  for (const auto& [name, value] : weights) overwrite(slot_of(name), value.dense());
}

void Trainer::save(const std::filesystem::path& path, const Optimizer& optimizer, const std::string& notes) {
  expect_same_state(optimizer);
  const std::scoped_lock lock(mutex_);
  Checkpoint checkpoint{{}, optimizer, steps_, options_.seed, notes};
  for (const Slot& slot : step_.slots)
    checkpoint.values.push_back(
        slot.layout.read(fetched(checkpoint.values.size()), slot.layout.stored_dtype()));
  write_checkpoint(path, step_.slots, checkpoint);
}

Checkpoint Trainer::restore(const std::filesystem::path& path) {
  const std::scoped_lock lock(mutex_);
  Checkpoint checkpoint = read_checkpoint(path, step_.slots, options_.step.optimizer.kind);
  history_ = 0;
  for (size_t slot = 0; slot < step_.slots.size(); ++slot) overwrite(slot, checkpoint.values[slot]);
  steps_ = checkpoint.steps;
  options_.seed = checkpoint.seed;
  checkpoint.values.clear();
  return checkpoint;
}

onnx::Changes Trainer::changes(bool ends_training) {
  onnx::Changes result{.ends_training = ends_training};
  for (size_t i = 0; i < step_.slots.size(); ++i) {
    const auto& [weight, state, layout] = step_.slots[i];
    if (state.empty()) result.weights.emplace(weight, layout.read(fetched(i), layout.dtype));
  }
  return result;
}

onnx::Source Trainer::trained(bool ends_training) {
  const std::scoped_lock lock(mutex_);
  return onnx::changed(skeleton_, changes(ends_training));
}

void Trainer::export_onnx(const std::filesystem::path& path, bool ends_training, size_t most_bytes) {
  const std::scoped_lock lock(mutex_);
  onnx::write_model(skeleton_, changes(ends_training), path, most_bytes);
}

}  // namespace supple::training
