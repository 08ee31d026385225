#pragma once

#include <filesystem>
#include <map>

#include "graph/program.h"
#include "machine/machine.h"

// What the tuner has found, as docs/tuning.md describes it.
namespace supple {

/// The knobs for the calls in which a kernel's tensors take at most so many bytes.
struct Choice {
  int64_t up_to_bytes = INT64_MAX;
  Knobs knobs = {};

  bool operator==(const Choice& other) const = default;
};
/// By rising size. The last has no bound.
using Choices = std::vector<Choice>;

struct KnobName {
  std::string_view name;
  int Knobs::* field;
};
std::span<const KnobName> knob_names();

/// What decides among a kernel's choices.
Dim bytes_of(const Kernel& kernel);

/// Names a kernel on a CPU. The names and the bounds of its sizes play no part.
std::string tuning_key(const Kernel& kernel, const Machine& machine);

/// The choices for each kernel that has been tuned.
class Tunings {
 public:
  /// The folder of the records. Empty if the environment names none.
  static std::filesystem::path folder();
  /// Those in that folder. A file that is damaged, or of a later version, is left out.
  static Tunings stored();
  /// Writes one record, and returns its path. Throws InputError if it cannot.
  static std::filesystem::path store(const Kernel& kernel, const Machine& machine, const Choices& choices);

  Choices choices_for(const Kernel& kernel, const Machine& machine) const;
  /// Text that differs whenever any choice does.
  std::string identity() const;

  /// By `tuning_key`.
  std::map<std::string, Choices> records;
  /// For every other kernel.
  Knobs others = {};
};

/// "tile=-1, steps=2", or "the default".
std::string to_text(const Knobs& knobs);
std::string to_text(const Choices& choices);

}  // namespace supple
