#pragma once

#include "kernel/kernel.h"

// Kernels in the kernel language, with every range and temporary stated:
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
// Indices with the same name and range are the same symbol, even in different statements.
namespace supple {

/// The kernel in the kernel language.
std::string to_text(const Kernel& kernel);

/// Reads a kernel as `to_text` prints it. Throws ModelError with a line and column.
Kernel parse_kernel(std::string_view text);

}  // namespace supple
