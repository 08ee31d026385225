#include "python/pickling.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"

namespace supple::python {
namespace {

template <typename T, typename Struct>
concept Is = std::same_as<std::remove_const_t<T>, Struct>;

// The members of each struct. A binding must name them all, so a new one cannot be forgotten here.

auto members(Is<Artifact> auto& value) {
  auto& [inputs, outputs, state, constants, messages, steps, image, kernel_count, architecture, features] =
      value;
  return std::tie(inputs, outputs, state, constants, messages, steps, image, kernel_count, architecture,
                  features);
}
auto members(Is<TensorSpec> auto& value) {
  auto& [name, dtype, shape, takes_over] = value;
  return std::tie(name, dtype, shape, takes_over);
}
auto members(Is<StepInfo> auto& value) {
  auto& [kernel, sources] = value;
  return std::tie(kernel, sources);
}
auto members(Is<StateLayout> auto& value) {
  auto& [inputs, outputs, tensors] = value;
  return std::tie(inputs, outputs, tensors);
}
auto members(Is<StateTensor> auto& value) {
  auto& [start, growing_axis] = value;
  return std::tie(start, growing_axis);
}
auto members(Is<StartSize> auto& value) {
  auto& [fixed, input, axis] = value;
  return std::tie(fixed, input, axis);
}
auto members(Is<onnx::Boundary> auto& value) {
  auto& [inputs, assumptions, outputs] = value;
  return std::tie(inputs, assumptions, outputs);
}
auto members(Is<onnx::Form> auto& value) {
  auto& [kind, count] = value;
  return std::tie(kind, count);
}
auto members(Is<onnx::Assumption> auto& value) {
  auto& [sizes, elements] = value;
  return std::tie(sizes, elements);
}
auto members(Is<Interval> auto& value) {
  auto& [low, high] = value;
  return std::tie(low, high);
}

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <typename T>
concept List = requires(T list) { list.resize(0); };
template <typename T>
concept Struct = requires(T value) { members(value); };

class Writer {
 public:
  void write(const Number auto& number) {
    result.header.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  void write(const List auto& list) {
    write(list.size());
    for (const auto& item : list) write(item);
  }
  void write(const Struct auto& value) {
    std::apply([this](const auto&... member) { (write(member), ...); }, members(value));
  }
  template <typename T>
  void write(const std::optional<T>& optional) {
    write(optional.has_value());
    if (optional) write(*optional);
  }
  void write(const SizeSpec& size) {
    write(std::holds_alternative<int64_t>(size));
    std::visit([this](const auto& value) { write(value); }, size);
  }
  void write(const Tensor& tensor) {
    write(tensor.dtype());
    write(tensor.shape());
    result.contents.emplace_back(DType::U8, Integers{static_cast<int64_t>(tensor.bytes())}, tensor.data(),
                                 tensor.owner());
  }

  Flattened result;
};

class Reader {
 public:
  explicit Reader(const Flattened& flattened) : header_(flattened.header), contents_(flattened.contents) {
    size_t total = 0;
    for (const Tensor& content : contents_) total += round_up(content.bytes(), kAlignment);
    memory_ = allocate_pages(total);
  }

  template <typename T>
  T next() {
    T value{};
    read(value);
    return value;
  }

 private:
  void read(Number auto& number) {
    SUPPLE_CHECK(header_.size() >= sizeof(number), "a flattened model is cut short");
    header_.copy(reinterpret_cast<char*>(&number), sizeof(number));
    header_.remove_prefix(sizeof(number));
  }
  void read(List auto& list) {
    list.resize(next<size_t>());
    for (auto& item : list) read(item);
  }
  void read(Struct auto& value) {
    std::apply([this](auto&... member) { (read(member), ...); }, members(value));
  }
  template <typename T>
  void read(std::optional<T>& optional) {
    if (next<bool>()) optional = next<T>();
  }
  void read(SizeSpec& size) {
    size = next<bool>() ? SizeSpec(next<int64_t>()) : SizeSpec(next<std::string>());
  }
  void read(Tensor& tensor) {
    const auto dtype = next<DType>();
    tensor = Tensor(dtype, next<Integers>(), memory_->data() + used_, memory_);
    SUPPLE_CHECK(!contents_.empty() && contents_[0].bytes() == tensor.bytes(),
                 "a tensor's contents are missing");
    std::copy_n(contents_[0].data(), tensor.bytes(), tensor.data());
    used_ += round_up(tensor.bytes(), kAlignment);
    contents_ = contents_.subspan(1);
  }

  std::string_view header_;
  std::span<const Tensor> contents_;
  std::shared_ptr<Storage> memory_;
  size_t used_ = 0;
};

}  // namespace

Flattened flatten(const Artifact& artifact, const onnx::Boundary& boundary) {
  Writer writer;
  writer.write(artifact);
  writer.write(boundary);
  return std::move(writer.result);
}

std::pair<Artifact, onnx::Boundary> unflatten(const Flattened& flattened) {
  Reader reader(flattened);
  auto artifact = reader.next<Artifact>();
  return {std::move(artifact), reader.next<onnx::Boundary>()};
}

}  // namespace supple::python
