#include "target/gpu/listing.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "shape/bounds.h"

namespace supple::gpu {
namespace {

/// The greatest magnitude that `dim` can have, or some number too large for an `int`.
int64_t magnitude(const Dim& dim) {
  constexpr int64_t kTooLarge = int64_t{1} << 32;
  const auto [low, high] = interval_of(dim);
  return std::max(-std::clamp(low, -kTooLarge, kTooLarge), std::clamp(high, -kTooLarge, kTooLarge));
}

/// With room to spare, for the index of a loop that has just ended.
bool fits_int(const Dim& dim) { return magnitude(dim) < INT32_MAX; }

/// Whether every partial sum fits too.
bool is_int_sum(const Dim& dim) {
  int64_t sum = magnitude(dim.constant_term());
  for (const Term& term : dim.terms()) {
    sum += magnitude(Dim(0, {term}));
    if (!fits_int(term.coefficient) ||
        !std::ranges::all_of(term.factors, [](const AtomPointer& atom) { return fits_int(Dim(atom)); }))
      return false;
  }
  return sum < INT32_MAX;
}

std::string_view type_of(const Dim& dim) { return fits_int(dim) ? "int" : "long"; }

std::string constant_source(int64_t value) {
  if (value == INT64_MIN) return fmt::format("({}L - 1)", value + 1);
  const std::string text = std::to_string(value) + (fits_int(value) ? "" : "L");
  return value < 0 ? "(" + text + ")" : text;
}

}  // namespace

void Listing::line(const std::string& code) {
  parts_.back().text += std::string(2 * depth_, ' ') + code + "\n";
}

void Listing::braced(const std::string& head, const std::function<void()>& body) {
  line(head + " {");
  ++depth_;
  body();
  --depth_;
  line("}");
}

std::string Listing::fresh(char prefix, const std::string& hint) {
  constexpr size_t kLongestHint = 32;
  return fmt::format("{}{}{}", prefix, names_made_++,
                     is_identifier(hint) ? "_" + hint.substr(0, kLongestHint) : "");
}

size_t Listing::end_part() {
  parts_.back().depth = depth_;
  parts_.push_back({depth_});
  return parts_.size() - 2;
}

void Listing::bind(const Dim& symbol, const std::string& name, size_t part) {
  // Code that is repeated defines its symbols again.
  if (!own_.insert(symbol).second) {
    const Symbol again = Symbol::from(symbol).value();
    std::erase_if(known_, [&](const auto& entry) { return depends_on(entry.first, again); });
  }
  SUPPLE_CHECK(!known_.contains(symbol), "a kernel defines a symbol after it has used it");
  known_[symbol] = {name, part};
}

void Listing::define(const Dim& symbol, const std::string& value) {
  const std::string name = fresh('s', symbol.as_atom()->name);
  line(fmt::format("const {} {} = {};", type_of(symbol), name, value));
  bind(symbol, name, end_part());
}

void Listing::define(const Dim& symbol, const Dim& value) {
  const std::string source = source_of(value);
  const std::optional<size_t> part = part_of(value);
  if (!part) return define(symbol, source);
  bind(symbol, declare(symbol, source, *part), *part);
}

void Listing::loop(const Symbol& index, int unrolled, const std::function<void()>& body) {
  const std::string extent = source_of(index.extent());
  const std::string name = fresh('s', index.name());
  if (unrolled > 1)
    line(index.extent() == unrolled ? "#pragma unroll" : fmt::format("#pragma unroll {}", unrolled));
  braced(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", type_of(index), name, extent), [&] {
    bind(index, name, end_part());
    body();
  });
}

std::optional<size_t> Listing::part_of(const Dim& dim) const {
  DimSet symbols;
  collect_symbols(dim, symbols);
  std::optional<size_t> latest;
  for (const Dim& symbol : symbols) {
    if (own_.contains(symbol)) latest = std::max(latest.value_or(0), known_.at(symbol).part);
  }
  return latest;
}

std::string Listing::declare(const Dim& dim, const std::string& value, size_t part) {
  std::string name = fresh('s', dim.as_atom()->name);
  parts_[part].text += fmt::format("{}const {} {} = {};\n", std::string(2 * parts_[part].depth, ' '),
                                   type_of(dim), name, value);
  return name;
}

/// `factor` is an atom, or anything that the host can compute.
std::string Listing::name_of(const Dim& factor) {
  const std::optional<size_t> part = part_of(factor);
  if (!known_.contains(factor)) {
    const Atom* atom = factor.as_atom();
    const std::string name = part ? declare(factor, compute(*atom, fits_int(factor)), *part)
                                  : fresh('n', atom != nullptr ? atom->name : "");
    known_[factor] = {name, part.value_or(0)};
    if (!part) formulas_.push_back(factor);
  }
  return (!part && fits_int(factor) ? "(int)" : "") + known_.at(factor).name;
}

std::string Listing::compute(const Atom& atom, bool is_int) {
  const Dim& first = atom.arguments.front();
  const Dim& last = atom.arguments.back();
  if (atom.kind == Atom::Kind::FloorDiv) {
    const std::string a = source_of(first);
    const std::string b = source_of(last);
    if (!is_nonnegative(first)) return fmt::format("floor_div({}, {})", a, b);
    if (!last.is_constant()) return fmt::format("quotient({}, {})", a, b);
    return fmt::format("({}){} / {}", is_int && fits_int(first) && fits_int(last) ? "uint" : "ulong", a, b);
  }
  std::string result = source_of(first);
  for (const Dim& argument : std::span(atom.arguments).subspan(1)) {
    const std::string next = source_of(argument);
    const std::string test =
        atom.kind == Atom::Kind::Broadcast
            ? result + " == 1"
            : fmt::format("{} {} {}", next, atom.kind == Atom::Kind::Min ? '<' : '>', result);
    result = fmt::format("({} ? {} : {})", test, next, result);
  }
  return result;
}

std::string Listing::source_of(const Term& term, bool is_int) {
  Dim fixed = 1;
  std::vector<std::string> factors;
  for (const AtomPointer& atom : term.factors) {
    if (part_of(Dim(atom))) {
      factors.push_back(name_of(Dim(atom)));
    } else {
      fixed = fixed * Dim(atom);
    }
  }
  if (fixed != 1) factors.push_back(name_of(fixed));
  if (term.coefficient != 1) factors.push_back(constant_source(term.coefficient));
  return (is_int ? "" : "(long)") + join(factors, std::identity(), " * ");
}

std::string Listing::source_of(const Dim& dim) {
  if (dim.is_constant()) return constant_source(dim.constant_term());
  if (dim.as_atom() != nullptr || !part_of(dim)) return name_of(dim);
  const bool is_int = is_int_sum(dim);
  return fmt::format("({}{})",
                     join(
                         dim.terms(), [&](const Term& term) { return source_of(term, is_int); }, " + "),
                     dim.constant_term() == 0 ? "" : " + " + constant_source(dim.constant_term()));
}

std::string Listing::long_source_of(const Dim& dim) { return "(long)" + source_of(dim); }

std::string Listing::text() const {
  return join(parts_, [](const Part& part) { return part.text; }, "");
}

}  // namespace supple::gpu
