#include "onnx/fused_model.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "kernel/text.h"
#include "onnx/declarations.h"
#include "onnx/node_order.h"

namespace supple::onnx {
namespace {

using Kind = ProgramBuffer::Kind;
using protozero::pbf_writer;

// Fields of a GraphProto.
constexpr int kInput = 11;
constexpr int kOutput = 12;
constexpr int kValueInfo = 13;

/// "MatMul_Add_Gelu".
std::string operator_of(const ProgramStep& step) {
  constexpr size_t kMostNamed = 5;
  std::vector<std::string> operators = operators_among(step.sources);
  if (operators.size() > kMostNamed) operators.resize(kMostNamed);
  std::string name = join(operators, std::identity(), "_");
  std::ranges::replace(name, '.', '_');
  return is_identifier(name) ? name : step.kernel.name;
}

class FusedWriter {
 public:
  explicit FusedWriter(const Program& program) : program_(program), names_(program.buffers.size()) {
    for (const ProgramOutput& output : program.outputs) taken_.insert(output.name);
    for (size_t i = 0; i < names_.size(); ++i) {
      const ProgramBuffer& buffer = program.buffers[i];
      if (buffer.kind == Kind::Input) define(i, kInput);
    }
  }

  std::string write() && {
    for (int next = 0; next < std::ssize(program_.steps);) next = write_step(next);
    for (const ProgramOutput& output : program_.outputs) {
      if (names_[output.buffer].empty()) define(output.buffer, kInput);
      graph_.add_message(kOutput, declare(output.buffer));
    }
    graph_.add_string(2, "fused");
    return own_model(fields_);
  }

 private:
  std::string declare(size_t buffer) const {
    const TensorType& type = program_.buffers[buffer].type;
    TensorSpec spec = {names_[buffer], type.dtype, {}};
    for (const Dim& size : type.shape)
      spec.shape.push_back(size.is_constant() ? SizeSpec(size.constant_term()) : SizeSpec(size.str()));
    return declaration_of(spec);
  }

  /// ONNX defines each name once, though a step may overwrite a buffer.
  const std::string& define(size_t number, int field) {
    const ProgramBuffer& buffer = program_.buffers[number];
    const bool is_users = buffer.kind == Kind::Output || buffer.kind == Kind::Input;
    std::string name = buffer.name;
    while (defined_.contains(name) || (!is_users && taken_.contains(name))) name += "'";
    defined_.insert(name);
    names_[number] = name;
    if (buffer.kind != Kind::Output || field == kInput) graph_.add_message(field, declare(number));
    return names_[number];
  }

  /// A node that reads and writes those buffers on behalf of a step.
  void write_node(const ProgramStep& step, const std::string& name, const std::vector<int>& reads,
                  const std::vector<int>& writes) {
    std::string fields;
    pbf_writer node(fields);
    std::vector<std::string> weights;
    for (const int number : reads) {
      if (program_.buffers[number].kind == Kind::Constant) {
        weights.push_back(program_.buffers[number].type.str());
      } else {
        node.add_string(1, names_[number]);
      }
    }
    for (const int number : writes) node.add_string(2, define(number, kValueInfo));
    if (writes.empty()) node.add_string(2, "size from " + name);
    node.add_string(3, name);
    node.add_string(4, operator_of(step));
    node.add_string(7, "supple");
    node.add_message(5, text_attribute("nodes", join(step.sources, std::identity(), "\n")));
    if (!weights.empty()) node.add_message(5, text_attribute("weights", join(weights)));
    if (!step.control) node.add_message(5, text_attribute("kernel", to_text(step.kernel)));
    graph_.add_message(1, fields);
  }

  /// Writes a step, and gives the position of the next. A branch or a loop comes after the steps of its
  /// bodies, and reads their results.
  int write_step(int position) {
    const ProgramStep& step = program_.steps[position];
    std::vector<int> reads = step.inputs;
    int next = position + 1;
    for (const ProgramBody& body :
         step.control ? std::span(step.control->bodies) : std::span<const ProgramBody>()) {
      if (!body.carried.empty())
        write_node(step, fmt::format("start of group {}", position), std::exchange(reads, {}), body.carried);
      while (next < body.end) next = write_step(next);
      reads.insert(reads.end(), body.results.begin(), body.results.end());
    }
    write_node(step, fmt::format("group {}", position), reads, step.outputs);
    return next;
  }

  const Program& program_;
  std::vector<std::string> names_;
  std::set<std::string> taken_;
  std::set<std::string> defined_;
  std::string fields_;
  pbf_writer graph_{fields_};
};

}  // namespace

std::string fused_model(const Program& program) { return FusedWriter(program).write(); }

}  // namespace supple::onnx
