#pragma once

#include "loop/loop.h"

namespace supple::loop {

/// The code of one kernel, and how the host program runs it.
struct Plan {
  /// A launch of one whose condition is 0 goes on to the next.
  std::vector<Version> versions;
  /// Host code. Its only calls are launches, whose one argument is a position among `versions`. A function
  /// gets the kernel's tensors by their names, and its sizes may include the symbols that this code defines.
  Block launches;
  /// What `explain` says of the schedule.
  std::vector<std::string> notes = {};
  /// What one launch leaves for a later one. A function gets these by name too.
  std::vector<Buffer> temporaries = {};
};

inline Stmt launch_of(size_t version) {
  return {
      .kind = StmtKind::Call, .function = HostFunction::Launch, .arguments = {static_cast<int64_t>(version)}};
}

}  // namespace supple::loop
