#pragma once

#include <isl/cpp.h>

#include "kernel/kernel.h"

// Statements as isl's sets and relations. Only this folder includes this file.
namespace supple::poly {

/// The points of one statement.
struct Scope {
  isl::space space;
  std::vector<Symbol> indices;
};

/// A set or a relation that holds all it should, and perhaps more.
template <typename T>
struct Cover {
  T value;
  bool is_exact = true;
};

/// Owns isl's context, so it must outlive every isl object. Past the quota, isl's functions throw
/// `isl::exception`.
///
/// A symbol that is no index is a parameter. So is a product or a quotient of such symbols.
class Model {
 public:
  /// Starts with the quota for that many statements.
  explicit Model(size_t statements);

  isl::ctx context() const { return context_.get(); }
  void renew_quota(size_t statements);

  /// The statement's loops, in a space that is named after `number`.
  Scope scope_of(const Statement& statement, size_t number) const;
  Scope scope_of(std::vector<Symbol> indices, const std::string& name) const;

  /// Nothing unless it is affine in the indices, with floors, minima and maxima.
  std::optional<isl::pw_aff> affine(const Dim& dim, const Scope& scope);
  Cover<isl::set> domain(const Scope& scope);
  /// The points at which a condition has the value `holds`.
  Cover<isl::set> where(const Expr& condition, bool holds, const Scope& scope);
  /// From each of `points` to the element that a Read names.
  Cover<isl::map> access(const Expr& element, const Cover<isl::set>& points, const Scope& scope);
  /// All the elements of a tensor.
  isl::set elements(const std::string& tensor, const Shape& shape);
  /// The pairs of points in which the first agrees with the second on `depth` loops and, if `is_earlier`,
  /// comes before it in the next.
  static isl::map pairs(const Scope& first, const Scope& second, size_t depth, bool is_earlier);
  /// The pairs in which the first runs before the second, given the loops that they share.
  static isl::map precedes(const Scope& first, const Scope& second, size_t shared, bool is_written_first);

  /// What is known of the parameters so far.
  isl::set sizes() const { return sizes_; }
  void assume_nonnegative(const Dim& dim);
  /// What each parameter stands for, by its name.
  const std::map<std::string, Dim>& parameters() const { return parameters_; }
  /// A least point of a set that is not empty: the values of the parameters, and of its `indices`.
  DimMap<Dim> witness(const isl::set& points, std::span<const Symbol> indices) const;

 private:
  isl::pw_aff parameter(const Dim& dim, const Scope& scope);
  std::optional<isl::pw_aff> affine(const AtomPointer& atom, const Scope& scope);
  isl::space tensor_space(const std::string& tensor, size_t rank);

  std::unique_ptr<isl_ctx, void (*)(isl_ctx*)> context_;
  isl::set sizes_;
  std::map<std::string, Dim> parameters_;
  DimMap<std::string> names_;
  std::map<std::string, size_t> tensors_;
};

/// The value of an integer that isl gives. Throws `isl::exception` if it is a fraction or huge.
int64_t to_integer(const isl::val& value);

}  // namespace supple::poly
