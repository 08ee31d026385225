// cuBLASLt's matrices are column-major, so it computes the transposed result: A is the right operand, and B
// the left.
#include "runtime/devices/cublas.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace supple::devices::cublas {
namespace {

using abi::Word;

constexpr std::uint64_t kWorkspaceBytes = 32 << 20;
constexpr std::uint32_t kAlignedBytes = 16;
constexpr size_t kMostPlans = 4096;
constexpr int kBuffersWithBias = 4;

/// Null if it is not installed.
const Library* library() {
  static const Library* const kFunctions = [] {
    const std::optional<SharedLibrary> found = SharedLibrary::open_cuda("cublasLt");
    return found ? new Library{*found} : nullptr;
  }();
  return kFunctions;
}

void check(Status status, const char* function) {
  if (status != 0)
    throw DeviceError(
        fmt::format("{} failed with status {}: compile the model with cublas=False", function, status));
}

void call(const auto& function, auto... arguments) { check(function.call(arguments...), function.name); }

void set(const auto& function, auto* object, int attribute, const auto& value) {
  call(function, object, attribute, static_cast<const void*>(&value), sizeof value);
}

template <typename T>
using Owned = std::unique_ptr<T, Status (*)(T*)>;

template <typename T>
Owned<T> make(const auto& create, const Imported<Status(T*)>& destroy, auto... arguments) {
  T* object = nullptr;
  call(create, &object, arguments...);
  return {object, destroy.call};
}

ProductSizes sizes_of(const DeviceKernel& kernel, std::span<const Word> words) {
  ProductSizes sizes{};
  std::memcpy(&sizes, &words[kernel.buffers], sizeof sizes);
  return sizes;
}

/// Those of the left operand, the right one, and the result.
std::array<Word, 3> addresses_of(const DeviceKernel& kernel, std::span<const Word> words) {
  const ProductSizes sizes = sizes_of(kernel, words);
  return {words[0] + (sizes.left.offset * size_of(kernel.dtype)),
          words[1] + (sizes.right.offset * size_of(kernel.dtype)), words[2]};
}

/// A column-major matrix.
struct Stored {
  Word rows;
  Word columns;
  Word pitch;
  Word matrix_stride;

  bool is_valid() const {
    return rows > 0 && columns > 0 && pitch >= rows && pitch <= INT32_MAX && columns <= INT32_MAX &&
           matrix_stride >= 0;
  }
};

Stored as_stored(const ProductSizes::Operand& operand, Word lines, Word depth) {
  return operand.depth_stride == 1 ? Stored{depth, lines, operand.line_stride, operand.matrix_stride}
                                   : Stored{lines, depth, operand.depth_stride, operand.matrix_stride};
}

Owned<Layout> make_layout(const Stored& stored, DType dtype, Word matrices) {
  const int half = dtype == DType::F16 ? kFloat16 : kBFloat16;
  Owned<Layout> layout =
      make(library()->create_layout, library()->destroy_layout, dtype == DType::F32 ? kFloat32 : half,
           stored.rows, stored.columns, stored.pitch);
  set(library()->set_layout, layout.get(), kBatchCount, static_cast<std::int32_t>(matrices));
  if (matrices > 1) set(library()->set_layout, layout.get(), kBatchStride, stored.matrix_stride);
  return layout;
}

void* pointer(Word address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

}  // namespace

struct Products::Plan {
  Owned<Operation> operation;
  Owned<Layout> a;
  Owned<Layout> b;
  Owned<Layout> result;
  Algorithm algorithm;
};

Products::Products(Program& program, cuda::Context* context) : program_(program), context_(context) {}

Products::~Products() {
  if (handle_ != nullptr)
    cuda::release_in(
        context_, [](void* handle) { library()->destroy.call(static_cast<Handle*>(handle)); }, handle_);
}

bool Products::can_do(const DeviceKernel& kernel, std::span<const Word> words) {
  const auto is_aligned = [](Word address) { return address % kAlignedBytes == 0; };
  if (library() == nullptr || !std::ranges::all_of(addresses_of(kernel, words), is_aligned) ||
      !std::ranges::all_of(words.first(kernel.buffers), is_aligned))
    return false;
  if (!workspace_) {
    workspace_ = program_.allocate(kWorkspaceBytes);
    // A library that is later than the driver does not start, and the generated kernels do its work.
    if (library()->create.call(&handle_) != 0) handle_ = nullptr;
  }
  return handle_ != nullptr && plan_for(kernel, words) != nullptr;
}

const Products::Plan* Products::plan_for(const DeviceKernel& kernel, std::span<const Word> words) {
  std::array<Word, 14> key = {static_cast<Word>(kernel.dtype), kernel.buffers};
  std::memcpy(&key[2], &words[kernel.buffers], sizeof(ProductSizes));
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second.get();
  if (plans_.size() >= kMostPlans) plans_.clear();
  return plans_.emplace(key, make_plan(kernel, sizes_of(kernel, words))).first->second.get();
}

std::unique_ptr<Products::Plan> Products::make_plan(const DeviceKernel& kernel,
                                                    const ProductSizes& sizes) const {
  const Stored a = as_stored(sizes.right, sizes.columns, sizes.depth);
  const Stored b = as_stored(sizes.left, sizes.rows, sizes.depth);
  const Stored result = {sizes.columns, sizes.rows, sizes.columns, sizes.rows * sizes.columns};
  if (!a.is_valid() || !b.is_valid() || !result.is_valid() || sizes.matrices > INT32_MAX) return nullptr;
  const Library& lt = *library();
  auto plan =
      std::make_unique<Plan>(Plan{make(lt.create_operation, lt.destroy_operation, kComputeFloat32, kFloat32),
                                  make_layout(a, kernel.dtype, sizes.matrices),
                                  make_layout(b, kernel.dtype, sizes.matrices),
                                  make_layout(result, DType::F32, sizes.matrices),
                                  {}});
  set(lt.set_operation, plan->operation.get(), kTransposesA,
      std::int32_t{sizes.right.depth_stride == 1 ? 1 : 0});
  set(lt.set_operation, plan->operation.get(), kTransposesB,
      std::int32_t{sizes.left.depth_stride == 1 ? 0 : 1});
  if (kernel.buffers == kBuffersWithBias) {
    set(lt.set_operation, plan->operation.get(), kEpilogue, kEpilogueBias);
    // The choice looks only at its alignment. Each launch sets the true one.
    set(lt.set_operation, plan->operation.get(), kBiasPointer, address_of(workspace_) + kAlignedBytes);
  }
  const Owned<Preference> preference = make(lt.create_preference, lt.destroy_preference);
  set(lt.set_preference, preference.get(), kMostWorkspace, kWorkspaceBytes);
  for (int matrix = 0; matrix < 4; ++matrix)
    set(lt.set_preference, preference.get(), kAlignmentOfA + matrix, kAlignedBytes);
  Suggestion suggestion{};
  int found = 0;
  const Status status =
      lt.suggest.call(handle_, plan->operation.get(), plan->a.get(), plan->b.get(), plan->result.get(),
                      plan->result.get(), preference.get(), 1, &suggestion, &found);
  if (status == kNotSupported || status == kInvalidValue) return nullptr;
  check(status, lt.suggest.name);
  if (found == 0 || suggestion.state != 0) return nullptr;
  plan->algorithm = suggestion.algorithm;
  return plan;
}

void Products::start(const DeviceKernel& kernel, std::span<const Word> words, cuda::Stream* stream) {
  constexpr float kOne = 1;
  constexpr float kZero = 0;
  const Plan& plan = *plan_for(kernel, words);
  const auto [left, right, result] = addresses_of(kernel, words);
  if (kernel.buffers == kBuffersWithBias)
    set(library()->set_operation, plan.operation.get(), kBiasPointer, words[3]);
  cublas::call(library()->multiply, handle_, plan.operation.get(), &kOne, pointer(right), plan.a.get(),
               pointer(left), plan.b.get(), &kZero, pointer(result), plan.result.get(), pointer(result),
               plan.result.get(), &plan.algorithm, workspace_->data(), kWorkspaceBytes, stream);
}

}  // namespace supple::devices::cublas
