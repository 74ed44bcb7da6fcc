#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace pilot {

/// If the command is a script, returns the words of its `#PILOT` lines, and makes the command one
/// that runs it: as with sbatch, it needs neither `./` nor the right to execute.
std::vector<std::string> take_directives(std::vector<std::string>& command);

/// The script that gave the options is the one to run, wherever they put the task. This changes
/// its name to suit, and stages it in if need be.
void keep_script_within_reach(std::string& script, wire::JobSpec& spec);

}  // namespace pilot
