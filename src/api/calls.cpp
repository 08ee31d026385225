// Running models and states, for C.

#include <utility>

#include "api/handles.h"
#include "api/tensors.h"
#include "base/text.h"

using namespace supple;        // NOLINT(google-build-using-namespace)
using namespace supple::capi;  // NOLINT(google-build-using-namespace)

namespace {

Bytes elements_of(const supple_tensor& tensor) { return {view_of(tensor).data, view_of(tensor).bytes()}; }

/// The arguments of a call, as they were passed.
struct Arguments {
  const supple_tensor* inputs;
  size_t input_count;
  supple_tensor* outputs;
  size_t output_count;
  std::optional<void*> stream = {};
};

/// A call from C, whose arguments are checked as far as the runtime does not check them itself.
class Call final : public Caller {
 public:
  enum class Purpose : std::uint8_t { Return, Fill, Shapes };

  Call(const Artifact& artifact, const Arguments& arguments, Purpose purpose)
      : artifact_(artifact),
        inputs_(array(arguments.inputs, arguments.input_count, "inputs")),
        outputs_(array(arguments.outputs, arguments.output_count, "outputs")),
        purpose_(purpose),
        stream_(arguments.stream) {
    check_count(inputs_.size(), artifact.caller_inputs(), "inputs");
    check_count(outputs_.size(), artifact.caller_outputs(), "outputs");
    if (overlap(std::as_bytes(inputs_), std::as_bytes(outputs_)))
      throw InputError("`inputs` and `outputs` must be different arrays");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::string fault =
          purpose == Purpose::Shapes ? fault_in_layout(inputs_[i]) : fault_in_input(inputs_[i]);
      if (!fault.empty())
        throw InputError(fmt::format("input {}: {}", quote(artifact.inputs[i].name), fault));
    }
    if (purpose == Purpose::Return) results_.emplace(std::span<const Tensor>(), outputs_.size());
  }

  size_t input_count() const override { return inputs_.size(); }
  View input(size_t position) const override { return view_of(inputs_[position]); }
  DeviceName input_device(size_t position) const override { return device_of(inputs_[position]); }
  DeviceName output_device(size_t position) const override {
    return purpose_ == Purpose::Fill ? device_of(outputs_[position]) : DeviceName();
  }
  std::optional<void*> stream() const override { return stream_; }

  std::byte* place(size_t position, const View& layout, Workspace& workspace) override {
    if (purpose_ == Purpose::Return) return results_->place(position, layout, workspace);
    supple_tensor& output = outputs_[position];
    const bool strides_fit = output.strides == nullptr || std::cmp_equal(output.rank, layout.shape.size());
    if (!strides_fit)
      throw InputError(fmt::format("output {}: its strides are for another rank",
                                   quote(artifact_.outputs[position].name)));
    set_layout(output, layout.dtype, layout.shape);
    const auto describe = [&](std::string_view fault) {
      return fmt::format("output {}: {}", quote(artifact_.outputs[position].name), fault);
    };
    if (layout.bytes() > output.bytes) {
      throw BufferTooSmall(describe(fmt::format("the shape [{}] takes {} bytes, but there is room for {}",
                                                join(layout.shape), layout.bytes(), output.bytes)));
    }
    if (const std::string fault = fault_in_output(output); !fault.empty()) throw InputError(describe(fault));
    return static_cast<std::byte*>(output.data);
  }

  /// Hands the results of a call that succeeded to the caller.
  void finish() {
    if (purpose_ != Purpose::Return) return;
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = returned(results_->outputs[i]);
  }

  void set_shapes(const std::vector<Integers>& shapes) {
    for (size_t i = 0; i < outputs_.size(); ++i)
      set_layout(outputs_[i], artifact_.outputs[i].dtype, shapes[i]);
  }

 private:
  std::string fault_in_output(const supple_tensor& output) const {
    if (std::string fault = fault_in_input(output); !fault.empty()) return fault;
    if (!view_of(output).is_dense()) return "its strides are not row-major";
    const Bytes own = elements_of(output);
    if (!own.empty() && reinterpret_cast<std::uintptr_t>(output.data) % supple_dtype_size(output.dtype) != 0)
      return "its memory is not aligned for its elements";
    for (size_t i = 0; i < inputs_.size(); ++i) {
      // Any other input has been copied.
      if (view_of(inputs_[i]).is_dense() && overlap(own, elements_of(inputs_[i])))
        return "its memory overlaps that of input " + quote(artifact_.inputs[i].name);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Bytes room(static_cast<const std::byte*>(outputs_[i].data), outputs_[i].bytes);
      if (&outputs_[i] != &output && overlap(own, room))
        return "its memory overlaps that of output " + quote(artifact_.outputs[i].name);
    }
    return "";
  }

  const Artifact& artifact_;
  std::span<const supple_tensor> inputs_;
  std::span<supple_tensor> outputs_;
  Purpose purpose_;
  std::optional<void*> stream_;
  std::optional<TensorCaller> results_;
};

using Purpose = Call::Purpose;

const Model& runner_of(const supple_model* model) {
  const Model& runner = handle(model, "model").module->model();
  if (runner.state_layout().tensors.empty()) return runner;
  throw InputError("the model was compiled with state, so run it through a state from supple_state_new");
}

State& runner_of(supple_state* state) { return handle(state, "state").state; }
const State& runner_of(const supple_state* state) { return handle(state, "state").state; }

template <typename Handle>
supple_status run(Handle* target, const Arguments& arguments, Purpose purpose) {
  return guarded([&] {
    auto& runner = runner_of(target);
    Call call(target->module->artifact(), arguments, purpose);
    runner.run(call);
    call.finish();
  });
}

template <typename Handle>
supple_status find_shapes(const Handle* target, const Arguments& arguments) {
  return guarded([&] {
    const auto& runner = runner_of(target);
    Call call(target->module->artifact(), arguments, Purpose::Shapes);
    call.set_shapes(runner.output_shapes(call));
  });
}

}  // namespace

supple_status supple_run(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                         supple_tensor* outputs, size_t output_count) {
  return run(model, {inputs, input_count, outputs, output_count}, Purpose::Return);
}

supple_status supple_run_into(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                              supple_tensor* outputs, size_t output_count) {
  return run(model, {inputs, input_count, outputs, output_count}, Purpose::Fill);
}

supple_status supple_run_on_stream(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                                   supple_tensor* outputs, size_t output_count, void* stream) {
  return run(model, {inputs, input_count, outputs, output_count, stream}, Purpose::Fill);
}

supple_status supple_output_shapes(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                                   supple_tensor* outputs, size_t output_count) {
  return find_shapes(model, {inputs, input_count, outputs, output_count});
}

supple_status supple_state_run(supple_state* state, const supple_tensor* inputs, size_t input_count,
                               supple_tensor* outputs, size_t output_count) {
  return run(state, {inputs, input_count, outputs, output_count}, Purpose::Return);
}

supple_status supple_state_run_into(supple_state* state, const supple_tensor* inputs, size_t input_count,
                                    supple_tensor* outputs, size_t output_count) {
  return run(state, {inputs, input_count, outputs, output_count}, Purpose::Fill);
}

supple_status supple_state_output_shapes(const supple_state* state, const supple_tensor* inputs,
                                         size_t input_count, supple_tensor* outputs, size_t output_count) {
  return find_shapes(state, {inputs, input_count, outputs, output_count});
}
