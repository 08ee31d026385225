#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "kernel/directives.h"
#include "kernel/ranges.h"
#include "kernel/text.h"
#include "shape/dim_text.h"

namespace supple {
namespace {

constexpr Token::Kind kLineEnd = Token::Kind::LineEnd;

constexpr size_t kDeepestLoop = 16;

void collect_divisors(const Dim& dim, DimSet& divisors) {
  for (const Term& term : dim.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (atom->kind == Atom::Kind::FloorDiv) divisors.insert(atom->arguments[1]);
      for (const Dim& argument : atom->arguments) collect_divisors(argument, divisors);
    }
  }
}

class KernelParser {
 public:
  /// `retyped` holds what earlier attempts have learnt of the types of temporaries.
  KernelParser(Lexer& lexer, const KnownSizes& known, const std::map<std::string, DType>& retyped)
      : lexer_(lexer), known_(known), retyped_(retyped) {}

  Definition parse() && {
    try {
      signature();
      block([&] { body_line(); });
      lexer_.expect_line_end();
      while (lexer_.at("schedule")) {
        schedule();
        lexer_.expect_line_end();
      }
    } catch (const TextError&) {
      throw;
    } catch (const Error& error) {
      throw TextError(line_start_, error.what());
    }
    if (!lexer_.at(Token::Kind::End)) lexer_.expected("the end of the text");
    return std::move(definition_);
  }

 private:
  /// A keyword may also name a tensor, and then subscripts or an assignment follow it.
  bool at_keyword(std::string_view word) const {
    return lexer_.at(word) && !lexer_.at(Token::Kind::Punctuation, 1) && !lexer_.at("=", 2);
  }
  bool accept_keyword(std::string_view word) { return at_keyword(word) && lexer_.accept(word); }

  /// Reads `{ line... }`.
  void block(const std::function<void()>& line) {
    if (lexer_.at(kLineEnd)) lexer_.next();
    lexer_.expect("{");
    if (lexer_.at(kLineEnd)) lexer_.next();
    while (!lexer_.accept("}")) {
      if (lexer_.at(Token::Kind::End)) lexer_.expected(quote("}"));
      line_start_ = lexer_.peek().place;
      line();
      if (!lexer_.at("}")) lexer_.expect_line_end();
    }
  }

  void signature() {
    line_start_ = lexer_.peek().place;
    while (lexer_.at("size")) parse_declaration(lexer_, symbols_);
    note_sizes(line_start_);
    lexer_.expect("def");
    kernel_.name = lexer_.name();
    lexer_.list("(", ")", [&] { declare(kernel_.inputs, NewNames::AreSizes); });
    lexer_.expect("->");
    const auto output = [&] { declare(kernel_.outputs, NewNames::AreSizes); };
    lexer_.at("(") ? lexer_.list("(", ")", output) : output();
  }

  /// Records the sizes that have appeared since the last call, with what the caller knows of them.
  void note_sizes(const Place& place) {
    if (symbols_.size() == definition_.sizes.size()) return;
    DimSet fresh;
    for (const auto& [name, symbol] : symbols_) {
      if (!values_.contains(name)) fresh.insert(symbol);
    }
    for (const Dim& symbol : fresh) {
      const Atom& atom = *symbol.as_atom();
      Dim value = symbol;
      if (const auto known = known_.find(atom.name); known != known_.end()) {
        const int64_t low = std::max(known->second.low, atom.interval.low);
        const int64_t high = std::min(known->second.high, atom.interval.high);
        if (low > high) throw TextError(place, quote(atom.name) + " is outside its declared range");
        const std::optional<Dim> upper = high == INT64_MAX ? std::nullopt : std::optional<Dim>(high);
        value = narrowed_[symbol] = low == high ? Dim(low) : Symbol::bounded(atom.name, low, upper);
      }
      values_.emplace(atom.name, value);
      definition_.sizes.push_back({atom.name, value, place});
    }
  }

  void declare(std::vector<KernelTensor>& tensors, NewNames new_names) {
    const Token& start = lexer_.peek();
    const std::string name = lexer_.name();
    if (name.empty()) Lexer::fail(start, "a tensor needs a name");
    if (kernel_.find(name) != nullptr) Lexer::fail(start, quote(name) + " is declared twice");
    lexer_.expect(":");
    TensorType type{lexer_.dtype(), {}};
    line_start_ = lexer_.peek().place;
    if (lexer_.at("[")) type.shape = parse_shape(lexer_, symbols_, new_names);
    if (type.rank() > limits::kRank) Lexer::fail(start, quote(name) + " has too many axes");
    note_sizes(line_start_);
    for (int axis = 0; axis < type.rank(); ++axis) {
      Dim& size = type.shape[axis];
      DimSet divisors;
      collect_divisors(size, divisors);
      for (const Dim& divisor : divisors)
        require_divisors({{substitute(divisor, narrowed_), line_start_}}, {});
      const Message message =
          Message(fmt::format("dimension {} of {} is {}, ", axis, quote(name), size.str()));
      size = substitute(size, narrowed_);
      facts_.require_at_most(0, size, Message(message) << "which is negative: " << size);
    }
    tensors.push_back({name, type});
    definition_.declarations.emplace(name, start.place);
  }

  /// A size may divide only if it is positive, or if one of `counts` says that nothing runs.
  void require_divisors(const std::vector<ExprParser::Divisor>& divisors,
                        const std::vector<CountedIndex>& counts) {
    for (const auto& [divisor, place] : divisors) {
      const std::optional<Dim> least = bound_over(divisor, End::Least, loops_);
      if (!least) throw TextError(place, "this divisor cannot be shown to be positive");
      Dim slack = *least - 1;
      if (facts_.at_most(0, slack)) continue;
      for (const CountedIndex& index : counts) {
        if (const std::optional<Dim> most = bound_over(index.count, End::Most, counts))
          slack = max(slack, -*most);
      }
      if (is_at_most(slack, -1)) throw TextError(place, "a divisor must be positive");
      facts_.require_at_most(0, slack,
                             Message(place.str() + "the divisor is ") << *least << ", but must be positive");
    }
  }

  void body_line() {
    if (accept_keyword("temporary")) return declare(kernel_.temporaries, NewNames::AreErrors);
    if (accept_keyword("for")) return loop();
    if (at_keyword("schedule") || (lexer_.at("schedule") && lexer_.at("{", 1))) return schedule();
    if (accept_keyword("routine")) {
      kernel_.routine = lexer_.string();
    } else if (accept_keyword("failure")) {
      lexer_.expect(std::to_string(kernel_.failures.size()));
      lexer_.expect(":");
      FailureText& text = kernel_.failures.emplace_back();
      do text.push_back(lexer_.string());
      while (lexer_.accept(","));
    } else {
      statement();
    }
  }

  void schedule() {
    lexer_.expect("schedule");
    const Token& start = lexer_.peek();
    std::string target = lexer_.at_name() ? lexer_.name() : "";
    if (kernel_.find(target) == nullptr && target == kernel_.name) target.clear();
    if (!target.empty() && std::ranges::count(kernel_.statements, target, &Statement::target) == 0)
      Lexer::fail(start, "no statement writes " + quote(target));
    block([&] { kernel_.schedule.push_back(parse_directive(lexer_, target)); });
  }

  /// "in a..b step s".
  Range range(ExprParser& parser) {
    lexer_.expect("in");
    Range result{parser.bound(), 0};
    lexer_.expect("..");
    result.end = parser.bound();
    if (!lexer_.accept("step")) return result;
    const Token& start = lexer_.peek();
    result.step = parser.bound();
    const auto varies = [&](const auto& index) { return depends_on(result.step, index.symbol); };
    const Dim stride = is_nonnegative(result.step) ? result.step : -result.step;
    if (result.step == 0 || !is_nonnegative(stride) || std::ranges::any_of(parser.indices(), varies))
      Lexer::fail(start, "a step must be a number other than 0, or a size");
    require_divisors({{stride, start.place}}, {});
    return result;
  }

  void loop() {
    const Token& start = lexer_.peek();
    const std::string name = lexer_.name();
    if (values_.contains(name)) Lexer::fail(start, quote(name) + " is declared twice");
    if (loops_.size() == kDeepestLoop) Lexer::fail(start, "loops nest too deeply");
    ExprParser parser(lexer_, definition_, values_, guesses_);
    const Range values = range(parser);
    for (const ExprParser::Index& unknown : parser.indices())
      throw TextError(unknown.place, "unknown size " + quote(unknown.symbol.name()));
    require_divisors(parser.divisors(), loops_);
    const Dim count = facts_.simplify(values.count());
    loops_.push_back({Symbol::index(name, facts_.simplify(max(count, 0))), count});
    values_.emplace(name, values.start + values.step * loops_.back().symbol);
    block([&] { body_line(); });
    values_.erase(name);
    loops_.pop_back();
  }

  void statement() {
    ExprParser parser(lexer_, definition_, values_, guesses_);
    while (lexer_.at("let") && lexer_.at("=", 2) && !lexer_.at("max", 1) && !lexer_.at("min", 1)) {
      lexer_.next();
      parser.definition();
      lexer_.expect_line_end();
    }
    Draft draft;
    assignment(parser, draft);
    if (lexer_.accept("where")) {
      do where(parser, draft);
      while (lexer_.accept(","));
    }
    if (!lexer_.at("}") && !lexer_.at(kLineEnd)) lexer_.expected("the end of the line");
    draft.indices = parser.indices();
    std::vector<CountedIndex> all = loops_;
    std::ranges::copy(infer_ranges(draft, definition_, indices_), std::back_inserter(all));
    require_divisors(parser.divisors(), all);
    if (draft.target_grows) grow(draft.statement, all);
    for (const CountedIndex& loop : loops_) draft.statement.ordered.push_back(loop.symbol);
    kernel_.statements.push_back(std::move(draft.statement));
  }

  void where(ExprParser& parser, Draft& draft) {
    const Token& start = lexer_.peek();
    const bool is_name = lexer_.at_name() && lexer_.at("in", 1);
    if (!is_name) lexer_.expected("a range, such as `i in 0..N`");
    const std::optional<Symbol> index =
        values_.contains(start.text) ? std::nullopt : Symbol::from(parser.bound());
    if (!index || std::ranges::count(draft.stated, *index, &std::pair<Symbol, Range>::first) > 0 ||
        std::ranges::count(parser.indices(), *index, &ExprParser::Index::symbol) == 0)
      Lexer::fail(start, quote(start.text) + " is declared twice");
    draft.stated.emplace_back(*index, range(parser));
  }

  void assignment(ExprParser& parser, Draft& draft) {
    Statement& result = draft.statement;
    const Token& start = lexer_.peek();
    if (!lexer_.at_name()) lexer_.expected("a statement");
    result.place = start.place;
    const std::string name = result.target = lexer_.name();
    result.subscripts = parser.subscripts();
    result.reduction = reduction();
    if (std::ranges::count(kernel_.inputs, name, &KernelTensor::name) > 0)
      Lexer::fail(start, "cannot write to the input " + quote(name));
    if (result.subscripts.empty() && values_.contains(name) && kernel_.find(name) == nullptr)
      Lexer::fail(start, "cannot write to the size or index " + quote(name));
    draft.target_is_new = kernel_.find(name) == nullptr;
    if (draft.target_is_new) add_temporary(start, result.subscripts.size());
    draft.target_grows = growing_.contains(name);
    if (const int rank = kernel_.type_of(name).rank(); std::ssize(result.subscripts) != rank) {
      Lexer::fail(start, fmt::format("{} has rank {}, so it cannot take {} subscripts", quote(name), rank,
                                     result.subscripts.size()));
    }
    const Operand value = parser.expression();
    if (draft.target_is_new && !retyped_.contains(name)) take_type(name, value);
    const DType dtype = kernel_.type_of(name).dtype;
    if (value.is_typed() || is_float(value.natural_type())) {
      const auto guess = guesses_.find(name);
      const bool differs = value.is_typed() ? value.natural_type() != dtype : !is_float(dtype);
      if (guess != guesses_.end() && differs) throw Retyped{guess->second, value.natural_type()};
      value.expect(dtype);
    }
    result.value = value.as(dtype, start.place);
    if (result.value->dtype != dtype) {
      Lexer::fail(start, fmt::format("{} holds {}, not {}: cast the value, as in {}(...)", quote(name),
                                     short_name(dtype), short_name(result.value->dtype), short_name(dtype)));
    }
    const bool adds = result.reduction == ScalarOp::Add || result.reduction == ScalarOp::Mul;
    if (result.reduction && (is_coded(dtype) || (adds && dtype == DType::Bool)))
      Lexer::fail(start, fmt::format("{} cannot be reduced in this way", short_name(dtype)));
  }

  void add_temporary(const Token& name, size_t rank) {
    if (rank > limits::kRank) Lexer::fail(name, quote(name.text) + " has too many axes");
    const auto retyped = retyped_.find(name.text);
    if (retyped == retyped_.end()) guesses_.emplace(name.text, name.text);
    kernel_.temporaries.push_back(
        {name.text, {retyped == retyped_.end() ? DType::I64 : retyped->second, Shape(rank, 0)}});
    growing_.insert(name.text);
  }

  /// Gives the newest temporary the type of its first value.
  void take_type(const std::string& name, const Operand& value) {
    DType& dtype = kernel_.temporaries.back().type.dtype;
    const auto is_own = [&](const Expr& part) { return part->kind == ExprKind::Read && part->name == name; };
    if (value.is_typed() && value.natural_type() != dtype && contains(value.natural({}), is_own))
      throw Retyped{name, value.natural_type()};
    dtype = value.natural_type();
    if (value.is_typed()) guesses_[name] = value.guess();
    if (guesses_[name].empty()) guesses_.erase(name);
  }

  /// Makes the target large enough for all that the statement writes.
  void grow(const Statement& statement, const std::vector<CountedIndex>& indices) {
    Shape& shape = std::ranges::find(kernel_.temporaries, statement.target, &KernelTensor::name)->type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim* subscript = as_dim(statement.subscripts[axis]);
      const std::optional<Dim> last =
          subscript != nullptr ? bound_over(*subscript, End::Most, indices) : std::nullopt;
      if (last) shape[axis] = facts_.simplify(max(shape[axis], *last + 1));
      if (last || shape[axis] != 0) continue;
      throw TextError(
          statement.place,
          fmt::format("the shape of {0} does not follow from these subscripts: first write all of "
                      "it, or declare it, as in `temporary {1}: f32[N]`",
                      quote(statement.target), name_text(statement.target)));
    }
  }

  std::optional<ScalarOp> reduction() {
    if (lexer_.accept("+=")) return ScalarOp::Add;
    if (lexer_.accept("*=")) return ScalarOp::Mul;
    std::optional<ScalarOp> op;
    if (lexer_.at("min") || lexer_.at("max")) op = find_scalar_op(lexer_.next().text);
    if (!lexer_.accept("=")) lexer_.expected("=, +=, *=, max= or min=");
    return op;
  }

  Lexer& lexer_;
  const KnownSizes& known_;
  const std::map<std::string, DType>& retyped_;
  Definition definition_;
  Kernel& kernel_ = definition_.kernel;
  Facts& facts_ = definition_.facts;
  Place line_start_;

  /// The sizes as the text declares them, and what takes the place of those that the caller knows more of.
  SymbolScope symbols_;
  DimMap<Dim> narrowed_;
  /// The sizes, and the indices of the open loops.
  std::map<std::string, Dim> values_;
  std::vector<CountedIndex> loops_;
  /// The latest index of each name.
  SymbolScope indices_;
  /// The temporaries that were not declared.
  std::set<std::string> growing_;
  std::map<std::string, std::string> guesses_;
};

}  // namespace

Definition parse_definition(std::string_view text, const KnownSizes& known) {
  Lexer lexer(text, '$');
  // A temporary is retyped at most once.
  std::map<std::string, DType> retyped;
  while (true) {
    try {
      return KernelParser(lexer, known, retyped).parse();
    } catch (const Retyped& found) {
      retyped.emplace(found.temporary, found.dtype);
      lexer.rewind(0);
    }
  }
}

Kernel parse_kernel(std::string_view text) {
  try {
    return parse_definition(text).kernel;
  } catch (const TextError& error) {
    throw error.shown_in(text);
  }
}

bool looks_like_kernel(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with('#')) break;
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  }
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  return word == "def" || word == "size";
}

}  // namespace supple
