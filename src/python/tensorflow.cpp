// Two ops for TensorFlow's graphs. `SuppleCluster` runs compiled code on TensorFlow's memory, with no Python.
// `SuppleChoose` finds the code for a cluster whose ranks or axes only a call can tell.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "graph/symbolic.h"
#include "python/bindings.h"
#include "python/casters.h"
#include "python/preparation.h"
#include "python/tensorflow_api.h"

namespace supple::python {
namespace {

namespace nb = nanobind;
namespace tf = tensorflow;

const tf::Api* api = nullptr;

DType dtype_of(int code) {
  static const std::map<int, DType> dtypes = {
      {1, DType::F32},  {2, DType::F64},  {3, DType::I32},   {4, DType::U8},    {5, DType::I16},
      {6, DType::I8},   {9, DType::I64},  {10, DType::Bool}, {14, DType::BF16}, {17, DType::U16},
      {19, DType::F16}, {22, DType::U32}, {23, DType::U64}};
  const auto found = dtypes.find(code);
  if (found == dtypes.end()) throw InputError("a tensor is not one of real numbers");
  return found->second;
}

class Status {
 public:
  Status() : status_(api->new_status.call(), api->delete_status.call) {}

  tf::Status* get() const { return status_.get(); }
  void check() const {
    if (api->status_code.call(get()) != 0) throw DeviceError(api->status_message.call(get()));
  }

 private:
  std::unique_ptr<tf::Status, void (*)(tf::Status*)> status_;
};

/// A reference to one of TensorFlow's tensors.
struct Operand {
  std::shared_ptr<tf::Tensor> tensor;
  DType dtype;
  Integers shape;
  std::byte* data;

  View view() const { return {dtype, shape, data}; }
};

/// One call of an op, whose first input is the number of what is to serve it.
class OpCall final : public Caller {
 public:
  explicit OpCall(tf::Context* context) : context_(context) {
    const int count = api->input_count.call(context);
    if (count == 0) throw InputError("the op has no inputs");
    number = *reinterpret_cast<const int64_t*>(read(0, /*is_number=*/true).data);
    operands.reserve(count - 1);
    for (int i = 1; i < count; ++i) operands.push_back(read(i, /*is_number=*/false));
  }

  size_t input_count() const override { return operands.size() + prepared.size(); }
  View input(size_t position) const override {
    return position < operands.size() ? operands[position].view()
                                      : prepared[position - operands.size()].borrowed();
  }
  std::byte* place(size_t position, const View& layout, Workspace& /*workspace*/) override {
    return allocate(static_cast<int>(position), layout);
  }

  std::byte* allocate(int position, const View& layout) {
    tf::Tensor* output = api->allocate_output.call(
        context_, position, api->output_type.call(context_, position), layout.shape.data(),
        std::ssize(layout.shape), layout.bytes(), status_.get());
    status_.check();
    // The context keeps a reference of its own.
    auto* data = static_cast<std::byte*>(api->tensor_data.call(output));
    api->delete_tensor.call(output);
    return data;
  }

  int64_t number = 0;
  std::vector<Operand> operands;
  std::span<const Tensor> prepared;

 private:
  Operand read(int position, bool is_number) const {
    tf::Tensor* tensor = nullptr;
    api->get_input.call(context_, position, &tensor, status_.get());
    status_.check();
    Operand operand{{tensor, api->delete_tensor.call},
                    dtype_of(api->tensor_type.call(tensor)),
                    Integers(api->tensor_rank.call(tensor)),
                    static_cast<std::byte*>(api->tensor_data.call(tensor))};
    for (int axis = 0; axis < std::ssize(operand.shape); ++axis)
      operand.shape[axis] = api->tensor_size.call(tensor, axis);
    if (is_number && !operand.shape.empty()) throw InputError("the op's first input must be a scalar");
    return operand;
  }

  tf::Context* context_;
  Status status_;
};

/// The objects that ops name by number. Python owns them.
template <typename T>
class Numbered {
 public:
  static int64_t add(const std::shared_ptr<T>& item) {
    Numbered& all = instance();
    const std::scoped_lock lock(all.mutex_);
    std::erase_if(all.items_, [](const auto& entry) { return entry.second.expired(); });
    all.items_.emplace(all.count_, item);
    return all.count_++;
  }

  static std::shared_ptr<T> find(int64_t number) {
    Numbered& all = instance();
    const std::scoped_lock lock(all.mutex_);
    const auto found = all.items_.find(number);
    std::shared_ptr<T> item = found == all.items_.end() ? nullptr : found->second.lock();
    if (!item) throw InputError("its compiled code is not in this process");
    return item;
  }

 private:
  /// It is never destroyed, since TensorFlow's threads may outlast `main`.
  static Numbered& instance() {
    static auto* const all = new Numbered;
    return *all;
  }

  std::mutex mutex_;
  std::map<int64_t, std::weak_ptr<T>> items_;
  int64_t count_ = 0;
};

class Cluster {
 public:
  /// `steady` has the position of each input of `preparation` among those of the op.
  Cluster(const Variant& code, const Variant* preparation, std::vector<size_t> steady)
      : code_(code.module.bundle(), options_of(code)), steady_(std::move(steady)) {
    if (preparation != nullptr) preparation_.emplace(preparation->module.bundle(), options_of(code));
  }

  void run(OpCall& call) {
    const std::shared_ptr<const Prepared> prepared = preparation_ ? prepare(call) : nullptr;
    if (prepared) call.prepared = prepared->results;
    code_.model().run(call);
  }

  int64_t number = 0;

 private:
  /// TensorFlow never writes to a variable's memory while something else refers to it. So for as long as
  /// `sources` are held, an input at the same address has the same values.
  struct Prepared {
    std::vector<Operand> sources;
    std::vector<Tensor> results;
  };
  /// Several models may share a cluster.
  static constexpr size_t kMostPrepared = 4;

  static LoadOptions options_of(const Variant& variant) {
    return {.threads = variant.module.threads(),
            .checks_weights = false,
            .device = DeviceName::parse(variant.module.device_text())};
  }

  std::shared_ptr<const Prepared> prepare(const OpCall& call) {
    auto fresh = std::make_shared<Prepared>();
    for (const size_t position : steady_) fresh->sources.push_back(call.operands.at(position));
    const auto is_same = [](const Operand& a, const Operand& b) {
      return a.data == b.data && a.shape == b.shape;
    };
    const std::scoped_lock lock(mutex_);
    for (const std::shared_ptr<const Prepared>& known : prepared_) {
      if (std::ranges::equal(known->sources, fresh->sources, is_same)) return known;
    }
    std::erase_if(prepared_, [](const std::shared_ptr<const Prepared>& known) {
      return std::ranges::any_of(known->sources, [](const Operand& source) {
        return api->if_unshared.call(source.tensor.get()) != nullptr;
      });
    });
    if (prepared_.size() == kMostPrepared) prepared_.erase(prepared_.begin());
    std::vector<Tensor> inputs;
    for (const Operand& source : fresh->sources) inputs.push_back(Tensor::of(source.view()));
    fresh->results = run_preparation(preparation_->model(), inputs);
    return prepared_.emplace_back(fresh);
  }

  Module code_;
  std::optional<Module> preparation_;
  std::vector<size_t> steady_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Prepared>> prepared_;
};

/// Remembers which cluster serves which calls, and asks Python about any other.
class Chooser {
 public:
  /// `choose` takes the chooser's number, and the shape of each input, with its elements if they are a few
  /// integers. It gives a cluster's number or -1, and what must recur for that to serve: the inputs whose
  /// elements must, and the (input, axis) whose sizes must.
  static inline nb::handle choose;

  int64_t cluster_for(const OpCall& call) {
    if (const std::optional<int64_t> known = find(call)) return *known;
    const nb::gil_scoped_acquire held;
    try {
      return remember(call, choose(number, describe(call)));
    } catch (const nb::python_error& error) {
      throw InternalError(error.what());
    }
  }

  int64_t number = 0;

 private:
  struct Choice {
    int64_t cluster;
    std::vector<size_t> by_elements;
    std::vector<std::pair<size_t, size_t>> by_size;
    Integers key = {};

    Integers key_of(const OpCall& call) const {
      Integers found;
      for (const Operand& operand : call.operands) found.push_back(std::ssize(operand.shape));
      for (const auto& [position, axis] : by_size) {
        const Integers& shape = call.operands.at(position).shape;
        found.push_back(axis < shape.size() ? shape[axis] : -1);
      }
      for (const size_t position : by_elements) {
        const Integers elements = elements_of(call.operands.at(position)).value_or(Integers());
        found.push_back(std::ssize(elements));
        std::ranges::copy(elements, std::back_inserter(found));
      }
      return found;
    }
  };
  /// TensorFlow runs the calls that would need more.
  static constexpr size_t kMostChoices = 64;

  static std::optional<Integers> elements_of(const Operand& operand) {
    const Tensor tensor = Tensor::of(operand.view());
    if (is_float(tensor.dtype()) || tensor.count() > kMostSymbolicElements) return std::nullopt;
    Integers elements;
    for (int64_t i = 0; i < tensor.count(); ++i) elements.push_back(tensor.at(i).integer);
    return elements;
  }

  static nb::list describe(const OpCall& call) {
    nb::list inputs;
    for (const Operand& operand : call.operands)
      inputs.append(nb::make_tuple(operand.shape, elements_of(operand)));
    return inputs;
  }

  std::optional<int64_t> find(const OpCall& call) {
    const std::scoped_lock lock(mutex_);
    for (const Choice& choice : choices_) {
      if (choice.key == choice.key_of(call)) return choice.cluster;
    }
    return choices_.size() < kMostChoices ? std::nullopt : std::optional<int64_t>(-1);
  }

  int64_t remember(const OpCall& call, const nb::object& answer) {
    Choice choice{nb::cast<int64_t>(answer[0]), nb::cast<std::vector<size_t>>(answer[1]),
                  nb::cast<decltype(Choice::by_size)>(answer[2])};
    choice.key = choice.key_of(call);
    const std::scoped_lock lock(mutex_);
    return choices_.emplace_back(choice).cluster;
  }

  std::mutex mutex_;
  std::vector<Choice> choices_;
};

void run_cluster(OpCall& call) { Numbered<Cluster>::find(call.number)->run(call); }

void run_chooser(OpCall& call) {
  const int64_t chosen = Numbered<Chooser>::find(call.number)->cluster_for(call);
  *reinterpret_cast<int64_t*>(call.allocate(0, {DType::I64, {}})) = chosen;
}

template <void (*kBody)(OpCall&)>
void compute(void* /*kernel*/, tf::Context* context) noexcept {
  const auto fail = [&](int code, const char* message) {
    const Status status;
    api->set_status.call(status.get(), code, message);
    api->fail.call(context, status.get());
  };
  try {
    OpCall call(context);
    kBody(call);
  } catch (const DeviceError& error) {
    fail(tf::kResourceExhausted, error.what());
  } catch (const Error& error) {
    fail(tf::kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    fail(tf::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    fail(tf::kInternal, error.what());
  }
}

void register_op(const char* name, const char* outputs, const char* output_types, tf::Compute* kernel) {
  tf::OpBuilder* op = api->new_op.call(name);
  api->add_input.call(op, "number: int64");
  api->add_input.call(op, "inputs: Tin");
  api->add_attribute.call(op, "Tin: list(type) >= 0");
  api->add_output.call(op, outputs);
  if (output_types != nullptr) api->add_attribute.call(op, output_types);
  // TensorFlow would otherwise run it while it optimises the graph.
  api->set_stateful.call(op, true);
  api->set_inference.call(op, api->infer_nothing.call);
  const Status status;
  api->register_op.call(op, status.get());
  status.check();
  api->register_kernel.call(name, api->new_kernel.call(name, "CPU", nullptr, kernel, nullptr), status.get());
  status.check();
}

void register_ops(const nb::bytes& path, const nb::callable& choose) {
  if (api != nullptr) return;
  const std::optional<SharedLibrary> library = SharedLibrary::open({to_string(path)});
  if (!library) throw UnsupportedError("cannot open TensorFlow's library " + quote(to_string(path)));
  api = new tf::Api{*library};
  Chooser::choose = choose.inc_ref();
  register_op("SuppleCluster", "outputs: Tout", "Tout: list(type) >= 0", compute<run_cluster>);
  register_op("SuppleChoose", "cluster: int64", nullptr, compute<run_chooser>);
}

template <typename T, typename... Arguments>
std::shared_ptr<T> make_numbered(Arguments... arguments) {
  auto item = std::make_shared<T>(arguments...);
  item->number = Numbered<T>::add(item);
  return item;
}

}  // namespace

void bind_tensorflow(nb::module_& module) {
  module.def("register_tensorflow_ops", &register_ops);
  nb::class_<Cluster>(module, "TensorFlowCluster")
      .def_static("of", &make_numbered<Cluster, const Variant&, const Variant*, const std::vector<size_t>&>,
                  nb::arg(), nb::arg().none(), nb::arg())
      .def_ro("number", &Cluster::number);
  nb::class_<Chooser>(module, "TensorFlowChooser")
      .def_static("of", &make_numbered<Chooser>)
      .def_ro("number", &Chooser::number);
}

}  // namespace supple::python
