#include "tools/verify/onnxruntime.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "graph/queries.h"
#include "onnx/writing.h"
#include "tools/python.h"

namespace supple::verification {
namespace {

namespace fs = std::filesystem;

/// The exit status with which python/supple/_onnxruntime_peer.py says that it has no ONNX Runtime.
constexpr int kNotInstalled = 2;

}  // namespace

OnnxRuntime::OnnxRuntime(const onnx::Source& source, const Subject& subject, std::string python)
    : graph_(*subject.graph), python_(std::move(python)) {
  const auto refuse = [](std::string_view cause) {
    throw UnsupportedError(fmt::format("{}: verify against the reference or the CPU", cause));
  };
  if (subject.primal) refuse("ONNX Runtime computes no gradients");
  if (draws_numbers(graph_)) refuse("ONNX Runtime draws other random numbers");
  for (const auto* list : {&source.model().graph.inputs, &source.model().graph.output_types}) {
    for (const onnx::proto::ValueInfo& value : *list) {
      if (value.is_sequence || value.is_optional) refuse(quote(value.name) + " is a sequence or an optional");
    }
  }
  std::vector<Value> boundary = graph_.inputs();
  for (const Output& output : graph_.outputs()) boundary.push_back(output.value);
  for (const Value& value : boundary) {
    if (value.dtype() == DType::BF16 || is_coded(value.dtype()))
      refuse(fmt::format("ONNX Runtime takes and gives no arrays of {}", long_name(value.dtype())));
  }
  std::error_code ignored;
  std::string pattern = fs::temp_directory_path(ignored) / "supple-verify-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw InputError("cannot make the folder " + quote(pattern));
  folder_ = pattern;
  try {
    onnx::write_model(source, {}, folder_ / "model.onnx");
  } catch (...) {
    fs::remove_all(folder_, ignored);
    throw;
  }
}

OnnxRuntime::~OnnxRuntime() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

Tensors OnnxRuntime::run(const Tensors& inputs) const {
  std::vector<tools::NamedTensor> named;
  for (const Value& input : graph_.inputs()) named.push_back({label_of(input), inputs[named.size()]});
  tools::write_npz(folder_ / "inputs.npz", named);
  fs::remove(folder_ / "error");
  const int status = tools::run_python(python_, "supple._onnxruntime_peer", {folder_});
  if (status == kNotInstalled) throw DeviceError("ONNX Runtime is not installed: pip install onnxruntime");
  if (status != 0) {
    std::string message;
    std::getline(std::ifstream(folder_ / "error"), message, '\0');
    throw InputError("ONNX Runtime failed: " +
                     (message.empty() ? fmt::format("status {}", status) : message));
  }
  Tensors outputs;
  for (const tools::NamedTensor& output : tools::read_npz(folder_ / "outputs.npz"))
    outputs.push_back(output.tensor);
  SUPPLE_CHECK(outputs.size() == graph_.outputs().size(), "ONNX Runtime gave other outputs");
  return outputs;
}

}  // namespace supple::verification
