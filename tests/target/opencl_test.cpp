// The loop IR and the host program assume no CPU: the kernels run through OpenCL, under the same host
// program.
#include "target/gpu/opencl.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <array>

#include "abi/abi.h"
#include "base/error.h"
#include "driver/kernels.h"
#include "graph/text.h"
#include "passes/fold_constants.h"
#include "passes/fuse.h"
#include "passes/pack_weights.h"
#include "passes/simplify.h"
#include "reference/reference.h"
#include "runtime/image.h"
#include "support/random_graph.h"
#include "support/running.h"
#include "support/tensors.h"
#include "target/cpu/cpu.h"

namespace supple::test {
namespace {

using abi::Word;

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

void check(cl_int status) {
  if (status != CL_SUCCESS) throw DeviceError("OpenCL error " + std::to_string(status));
}

/// Calls one of the functions that give a handle, and report through their last parameter.
template <typename Handle, typename Create, typename... Arguments>
Owned<Handle> create(cl_int (*release)(Handle), Create function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Handle handle = function(arguments..., &status);
  check(status);
  return {handle, release};
}

cl_device_id find_pocl() {
  std::array<cl_platform_id, 16> platforms{};
  clGetPlatformIDs(platforms.size(), platforms.data(), nullptr);
  for (cl_platform_id platform : platforms) {
    if (platform == nullptr) break;
    std::array<char, 256> name{};
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, name.size(), name.data(), nullptr);
    if (std::string_view(name.data()) != "Portable Computing Language") continue;
    cl_device_id device = nullptr;
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    return device;
  }
  throw DeviceError("PoCL is not installed: on Debian or Ubuntu, install pocl-opencl-icd");
}

/// A graph whose kernels are built by PoCL, and whose host program is native code.
class OpenClModel : private abi::Host {
 public:
  explicit OpenClModel(const Graph& graph) {
    const Machine machine = gpu::opencl_machine();
    const Program program =
        passes::fuse(*passes::fold_constants(*passes::pack_weights(*passes::simplify(graph), machine)));
    kernels_ = schedule_kernels(program, machine, 1);
    lower_kernels(kernels_, gpu::opencl_machine(), 1);
    const loop::Block host = build_host_program(program, plan_memory(program), kernels_, artifact_);
    image_.emplace(cpu::generate(host, {}, find_machine("host"), 1).image);
    build_kernels();

    threads = 64;
    allocate = [](Host* host, Word /*slot*/, Word bytes, Word /*kept*/) { return self(host).reserve(bytes); };
    allocate_output = [](Host* host, Word output, const Word* sizes) {
      return self(host).add_output(output, sizes);
    };
    launch = [](Host* host, const abi::Launch* request) { return self(host).enqueue(*request); };
    read = [](Host* host, abi::Address address) {
      return self(host).download(address, DType::I64, {}).at(0).integer;
    };
    fail = [](Host* host, Word message, const Word* sizes) {
      return self(host).record_failure(message, sizes);
    };
  }

  size_t step_count() const { return artifact_.steps.size(); }

  std::vector<Tensor> run(std::vector<Tensor> tensors) {
    memory_.clear();
    outputs_.assign(artifact_.outputs.size(), {});
    tensors.insert(tensors.end(), artifact_.constants.begin(), artifact_.constants.end());
    std::vector<abi::TensorView> views(tensors.size());
    std::vector<const abi::TensorView*> pointers;
    for (size_t i = 0; i < tensors.size(); ++i) {
      views[i] = {.device = 1, .data = upload(tensors[i]), .sizes = tensors[i].shape().data()};
      pointers.push_back(&views[i]);
    }
    if (image_->function<abi::Entry>(abi::kEntrySymbol)(this, pointers.data()) != 0)
      throw InputError(failure_);
    std::vector<Tensor> results;
    for (const TensorSpec& spec : artifact_.outputs) {
      auto [address, shape] = outputs_[results.size()];
      if (spec.takes_over)
        std::tie(address, shape) = std::pair(views[*spec.takes_over].data, tensors[*spec.takes_over].shape());
      results.push_back(download(address, spec.dtype, shape));
    }
    return results;
  }

 private:
  /// An address holds a buffer's number, from 1, above this many bits of offset.
  static constexpr int kOffsetBits = 48;

  static OpenClModel& self(Host* host) { return *static_cast<OpenClModel*>(host); }
  static Word offset_of(abi::Address address) { return address % (Word{1} << kOffsetBits); }
  cl_mem buffer_of(abi::Address address) const { return memory_.at((address >> kOffsetBits) - 1).get(); }

  void build_kernels() {
    std::vector<const loop::Function*> functions;
    for (const loop::Version& version : kernels_.versions) functions.push_back(&version.function);
    const std::string source = gpu::opencl_source(functions);
    const char* text = source.c_str();
    program_ = create(clReleaseProgram, clCreateProgramWithSource, context_.get(), 1, &text, nullptr);
    if (clBuildProgram(program_.get(), 1, &device_, gpu::kOpenClOptions, nullptr, nullptr) == CL_SUCCESS)
      return;
    std::string log(1 << 16, '\0');
    clGetProgramBuildInfo(program_.get(), device_, CL_PROGRAM_BUILD_LOG, log.size(), log.data(), nullptr);
    throw DeviceError(source + log);
  }

  abi::Address reserve(size_t bytes) {
    memory_.push_back(create(clReleaseMemObject, clCreateBuffer, context_.get(), CL_MEM_READ_WRITE,
                             std::max<size_t>(bytes, 1), nullptr));
    return std::ssize(memory_) << kOffsetBits;
  }

  abi::Address upload(const Tensor& tensor) {
    const abi::Address address = reserve(tensor.bytes());
    if (tensor.count() == 0) return address;
    check(clEnqueueWriteBuffer(queue_.get(), buffer_of(address), CL_TRUE, 0, tensor.bytes(), tensor.data(), 0,
                               nullptr, nullptr));
    return address;
  }

  Tensor download(abi::Address address, DType dtype, const Integers& shape) const {
    Tensor tensor(dtype, shape);
    if (tensor.count() == 0) return tensor;
    check(clEnqueueReadBuffer(queue_.get(), buffer_of(address), CL_TRUE, offset_of(address), tensor.bytes(),
                              tensor.data(), 0, nullptr, nullptr));
    return tensor;
  }

  abi::Address add_output(Word output, const Word* sizes) {
    const TensorSpec& spec = artifact_.outputs[output];
    const Integers shape(sizes, sizes + spec.shape.size());
    outputs_[output] = {reserve(Tensor(spec.dtype, shape, nullptr, nullptr).bytes()), shape};
    return outputs_[output].first;
  }

  Word record_failure(Word message, const Word* sizes) {
    const std::vector<std::string>& texts = artifact_.messages.at(message);
    failure_ = texts[0];
    for (size_t i = 1; i < texts.size(); ++i) failure_ += std::to_string(sizes[i - 1]) + texts[i];
    return 1;
  }

  Word enqueue(const abi::Launch& request) {
    if (request.tasks <= 0) return 0;
    const std::string name = abi::kKernelSymbolPrefix + std::to_string(request.kernel);
    const Owned<cl_kernel> kernel = create(clReleaseKernel, clCreateKernel, program_.get(), name.c_str());
    cl_uint position = 0;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): OpenCL takes the size of a handle.
    const auto pass = [&](auto value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a buffer is passed as its handle.
      check(clSetKernelArg(kernel.get(), position++, sizeof value, static_cast<const void*>(&value)));
    };
    const loop::Function& function = kernels_.versions[request.kernel].function;
    const Word* argument = request.arguments;
    for (const loop::Buffer& buffer : function.buffers) {
      if (buffer.kind != loop::Buffer::Kind::Input && buffer.kind != loop::Buffer::Kind::Output) continue;
      pass(buffer_of(*argument));
      pass(offset_of(*argument++));
    }
    for (size_t i = 0; i < function.sizes.size(); ++i) pass(*argument++);
    pass(buffer_of(reserve(request.scratch_bytes * request.tasks)));
    const abi::Address failure = upload(tensor_of(DType::I64, {3}, {0, 0, 0}));
    pass(buffer_of(failure));

    // PoCL compiles a kernel again for each size of work-group.
    const size_t group = 1;
    const size_t tasks = request.tasks;
    check(
        clEnqueueNDRangeKernel(queue_.get(), kernel.get(), 1, nullptr, &tasks, &group, 0, nullptr, nullptr));
    const Tensor report = download(failure, DType::I64, {3});
    const Word* words = reinterpret_cast<const Word*>(report.data());
    return words[0] == 0 ? 0 : record_failure(request.first_message + words[0] - 1, words + 1);
  }

  cl_device_id device_ = find_pocl();
  Owned<cl_context> context_ =
      create(clReleaseContext, clCreateContext, nullptr, 1, &device_, nullptr, nullptr);
  Owned<cl_command_queue> queue_ =
      create(clReleaseCommandQueue, clCreateCommandQueue, context_.get(), device_, 0);
  Owned<cl_program> program_;
  KernelTable kernels_;
  Artifact artifact_;
  std::optional<Image> image_;

  // The running call's.
  std::vector<Owned<cl_mem>> memory_;
  std::vector<std::pair<abi::Address, Integers>> outputs_;
  std::string failure_;
};

void expect_matches(const Graph& graph, OpenClModel& model, const std::vector<Tensor>& inputs,
                    const std::vector<double>& tolerances) {
  const std::vector<Tensor> expected = reference::run(graph, inputs);
  const std::vector<Tensor> actual = model.run(inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(agree(actual[i], expected[i], tolerances[i]));
}

void expect_one_kernel_matches(std::string_view text, const std::vector<std::vector<Integers>>& calls,
                               double tolerance) {
  const std::unique_ptr<Graph> graph = parse_graph(text);
  OpenClModel model(*graph);
  EXPECT_EQ(model.step_count(), 1);
  for (const std::vector<Integers>& shapes : calls)
    expect_matches(*graph, model, small_inputs(*graph, shapes), {tolerance});
}

TEST(OpenCl, RunsAnElementwiseKernel) {
  expect_one_kernel_matches(R"(
    x = input(f32[m, n])
    row = input(f32[1, k])
    wide = broadcast(row, [m, n])
    curve = tanh(x)
    y = mul(curve, wide)
    output y)",
                            {{{1, 1}, {1, 1}}, {{5, 37}, {1, 37}}, {{64, 9}, {1, 1}}, {{0, 3}, {1, 3}}},
                            1e-5);
}

TEST(OpenCl, RunsARowReduction) {
  expect_one_kernel_matches(R"(
    x = input(f32[m, n])
    top = reduce(x, op=max, axes=[1])
    tops = broadcast(top, [m, n])
    lowered = sub(x, tops)
    powers = exp(lowered)
    total = reduce(powers, op=add, axes=[1])
    totals = broadcast(total, [m, n])
    y = div(powers, totals)
    output y)",
                            {{{1, 1}}, {{7, 33}}, {{3, 1500}}, {{4, 0}}}, 1e-6);
}

TEST(OpenCl, RunsAMatrixProduct) {
  expect_one_kernel_matches(R"(
    a = input(f32[m, k])
    b = input(f32[k, n])
    product = dot(a, b)
    y = abs(product)
    output y)",
                            {{{1, 1}, {1, 1}}, {{13, 7}, {7, 21}}, {{20, 700}, {700, 5}}, {{2, 0}, {0, 3}}},
                            0);
}

TEST(OpenCl, ReportsTheFailuresOfKernelsAndOfTheHostProgram) {
  OpenClModel model(*parse_graph(R"(
    x = input(i32[n])
    at = input(i64[n])
    y = gather(x, at, axis=0)
    output y)"));
  const auto message = [&](int64_t count) {
    return message_of<InputError>(
        [&] { model.run({counting(DType::I32, {count}), tensor_of(DType::I64, {2}, {-1, 7})}); });
  };
  EXPECT_EQ(message(2), "index 7 is out of range for an axis of size 2");
  EXPECT_TRUE(message(3).starts_with(R"(input "at": dimension 0 is 2)"));
}

TEST(OpenCl, RunsRandomGraphs) {
  const auto [first, end] = seed_range(2);
  for (int seed = first; seed < end; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph drawn = random_graph(seed);
    OpenClModel model(*drawn.graph);
    for (const std::vector<Tensor>& inputs : drawn.calls)
      expect_matches(*drawn.graph, model, inputs, drawn.tolerances);
  }
}

TEST(OpenCl, RefusesVectors) {
  KernelTable kernels = schedule_kernels(
      passes::fuse(*parse_graph("x = input(f32[n])\ny = neg(x)\noutput y")), find_machine("host"), 1);
  lower_kernels(kernels, find_machine("host"), 1);
  EXPECT_EQ(message_of<UnsupportedError>([&] { gpu::opencl_source({&kernels.versions[0].function}); }),
            "an OpenCL kernel cannot have vectors");
}

}  // namespace
}  // namespace supple::test
