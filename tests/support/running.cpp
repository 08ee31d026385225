#include "support/running.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <utility>

#include "abi/abi.h"
#include "base/cpu.h"
#include "base/error.h"
#include "graph/text.h"
#include "machine/machine.h"
#include "reference/reference.h"
#include "runtime/image.h"
#include "runtime/model.h"

namespace supple::test {
namespace {

using abi::Word;

enum class Flush : std::uint8_t { AtStart, AtEnd };

/// Bytes between two inaccessible pages, touching one of them. They start as NaN in every float type.
class FencedStorage final : public Storage {
 public:
  FencedStorage(size_t bytes, Flush flush) : FencedStorage(map_fenced(bytes), bytes, flush) {}
  ~FencedStorage() override { munmap(inside_.data() - page(), inside_.size() + (2 * page())); }

  void forbid_writing() const { mprotect(inside_.data(), inside_.size(), PROT_READ); }

 private:
  FencedStorage(std::span<std::byte> inside, size_t bytes, Flush flush)
      : Storage(flush == Flush::AtStart ? inside.first(bytes) : inside.last(bytes)), inside_(inside) {}

  static size_t page() { return sysconf(_SC_PAGESIZE); }

  static std::span<std::byte> map_fenced(size_t bytes) {
    const size_t size = round_up(bytes, page());
    void* address = mmap(nullptr, size + (2 * page()), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SUPPLE_CHECK(address != MAP_FAILED, "cannot map pages");
    std::byte* inside = static_cast<std::byte*>(address) + page();
    mprotect(inside, size, PROT_READ | PROT_WRITE);
    std::memset(inside, 0xff, size);
    return {inside, size};
  }

  std::span<std::byte> inside_;
};

/// Copies of `tensors`. Only those that an output takes over can be written.
std::vector<Tensor> fenced(const std::vector<Tensor>& tensors, const Artifact& artifact, Flush flush) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) {
    const auto storage = std::make_shared<FencedStorage>(tensor.bytes(), flush);
    const auto position = static_cast<int>(copies.size());
    tensor.copy_to(copies.emplace_back(tensor.dtype(), tensor.shape(), storage->data(), storage));
    if (std::ranges::count(artifact.outputs, position, &TensorSpec::takes_over) == 0)
      storage->forbid_writing();
  }
  return copies;
}

double call_math(Word function, double a, double b) {
#define SUPPLE_UNARY(name) [](double x, double /*y*/) { return std::name(x); },
#define SUPPLE_BINARY(name) [](double x, double y) { return std::name(x, y); },
  return std::to_array<double (*)(double, double)>(
      {SUPPLE_MATH_FUNCTIONS(SUPPLE_UNARY, SUPPLE_BINARY)})[function](a, b);
#undef SUPPLE_UNARY
#undef SUPPLE_BINARY
}

/// A runtime that grants only what the ABI promises: no byte to spare, and no order among tasks.
class StrictHost : private abi::Host {
 public:
  explicit StrictHost(const Artifact& artifact)
      : artifact_(artifact), image_(artifact.image), outputs_(artifact.outputs.size()) {
    threads = 7;
    allocate = [](Host* host, Word slot, Word bytes, Word kept) {
      const std::shared_ptr<Storage> fresh = std::make_shared<FencedStorage>(bytes, Flush::AtEnd);
      const std::shared_ptr<Storage> old = std::exchange(self(host).slots_[slot], fresh);
      if (kept > 0) std::copy_n(old->data(), kept, fresh->data());
      return address_of(fresh->data());
    };
    poll = [](Host* /*host*/) { return Word{0}; };
    allocate_output = [](Host* host, Word output, const Word* sizes) {
      return self(host).add_output(output, sizes);
    };
    launch = [](Host* host, const abi::Launch* request) { return self(host).run_tasks(*request); };
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    read = [](Host* /*host*/, abi::Address address) { return *reinterpret_cast<const Word*>(address); };
    all_reduce = [](Host* /*host*/, abi::Address source, abi::Address target, Word count, Word dtype) {
      std::memcpy(std::bit_cast<void*>(target), std::bit_cast<const void*>(source),
                  count * size_of(static_cast<DType>(dtype)));
      return Word{0};
    };
    fail = [](Host* /*host*/, Word /*message*/, const Word* /*sizes*/) { return Word{1}; };
  }

  std::vector<Tensor> run(std::vector<Tensor> tensors) {
    tensors.insert(tensors.end(), artifact_.constants.begin(), artifact_.constants.end());
    tensors = fenced(tensors, artifact_, Flush::AtEnd);
    std::vector<abi::TensorView> views(tensors.size());
    std::vector<const abi::TensorView*> pointers;
    for (size_t i = 0; i < tensors.size(); ++i) {
      views[i] = {.data = address_of(tensors[i].data()), .sizes = tensors[i].shape().data()};
      pointers.push_back(&views[i]);
    }
    EXPECT_EQ(image_.function<abi::Entry>(abi::kEntrySymbol)(this, pointers.data()), 0);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (const std::optional<int> input = artifact_.outputs[i].takes_over) outputs_[i] = tensors[*input];
    }
    return outputs_;
  }

 private:
  static StrictHost& self(Host* host) { return *static_cast<StrictHost*>(host); }
  static abi::Address address_of(const std::byte* pointer) { return reinterpret_cast<abi::Address>(pointer); }

  std::shared_ptr<Storage> reserve(size_t bytes) {
    return memory_.emplace_back(std::make_shared<FencedStorage>(bytes, Flush::AtEnd));
  }

  abi::Address add_output(Word output, const Word* sizes) {
    const TensorSpec& spec = artifact_.outputs[output];
    const Integers shape(sizes, sizes + spec.shape.size());
    const std::shared_ptr<Storage> storage = reserve(Tensor(spec.dtype, shape, nullptr, nullptr).bytes());
    outputs_[output] = Tensor(spec.dtype, shape, storage->data(), storage);
    return address_of(storage->data());
  }

  Word run_tasks(const abi::Launch& request) {
    if (request.tasks <= 0) return 0;
    const auto kernel =
        image_.function<abi::CpuKernel>(abi::kKernelSymbolPrefix + std::to_string(request.kernel));
    abi::Worker worker{.scratch = reserve(request.scratch_bytes)->data(), .math = call_math};
    for (Word task = request.tasks; task-- > 0;) {
      if (kernel(request.arguments, task, task + 1, &worker) != 0) return 1;
    }
    return 0;
  }

  const Artifact& artifact_;
  Image image_;
  std::vector<std::shared_ptr<Storage>> memory_;
  std::map<Word, std::shared_ptr<Storage>> slots_;
  std::vector<Tensor> outputs_;
};

}  // namespace

std::vector<std::string> runnable_targets() {
  std::vector<std::string> targets;
  for (const char* target : {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const Machine machine = find_machine(target);
    if (machine.architecture == host_architecture() &&
        std::ranges::all_of(machine.features, host_has_feature))
      targets.emplace_back(target);
  }
  return targets;
}

std::vector<Tensor> small_inputs(const Graph& graph, const std::vector<Integers>& shapes) {
  std::minstd_rand random;
  std::vector<Tensor> inputs;
  for (const Value& input : graph.inputs()) {
    const Tensor& tensor = inputs.emplace_back(input.dtype(), shapes.at(inputs.size()));
    for (int64_t i = 0; i < tensor.count(); ++i)
      tensor.set(
          i, convert(Scalar::of_integer(static_cast<int64_t>(random() % 7) - 3), DType::I64, input.dtype()));
  }
  return inputs;
}

testing::AssertionResult agree(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << short_name(actual.dtype()) << testing::PrintToString(actual.shape()) << " is not "
           << short_name(expected.dtype()) << testing::PrintToString(expected.shape());
  }
  const bool is_real = is_float(actual.dtype());
  for (int64_t i = 0, count = actual.count(); i < count; ++i) {
    const Scalar a = actual.at(i);
    const Scalar b = expected.at(i);
    if (a.integer == b.integer) continue;
    if (!is_real)
      return testing::AssertionFailure() << "element " << i << " is " << a.integer << ", not " << b.integer;
    if (std::abs(a.real - b.real) <= tolerance || (std::isnan(a.real) && std::isnan(b.real))) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << a.real << ", not " << b.real << " within " << tolerance;
  }
  return testing::AssertionSuccess();
}

void expect_matches_reference(const Graph& graph, const std::vector<std::vector<Tensor>>& calls,
                              const CompileOptions& options, const std::vector<double>& tolerances) {
  const Artifact artifact = compile(graph, options).artifact;
  const Model alone(artifact, 1);
  const std::optional<Model> shared = artifact.device ? std::nullopt : std::make_optional<Model>(artifact, 3);
  for (const std::vector<Tensor>& inputs : calls) {
    std::string context = " on " + options.target + " at";
    for (const Tensor& input : inputs) context += " " + testing::PrintToString(input.shape());
    const std::vector<Tensor> expected = reference::run(graph, inputs);
    const std::vector<Tensor> first = alone.run(fenced(inputs, artifact, Flush::AtStart));
    const std::vector<Tensor> threaded =
        (shared ? *shared : alone).run(fenced(inputs, artifact, Flush::AtEnd));
    const std::vector<Tensor> strict = artifact.device ? first : StrictHost(artifact).run(inputs);
    const std::vector<Integers> foretold = alone.output_shapes(TensorCaller(inputs, 0));
    const auto suits = [](int64_t told, int64_t size) { return told == size || told == SizeRules::kUnknown; };
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string& name = graph.outputs()[i].name;
      ASSERT_TRUE(std::ranges::equal(foretold[i], first[i].shape(), suits)) << name << context;
      ASSERT_TRUE(agree(first[i], expected[i], tolerances.empty() ? 0 : tolerances[i])) << name << context;
      ASSERT_TRUE(agree(threaded[i], first[i])) << name << context;
      ASSERT_TRUE(agree(strict[i], first[i])) << name << context;
    }
  }
}

void expect_matches_reference(std::string_view text, const std::vector<std::vector<Integers>>& calls) {
  const std::unique_ptr<Graph> graph = parse_graph(text);
  std::vector<std::vector<Tensor>> inputs;
  for (const std::vector<Integers>& shapes : calls) inputs.push_back(small_inputs(*graph, shapes));
  for (const std::string& target : runnable_targets())
    expect_matches_reference(*graph, inputs, {.target = target, .dump_stage = ""});
}

}  // namespace supple::test
