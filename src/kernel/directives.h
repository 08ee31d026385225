#pragma once

#include "kernel/kernel.h"

// The text of `schedule` blocks.
namespace supple {

/// Reads one line of a block that is for the statements that write `target`.
Directive parse_directive(Lexer& lexer, const std::string& target);

std::string to_text(const Directive& directive);

}  // namespace supple
