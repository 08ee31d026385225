#pragma once

#include <functional>

#include "shape/dim.h"

namespace supple::gpu {

/// The lines of one kernel, and its integers.
///
/// An integer is an `int` where its bounds allow, since a GPU takes several instructions for a `long`. What
/// follows from symbols alone is computed just after the last of them is defined, and what follows from none
/// of the kernel's own is a parameter.
class Listing {
 public:
  void line(const std::string& code);
  void braced(const std::string& head, const std::function<void()>& body);
  /// An identifier that no other has. `hint` may be a user's text, and goes in only if it is harmless.
  std::string fresh(char prefix, const std::string& hint = {});

  /// Gives `symbol` the value of a C expression from here on.
  void define(const Dim& symbol, const std::string& value);
  void define(const Dim& symbol, const Dim& value);
  /// A loop in which `index` takes each of its values.
  void loop(const Symbol& index, int unrolled, const std::function<void()>& body);

  /// An `int` or a `long`.
  std::string source_of(const Dim& dim);
  std::string long_source_of(const Dim& dim);

  const std::vector<Dim>& formulas() const { return formulas_; }
  const std::string& parameter(const Dim& formula) const { return known_.at(formula).name; }
  std::string text() const;

 private:
  struct Known {
    std::string name;
    /// The part after which it has its value.
    size_t part;
  };
  struct Part {
    size_t depth;
    std::string text = {};
  };

  /// The latest part among those of the kernel's own symbols in `dim`, if it has any.
  std::optional<size_t> part_of(const Dim& dim) const;
  void bind(const Dim& symbol, const std::string& name, size_t part);
  /// Ends the present part, and returns its number.
  size_t end_part();
  std::string declare(const Dim& dim, const std::string& value, size_t part);
  std::string name_of(const Dim& factor);
  std::string compute(const Atom& atom, bool is_int);
  std::string source_of(const Term& term, bool is_int);

  std::vector<Part> parts_ = {{1}};
  size_t depth_ = 1;
  int names_made_ = 0;
  DimMap<Known> known_;
  DimSet own_;
  std::vector<Dim> formulas_;
};

}  // namespace supple::gpu
