#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "graph/text.h"
#include "kernel/text.h"
#include "shape/dim_text.h"

namespace supple {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// Runs `action`, and adds a place in the text to any error from it.
template <typename Action>
auto located(const Token& where, Action action) {
  try {
    return action();
  } catch (const ModelError& error) {
    Lexer::fail(where, error.what());
  }
}

class GraphParser {
 public:
  GraphParser(Lexer& lexer, SymbolScope& symbols, Facts facts, int depth)
      : lexer_(lexer), graph_(std::make_unique<Graph>(std::move(facts))), symbols_(symbols), depth_(depth) {}

  std::unique_ptr<Graph> parse() && {
    while (depth_ == 0 ? !lexer_.at(Token::Kind::End) : !lexer_.accept("}")) {
      if (lexer_.at("size") && !lexer_.at("=", 1)) {
        parse_declaration(lexer_, symbols_);
      } else {
        line();
        lexer_.expect_line_end();
      }
    }
    graph_->set_source("");
    return std::move(graph_);
  }

 private:
  void line() {
    if (lexer_.at("=", 1)) {
      node();
    } else if (lexer_.at("require")) {
      requirement();
    } else if (lexer_.at("output")) {
      output();
    } else if (lexer_.accept("source")) {
      graph_->set_source(lexer_.string());
    } else {
      lexer_.expected("a node, or a line that starts with size, require, source or output");
    }
  }

  void requirement() {
    const Token& start = lexer_.next();
    const Dim left = parse_dim(lexer_, symbols_);
    if (!lexer_.at("==") && !lexer_.at(">=") && !lexer_.at("<=")) lexer_.expected("==, >= or <=");
    const std::string relation = lexer_.next().text;
    const Dim right = parse_dim(lexer_, symbols_);
    Message message = Message() << left << " " << relation << " " << right << " does not hold";
    if (lexer_.accept("else")) {
      message = lexer_.string();
      while (lexer_.accept(",")) {
        message << parse_dim(lexer_, symbols_);
        if (lexer_.accept(",")) message << lexer_.string();
      }
    }
    located(start, [&] {
      Facts& facts = graph_->facts();
      if (relation == "==") facts.require_equal(left, right, message);
      if (relation == "<=") facts.require_at_most(left, right, message);
      if (relation == ">=") facts.require_at_most(right, left, message);
    });
  }

  void output() {
    const Token& start = lexer_.next();
    Output result;
    result.name = lexer_.peek().text;
    if (lexer_.at("=", 1)) {
      lexer_.name();
      lexer_.expect("=");
    }
    result.value = value();
    if (lexer_.accept("takes_over")) {
      const std::vector<Value>& inputs = graph_->inputs();
      result.takes_over = static_cast<int>(std::ranges::find(inputs, value()) - inputs.begin());
    }
    located(start, [&] { graph_->add_output(result); });
  }

  Value value() {
    const Token& name = lexer_.peek();
    const auto found = values_.find(lexer_.name());
    if (found == values_.end()) Lexer::fail(name, "unknown value " + quote(name.text));
    return found->second;
  }

  void node() {
    const Token& start = lexer_.peek();
    const std::string name = lexer_.name();
    lexer_.expect("=");
    const Token& operation = lexer_.peek();
    const std::optional<ScalarOp> op = find_scalar_op(lexer_.name());
    const std::unique_ptr<Primitive> primitive = make_primitive(op ? Elementwise::kName : operation.text);
    if (!primitive) Lexer::fail(operation, "unknown operation " + quote(operation.text));

    auto* input = dynamic_cast<Input*>(primitive.get());
    if (input != nullptr) input->label = name;
    const bool defines_sizes = input != nullptr || primitive->name() == ReadSize::kName;
    new_names_ = defines_sizes ? NewNames::AreSizes : NewNames::AreErrors;
    const std::vector<Value> operands = arguments(*primitive);
    for (const Attribute& attribute : primitive->attributes()) {
      if (auto* const* body = std::get_if<Body*>(&attribute.field)) read(**body);
    }

    const Value result = located(operation, [&] {
      if (op) complete(dynamic_cast<Elementwise&>(*primitive), *op, operands);
      return graph_->add(*primitive, operands);
    });
    if (!values_.emplace(name, result).second) Lexer::fail(start, quote(name) + " is defined twice");
    if (lexer_.accept(":")) check_type(result);
  }

  static void complete(Elementwise& primitive, ScalarOp op, const std::vector<Value>& operands) {
    std::vector<DType> dtypes;
    for (const Value& operand : operands) dtypes.push_back(operand.dtype());
    primitive.op = op;
    primitive.dtype = result_dtype(op, dtypes, primitive.dtype);
  }

  /// Sets the attributes, and returns the operands.
  std::vector<Value> arguments(Primitive& primitive) {
    const std::vector<Attribute> attributes = primitive.attributes();
    auto* input = dynamic_cast<Input*>(&primitive);
    std::vector<Value> operands;
    auto next = attributes.begin();
    lexer_.list("(", ")", [&] {
      const Token& first = lexer_.peek();
      if (lexer_.at("=", 1)) {
        next = std::ranges::find(attributes, lexer_.name(), &Attribute::name);
        if (next == attributes.end()) Lexer::fail(first, "unknown attribute " + quote(first.text));
        lexer_.expect("=");
      } else if (input != nullptr) {
        read(input->dtype);
        read(input->shape);
        return;
      } else if (next == attributes.end() || (next == attributes.begin() && at_operand())) {
        operands.push_back(value());
        return;
      }
      std::visit([&](auto* field) { read(*field); }, (next++)->field);
    });
    return operands;
  }

  /// A word that is no value may still start an attribute, such as `add` or `f32[2]{1.0}`.
  bool at_operand() const {
    const std::string& word = lexer_.peek().text;
    if (!lexer_.at(Token::Kind::Word) || lexer_.at("[", 1)) return false;
    return values_.contains(word) || (!find_scalar_op(word) && new_names_ == NewNames::AreErrors);
  }

  void check_type(Value value) {
    const Token& start = lexer_.peek();
    const TensorType stated{lexer_.dtype(), parse_shape(lexer_, symbols_)};
    const auto equal = [&](const Dim& a, const Dim& b) { return graph_->facts().equal(a, b); };
    if (stated.dtype == value.dtype() && std::ranges::equal(stated.shape, value.shape(), equal)) return;
    Lexer::fail(start, "the type is " + value->type.str() + ", not " + stated.str());
  }

  void read(Body& body) {
    constexpr int kDeepest = 100;
    if (depth_ == kDeepest) Lexer::fail(lexer_.peek(), "bodies nest too deeply");
    lexer_.expect("{");
    lexer_.expect_line_end();
    body = GraphParser(lexer_, symbols_, graph_->facts().inherited(), depth_ + 1).parse();
  }
  void read(SharedKernel& kernel) { kernel = std::make_shared<Kernel>(parse_kernel(lexer_.string())); }
  void read(bool& value) { value = lexer_.scalar(DType::Bool).integer != 0; }
  void read(int64_t& value) { value = lexer_.integer(); }
  void read(DType& dtype) { dtype = lexer_.dtype(); }
  void read(std::string& text) { text = lexer_.string(); }
  void read(Dim& size) { size = parse_dim(lexer_, symbols_, new_names_); }
  void read(Shape& shape) { shape = parse_shape(lexer_, symbols_, new_names_); }

  void read(Integers& values) {
    values.clear();
    lexer_.list("[", "]", [&] { values.push_back(lexer_.integer()); });
  }

  void read(ScalarOp& op) {
    const std::optional<ScalarOp> found = find_scalar_op(lexer_.peek().text);
    if (!found) lexer_.expected("a scalar op");
    lexer_.next();
    op = *found;
  }

  void read(std::optional<ScalarOp>& op) {
    op.reset();
    if (!lexer_.accept("none")) read(op.emplace());
  }

  void read(Tensor& tensor) {
    const Token& start = lexer_.peek();
    const DType dtype = lexer_.dtype();
    Integers shape;
    read(shape);
    if (lexer_.at("...", 1)) Lexer::fail(start, "the elements of this constant were left out");
    std::vector<Scalar> elements;
    lexer_.list("{", "}", [&] { elements.push_back(lexer_.scalar(dtype)); });
    tensor = located(start, [&] { return Tensor(dtype, shape); });
    if (elements.size() != 1 && std::ssize(elements) != tensor.count()) {
      Lexer::fail(start, fmt::format("expected {} elements, not {}", tensor.count(), elements.size()));
    }
    for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, elements[elements.size() == 1 ? 0 : i]);
  }

  Lexer& lexer_;
  std::unique_ptr<Graph> graph_;
  SymbolScope& symbols_;
  int depth_;
  NewNames new_names_ = NewNames::AreErrors;
  std::map<std::string, Value> values_;
};

}  // namespace

std::unique_ptr<Graph> parse_graph(std::string_view text) {
  Lexer lexer(text);
  SymbolScope symbols;
  return GraphParser(lexer, symbols, {}, 0).parse();
}

}  // namespace supple
