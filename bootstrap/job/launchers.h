#pragma once

#include <vector>

#include "common/os/command.h"

namespace pilot {

/// Becomes the command, so that signals for the job script reach it.
[[noreturn]] void become(const Command& command);

/// Runs the commands side by side until all have ended, and returns the worst status. Each
/// scheduler has its own signal for the end of a job; they all become TERM.
int run_launchers(const std::vector<Command>& commands);

}  // namespace pilot
