#pragma once

#include <string>
#include <vector>

#include "shape/dim.h"

namespace supple {

/// An error message with sizes that are known only at run time.
/// Text and sizes alternate, starting and ending with text, so a user's names are never read as a format.
class Message {
 public:
  Message() = default;
  Message(std::string text) : texts_{std::move(text)} {}  // NOLINT(google-explicit-constructor)
  Message(const char* text) : texts_{text} {}             // NOLINT(google-explicit-constructor)

  Message& operator<<(const std::string& text);
  Message& operator<<(const Dim& size);
  Message& operator<<(const Shape& shape);
  Message& operator<<(const Message& other);
  Message& operator<<(const char* text) { return *this << std::string(text); }

  const std::vector<std::string>& texts() const { return texts_; }
  const std::vector<Dim>& sizes() const { return sizes_; }
  /// The message with its sizes in symbolic form.
  std::string str() const;

 private:
  std::vector<std::string> texts_ = {""};
  std::vector<Dim> sizes_;
};

/// Something that the model needs and that could not be proved, so the host program tests it on each call.
struct Requirement {
  enum class Kind : std::uint8_t { Zero, NonNegative };

  Kind kind;
  Dim value;
  Message message;
};

/// What is known about the sizes of one graph, and the run-time checks that make it so.
///
/// Each `require` call does nothing if the claim is already provable, throws ModelError if it is provably
/// false, and otherwise records a check. From then on the claim is a fact. Checks run in order, so each may
/// rely on those before it.
class Facts {
 public:
  /// `dim` in its simplest form under the facts. Sizes known to be equal simplify to the same Dim.
  Dim simplify(const Dim& dim) const;
  Shape simplify(const Shape& shape) const;

  bool equal(const Dim& a, const Dim& b) const;
  bool at_most(const Dim& a, const Dim& b) const;

  void require_equal(const Dim& a, const Dim& b, const Message& message);
  void require_at_most(const Dim& a, const Dim& b, const Message& message);
  /// Requires that the sizes be equal or that one be 1, and returns the size that they broadcast to.
  Dim require_broadcast(const Dim& a, const Dim& b, const Message& message);

  /// Requires what was required elsewhere, with each size as `translate` gives it.
  void require(const Requirement& requirement, const std::function<Dim(const Dim&)>& translate);

  const std::vector<Requirement>& requirements() const { return requirements_; }
  /// The same knowledge with no check of its own, for a graph that runs after these checks have passed.
  Facts inherited() const;

  /// Sets the text that starts every message from now on, such as `node "Add_3" (Add): `.
  void set_context(std::string context) { context_ = std::move(context); }

 private:
  bool nonnegative(const Dim& simplified) const;
  void record(Requirement::Kind kind, const Dim& value, const Message& message);
  void learn_zero(const Dim& value);

  std::vector<Requirement> requirements_;
  /// An atom, and the older expression that it equals.
  DimMap<Dim> rewrites_;
  DimSet zeros_;
  DimSet nonnegatives_;
  mutable DimMap<Dim> simplified_;
  std::string context_;
  bool knows_any_ = false;
};

}  // namespace supple
