#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "runner/actions.h"

// The part of the command line that the command and an emitted executable share.
namespace supple::cli {

constexpr int kBadInput = 2;

/// A flag that takes one value each time that it is used, so that MODEL may come after it.
void add_repeated(CLI::App& command, const char* flag, std::vector<std::string>& values, const char* form,
                  const char* help);
void add_device_flag(CLI::App& command, CallArguments& arguments);
/// `output_help` says what -o does.
void add_call_flags(CLI::App& command, CallArguments& arguments, const char* output_help);
void add_timing_flags(CLI::App& command, tools::TimingOptions& timing);

/// Parses a command line, which runs its callbacks, reports any error, and gives the exit status.
int run_command_line(CLI::App& app, int count, char** words);

}  // namespace supple::cli
