#pragma once

#include "kernel/kernel.h"
#include "shape/bounds.h"
#include "shape/facts.h"

// The kernel language, which docs/kernels.md describes. A printed kernel states every range and temporary:
//
//     size n <= 512                        # only where the signature does not say it all
//     def example(x: f32[n], at: i64[n]) -> (y: f32[n]) {
//       temporary s: f32[]
//       failure 0: "index ", " is out of range"
//       s[] += x[k]  where k in 0..n
//       for t in 0..n {
//         let $0 = x[check(0 <= at[t] && at[t] < n, at[t], 0, at[t])]
//         y[t] = $0 * $0 / s[]
//       }
//     }
//
// Indices of statements that have the same name and range are the same symbol.
namespace supple {

/// The kernel in the kernel language.
std::string to_text(const Kernel& kernel);

/// A kernel as it was written. Its accesses have not been checked.
struct Definition {
  struct Size {
    std::string name;
    /// A symbol, or a constant where the caller has fixed it.
    Dim value;
    Place place;
  };

  Kernel kernel;
  /// What its shapes and ranges ask of its sizes.
  Facts facts;
  std::vector<Size> sizes;
  /// The place of each Read, by its number.
  std::vector<Place> places;
  /// The place of each tensor that is declared.
  std::map<std::string, Place> declarations;
};

/// What a caller knows of a kernel's sizes, by name.
using KnownSizes = std::map<std::string, Interval>;

/// Reads a kernel, and infers its ranges and temporaries. Throws TextError.
Definition parse_definition(std::string_view text, const KnownSizes& known = {});

/// The same for only the kernel. Throws ModelError with a line, a column and a caret.
Kernel parse_kernel(std::string_view text);

/// Whether `text` starts as a kernel does.
bool looks_like_kernel(std::string_view text);

}  // namespace supple
