#pragma once

#include <string>
#include <vector>

namespace pilot {

/// If the command is a script, returns the words of its `#PILOT` lines, and makes the command one
/// that runs it: as with sbatch, it needs neither `./` nor the right to execute.
std::vector<std::string> take_directives(std::vector<std::string>& command);

}  // namespace pilot
