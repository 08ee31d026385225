// Every function of the C API, with wrong arguments.
#include <dlpack/dlpack.h>

#include <array>
#include <functional>

#include "api/loading.h"
#include "supple/compiler.h"

namespace supple::test {
namespace {

using Call = std::function<supple_status(const supple_tensor*, size_t, supple_tensor*, size_t)>;

/// A call of either model that would succeed.
struct Arguments {
  std::array<float, 24> memory = {};
  supple_tensor input = Tensor(memory.data(), {2, 3}).raw();
  std::array<supple_tensor, 2> outputs = {Tensor(&memory[8], {6}).raw(), Tensor(&memory[16], {2}).raw()};
};

template <typename Function, typename Handle>
Call call_of(Function function, Handle handle) {
  return std::bind_front(function, handle);
}

void expect_refuses_bad_arguments(const Call& call, size_t outputs, bool reads_data) {
  const auto with = [&](const std::function<void(supple_tensor&)>& change) {
    Arguments given;
    change(given.input);
    return call(&given.input, 1, given.outputs.data(), outputs);
  };
  Arguments given;
  EXPECT_TRUE(fails(call(nullptr, 1, given.outputs.data(), outputs), "`inputs` is null"));
  EXPECT_TRUE(fails(call(&given.input, 1, nullptr, outputs), "`outputs` is null"));
  EXPECT_TRUE(fails(call(&given.input, 0, given.outputs.data(), outputs), "1 inputs (\"x\"), not 0"));
  EXPECT_TRUE(fails(call(&given.input, SIZE_MAX, given.outputs.data(), outputs), "inputs"));
  EXPECT_TRUE(fails(call(&given.input, 1, given.outputs.data(), 3), "outputs"));
  EXPECT_TRUE(fails(call(given.outputs.data(), 1, given.outputs.data(), outputs), "different arrays"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.dtype = SUPPLE_INT32; }), "the dtype is int32"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.dtype = 25; }), "25 is no dtype"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.dtype = -1; }), "-1 is no dtype"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.rank = 1; }), "has rank 1"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.rank = -1; }), "-1 is no rank"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.rank = 65; }), "65 is no rank"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.shape[0] = -2; }), "no tensor can have the shape [-2, 3]"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.shape[0] = INT64_MAX; }), "no tensor can have"));
  if (!reads_data) return;
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.data = nullptr; }), "its data is null"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.bytes = 23; }), "takes 24 bytes, but it has 23"));
  EXPECT_TRUE(fails(with([](supple_tensor& x) { x.device = 1; }), "not in the CPU's memory"));
}

TEST(ApiMistakes, InTheArgumentsOfACall) {
  const State state = accumulator().new_state();
  expect_refuses_bad_arguments(call_of(supple_run, affine().get()), 2, /*reads_data=*/true);
  expect_refuses_bad_arguments(call_of(supple_run_into, affine().get()), 2, /*reads_data=*/true);
  expect_refuses_bad_arguments(call_of(supple_output_shapes, affine().get()), 2, /*reads_data=*/false);
  expect_refuses_bad_arguments(call_of(supple_state_run, state.get()), 1, /*reads_data=*/true);
  expect_refuses_bad_arguments(call_of(supple_state_run_into, state.get()), 1, /*reads_data=*/true);
  expect_refuses_bad_arguments(call_of(supple_state_output_shapes, state.get()), 1, /*reads_data=*/false);
  EXPECT_EQ(state.length(), 0);
}

TEST(ApiMistakes, InTheCallersBuffers) {
  Arguments given;
  const auto with = [&](const std::function<void(supple_tensor&)>& change) {
    given.outputs = {Tensor(&given.memory[8], {6}).raw(), Tensor(&given.memory[16], {2}).raw()};
    change(given.outputs[0]);
    return supple_run_into(affine().get(), &given.input, 1, given.outputs.data(), 2);
  };
  EXPECT_TRUE(fails(with([](supple_tensor& y) { y.bytes = 23; }), "room for 23", SUPPLE_BUFFER_TOO_SMALL));
  EXPECT_THAT(Tensor(given.outputs[0]).shape(), testing::ElementsAre(2, 3));
  EXPECT_TRUE(fails(with([](supple_tensor& y) { y.data = nullptr; }), "output \"y\": its data is null"));
  EXPECT_TRUE(fails(with([](supple_tensor& y) { y.device = SUPPLE_CUDA(1); }),
                    "is on cuda:1, but the model runs on cpu"));
  EXPECT_TRUE(fails(with([](supple_tensor& y) { y.device = 2; }), "not in the CPU's memory"));
  EXPECT_TRUE(fails(with([](supple_tensor& y) { y.data = static_cast<char*>(y.data) + 1; }), "not aligned"));
  EXPECT_TRUE(
      fails(with([&](supple_tensor& y) { y.data = &given.memory[5]; }), "overlaps that of input \"x\""));
  EXPECT_TRUE(fails(with([&](supple_tensor& y) { y.data = &given.memory[11]; }), "overlaps that of output"));
  const std::array<std::int64_t, 2> gaps = {4, 1};
  EXPECT_TRUE(fails(with([&](supple_tensor& y) { y.strides = gaps.data(); }), "for another rank"));
  EXPECT_TRUE(fails(with([&](supple_tensor& y) { y.rank = 2, y.strides = gaps.data(); }), "not row-major"));
  EXPECT_EQ(with([](supple_tensor& /*y*/) {}), SUPPLE_OK);
}

TEST(ApiMistakes, ABufferThatIsTooSmallLeavesTheStateAlone) {
  const State state = accumulator().new_state();
  Arguments given;
  check(supple_state_run_into(state.get(), &given.input, 1, given.outputs.data(), 1));
  given.outputs[0].bytes = 4;
  EXPECT_EQ(supple_state_run_into(state.get(), &given.input, 1, given.outputs.data(), 1),
            SUPPLE_BUFFER_TOO_SMALL);
  EXPECT_EQ(state.length(), 3);
}

void expect_no_model(supple_model* model, const std::string& cause) {
  Arguments given;
  const supple_info* info = nullptr;
  supple_state* state = nullptr;
  size_t position = 0;
  EXPECT_TRUE(fails(supple_model_info(model, &info), cause));
  EXPECT_TRUE(fails(supple_model_find_input(model, "x", &position), cause));
  EXPECT_TRUE(fails(supple_model_find_output(model, "y", &position), cause));
  EXPECT_TRUE(fails(supple_model_save(model, "unused", "model"), cause));
  EXPECT_TRUE(fails(supple_state_new(model, 0, nullptr, nullptr, 0, &state), cause));
  for (const auto function : {supple_run, supple_run_into, supple_output_shapes})
    EXPECT_TRUE(fails(function(model, &given.input, 1, given.outputs.data(), 2), cause));
  supple_model_free(model);
}

void expect_no_state(supple_state* state, const std::string& cause) {
  Arguments given;
  supple_state* copy = nullptr;
  std::int64_t length = 0;
  EXPECT_TRUE(fails(supple_state_copy(state, &copy), cause));
  EXPECT_TRUE(fails(supple_state_length(state, &length), cause));
  EXPECT_TRUE(fails(supple_state_read(state, "past", given.outputs.data()), cause));
  EXPECT_TRUE(fails(supple_state_reset(state), cause));
  EXPECT_TRUE(fails(supple_state_truncate(state, 0), cause));
  EXPECT_TRUE(fails(supple_state_select(state, &length, 1), cause));
  EXPECT_TRUE(fails(supple_state_run(state, &given.input, 1, given.outputs.data(), 1), cause));
  EXPECT_TRUE(fails(supple_state_run_into(state, &given.input, 1, given.outputs.data(), 1), cause));
  EXPECT_TRUE(fails(supple_state_output_shapes(state, &given.input, 1, given.outputs.data(), 1), cause));
  supple_state_free(state);
}

TEST(ApiMistakes, InAHandle) {
  expect_no_model(nullptr, "`model` is null");
  expect_no_state(nullptr, "`state` is null");
  const State state = accumulator().new_state();
  expect_no_model(reinterpret_cast<supple_model*>(state.get()), "not one that Supple");
  expect_no_state(reinterpret_cast<supple_state*>(affine().get()), "not one that Supple");
}

TEST(ApiMistakes, InLoading) {
  const std::string file = stored_model(kAffine);
  supple_model* model = affine().get();
  EXPECT_TRUE(fails(supple_model_load(nullptr, 0, 0, &model), "`path` is null"));
  EXPECT_EQ(model, nullptr);
  EXPECT_TRUE(fails(supple_model_load("a", 0, 0, nullptr), "`model` is null"));
  for (const unsigned flags : {0U, unsigned{SUPPLE_LOAD_COPY}}) {
    EXPECT_TRUE(fails(supple_model_load("/no/such", 0, flags, &model), "No such file", SUPPLE_MODEL_ERROR));
    EXPECT_TRUE(fails(supple_model_load("/", 0, flags, &model), "not a regular file", SUPPLE_MODEL_ERROR));
  }
  EXPECT_TRUE(fails(supple_model_load_memory(nullptr, 9, 0, 0, &model), "`data` is null"));
  EXPECT_TRUE(fails(supple_model_load_memory(nullptr, 0, 0, 0, &model), "cut short", SUPPLE_MODEL_ERROR));
  EXPECT_TRUE(fails(supple_model_load_memory(file.data(), file.size(), -1, 0, &model), "threads must be"));
  EXPECT_TRUE(fails(supple_model_load_memory(file.data(), file.size(), 0, 4, &model), "unknown flag"));
  EXPECT_TRUE(fails(supple_model_load_memory(file.data(), file.size(), 0, 0, nullptr), "`model` is null"));
}

TEST(ApiMistakes, InInspecting) {
  size_t position = 0;
  EXPECT_TRUE(fails(supple_model_info(affine().get(), nullptr), "`info` is null"));
  for (const auto find : {supple_model_find_input, supple_model_find_output}) {
    EXPECT_TRUE(fails(find(affine().get(), nullptr, &position), "`name` is null"));
    EXPECT_TRUE(fails(find(affine().get(), "z", &position), "unknown"));
  }
  EXPECT_TRUE(fails(supple_model_find_input(affine().get(), "x", nullptr), "`position` is null"));
  EXPECT_TRUE(fails(supple_model_find_output(affine().get(), "y", nullptr), "`position` is null"));
  EXPECT_EQ(supple_dtype_name(25), nullptr);
  EXPECT_EQ(supple_dtype_size(-1), 0);
}

TEST(ApiMistakes, AboutAState) {
  Arguments given;
  const std::array<const char*, 2> names = {"past", "past"};
  const char* unknown = "future";
  const char* none = nullptr;
  supple_state* made = nullptr;
  supple_model* model = accumulator().get();
  EXPECT_TRUE(fails(supple_run(model, &given.input, 1, given.outputs.data(), 1), "through a state"));
  EXPECT_TRUE(fails(supple_state_new(affine().get(), 0, nullptr, nullptr, 0, &made), "has no state"));
  EXPECT_TRUE(fails(supple_state_new(model, -1, nullptr, nullptr, 0, &made), "capacity must be"));
  EXPECT_TRUE(fails(supple_state_new(model, 0, nullptr, nullptr, 0, nullptr), "`state` is null"));
  EXPECT_TRUE(fails(supple_state_new(model, 0, nullptr, &given.input, 1, &made), "`names` is null"));
  EXPECT_TRUE(fails(supple_state_new(model, 0, &none, &given.input, 1, &made), "`names[i]` is null"));
  EXPECT_TRUE(fails(supple_state_new(model, 0, names.data(), nullptr, 1, &made), "`values` is null"));
  EXPECT_TRUE(fails(supple_state_new(model, 0, &unknown, &given.input, 1, &made), "no tensor \"future\""));
  EXPECT_TRUE(
      fails(supple_state_new(model, 0, names.data(), given.outputs.data(), 1, &made), "is float32[6]"));
  EXPECT_TRUE(
      fails(supple_state_new(model, 0, names.data(), given.outputs.data(), 2, &made), "1 tensors, not 2"));

  const State state = accumulator().new_state(0, {{"past", Tensor(given.input)}});
  const std::int64_t row = 2;
  EXPECT_TRUE(fails(supple_state_copy(state.get(), nullptr), "`copy` is null"));
  EXPECT_TRUE(fails(supple_state_length(state.get(), nullptr), "`length` is null"));
  EXPECT_TRUE(fails(supple_state_read(state.get(), nullptr, given.outputs.data()), "`name` is null"));
  EXPECT_TRUE(fails(supple_state_read(state.get(), unknown, given.outputs.data()), "no tensor"));
  EXPECT_TRUE(fails(supple_state_read(state.get(), "past", nullptr), "`value` is null"));
  EXPECT_TRUE(fails(supple_state_truncate(state.get(), 4), "length 3 to 4"));
  EXPECT_TRUE(fails(supple_state_truncate(state.get(), -1), "length 3 to -1"));
  EXPECT_TRUE(fails(supple_state_select(state.get(), nullptr, 1), "`rows` is null"));
  EXPECT_TRUE(fails(supple_state_select(state.get(), &row, 1), "row 2 is out of range"));
}

TEST(ApiMistakes, AboutATensor) {
  Arguments given;
  size_t bytes = 0;
  DLManagedTensor* managed = nullptr;
  supple_tensor_release(nullptr);
  supple_tensor_release(&given.input);
  EXPECT_TRUE(fails(supple_tensor_bytes(nullptr, &bytes), "`tensor` is null"));
  EXPECT_TRUE(fails(supple_tensor_bytes(&given.input, nullptr), "`bytes` is null"));
  EXPECT_TRUE(fails(supple_tensor_to_dlpack(nullptr, &managed), "`tensor` is null"));
  EXPECT_TRUE(fails(supple_tensor_to_dlpack(&given.input, nullptr), "`managed` is null"));
  EXPECT_TRUE(fails(supple_tensor_to_dlpack(&given.input, &managed), "only a tensor that Supple returned"));
  given.input.shape[0] = SUPPLE_UNKNOWN_SIZE;
  EXPECT_TRUE(fails(supple_tensor_bytes(&given.input, &bytes), "no tensor can have"));

  std::int64_t size = 3;
  const DLTensor sound = {given.memory.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 0};
  const auto with = [&](const std::function<void(DLTensor&)>& change) {
    DLTensor changed = sound;
    change(changed);
    return supple_tensor_from_dlpack(&changed, &given.input);
  };
  EXPECT_TRUE(fails(supple_tensor_from_dlpack(nullptr, &given.input), "`dl_tensor` is null"));
  EXPECT_TRUE(fails(supple_tensor_from_dlpack(&sound, nullptr), "`tensor` is null"));
  EXPECT_TRUE(fails(with([](DLTensor& x) { x.device.device_type = kDLOpenCL; }), "not in the CPU's memory"));
  EXPECT_TRUE(fails(with([](DLTensor& x) { x.dtype.lanes = 4; }), "4 lanes"));
  EXPECT_TRUE(fails(with([](DLTensor& x) { x.ndim = -1; }), "is no rank"));
  EXPECT_TRUE(fails(with([](DLTensor& x) { x.shape = nullptr; }), "is null"));
  EXPECT_TRUE(fails(with([](DLTensor& x) { x.data = nullptr; }), "its data is null"));
}

TEST(ApiMistakes, InCompilingAndSaving) {
  supple_model* model = nullptr;
  const auto with = [&](const char* name, const char* value) {
    const supple_option option = {name, value};
    return supple_compile("/no/such.onnx", &option, 1, &model);
  };
  EXPECT_TRUE(fails(supple_compile(nullptr, nullptr, 0, &model), "`path` is null"));
  EXPECT_TRUE(fails(supple_compile("a", nullptr, 1, &model), "`options` is null"));
  EXPECT_TRUE(fails(supple_compile("a", nullptr, 0, nullptr), "`model` is null"));
  EXPECT_TRUE(fails(with("cache", "false"), "No such file", SUPPLE_MODEL_ERROR));
  EXPECT_TRUE(fails(with(nullptr, "a"), "name` is null"));
  EXPECT_TRUE(fails(with("target", nullptr), "value` is null"));
  EXPECT_TRUE(fails(with("speed", "high"), "unknown option \"speed\""));
  EXPECT_TRUE(fails(with("threads", "two"), "must be a number"));
  EXPECT_TRUE(fails(with("precision", "int3"), "precision must be"));
  EXPECT_TRUE(fails(with("winograd", "maybe"), "true or false"));
  EXPECT_TRUE(fails(with("shape", "1, 2"), "NAME=SHAPE"));
  EXPECT_TRUE(fails(supple_compile_memory(nullptr, 1, nullptr, 0, &model), "`data` is null"));
  EXPECT_TRUE(fails(supple_compile_memory("hello", 5, nullptr, 0, &model), "text", SUPPLE_MODEL_ERROR));
  EXPECT_TRUE(fails(supple_model_save(affine().get(), nullptr, "model"), "`path` is null"));
  EXPECT_TRUE(fails(supple_model_save(affine().get(), "unused", nullptr), "`emit` is null"));
  EXPECT_TRUE(fails(supple_model_save(affine().get(), "unused", "wheel"), "emit must be"));
  EXPECT_TRUE(fails(supple_model_save(affine().get(), "/no/such/model.supple", "model"), "No such file"));
}

}  // namespace
}  // namespace supple::test
