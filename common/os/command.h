// Running helper programs, such as a scheduler's commands.
#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "common/duration.h"
#include "common/os/environment.h"
#include "common/os/spawn.h"

namespace pilot {

struct Command {
    std::vector<std::string> argv;
    Environment environment;
    std::string directory;  // empty: ours
    std::string input;      // a file for run_command() to give it as stdin
};

struct CommandResult {
    int status = 0;  // as a shell gives it: 128+N for signal N
    bool timed_out = false;
    std::string out;
    std::string err;

    bool ok() const { return status == 0 && !timed_out; }
};

/// Looks the program up in the command's own PATH and starts it. The caller must reap it.
pid_t start_command(const Command& command, std::array<int, 3> stdio, Isolation isolation);

/// Runs the command to its end, or kills its process group after `timeout`. Blocks the caller.
CommandResult run_command(const Command& command, Duration timeout,
                          Isolation isolation = Isolation::kGroup);

/// Neither waits nor reaps.
bool has_exited(pid_t child);

/// Reaps a child, and returns its status as a shell gives it.
int wait_for_child(pid_t child);

}  // namespace pilot
