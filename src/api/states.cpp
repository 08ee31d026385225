// Making and editing states, for C.
#include "api/handles.h"
#include "api/tensors.h"
#include "base/text.h"

using namespace supple;        // NOLINT(google-build-using-namespace)
using namespace supple::capi;  // NOLINT(google-build-using-namespace)

supple_status supple_state_new(const supple_model* model, int64_t capacity, const char* const* names,
                               const supple_tensor* values, size_t count, supple_state** state) {
  return guarded([&] {
    required(state, "state") = nullptr;
    const std::shared_ptr<const Module>& module = handle(model, "model").module;
    if (count > model->info.state_count && model->info.state_count > 0)
      throw InputError(fmt::format("the state has {} tensors, not {}", model->info.state_count, count));
    std::map<std::string, Tensor> initial;
    for (size_t i = 0; i < std::min(count, model->info.state_count); ++i) {
      const std::string name = &required(array(names, count, "names")[i], "names[i]");
      const supple_tensor& value = array(values, count, "values")[i];
      if (const std::string fault =
              value.device != 0 ? "it is not in the CPU's memory" : fault_in_input(value);
          !fault.empty())
        throw InputError(fmt::format("the initial value of {}: {}", quote(name), fault));
      if (!initial.emplace(name, Tensor::of(view_of(value))).second)
        throw InputError(fmt::format("the initial value of {} is given twice", quote(name)));
    }
    *state = new supple_state{.module = module, .state = State(module->model(), capacity, initial)};
  });
}

supple_status supple_state_copy(const supple_state* state, supple_state** copy) {
  return guarded([&] {
    required(copy, "copy") = nullptr;
    *copy = new supple_state(handle(state, "state"));
  });
}

void supple_state_free(supple_state* state) {
  if (state != nullptr && state->tag == supple_state::kTag) delete state;
}

supple_status supple_state_length(const supple_state* state, int64_t* length) {
  return guarded([&] { required(length, "length") = handle(state, "state").state.length(); });
}

supple_status supple_state_read(const supple_state* state, const char* name, supple_tensor* value) {
  return guarded([&] {
    required(value, "value") = {};
    *value = returned(handle(state, "state").state.read(&required(name, "name")));
  });
}

supple_status supple_state_reset(supple_state* state) {
  return guarded([&] { handle(state, "state").state.reset(); });
}

supple_status supple_state_truncate(supple_state* state, int64_t length) {
  return guarded([&] { handle(state, "state").state.truncate(length); });
}

supple_status supple_state_select(supple_state* state, const int64_t* rows, size_t count) {
  return guarded([&] { handle(state, "state").state.select(array(rows, count, "rows")); });
}
