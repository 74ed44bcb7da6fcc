#pragma once

#include <string>
#include <vector>

#include "common/environment.h"
#include "common/file.h"

namespace pilot {

struct SetupEffects {
    /// For tasks only: a module that replaces libstdc++ must not break pilot itself.
    EnvironmentChange variables;
    std::vector<std::string> limits;  // what `ulimit` has changed, as "RESOURCE SOFT HARD"
};

/// Runs a site's setup lines in one bash, with our stdout and stderr. A line that fails is an
/// error that quotes it.
SetupEffects run_setup(const std::vector<std::string>& lines, bool login_shell);

/// As far as this process may.
void adopt_limits(const std::vector<std::string>& limits);

}  // namespace pilot
