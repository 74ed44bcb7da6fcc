#pragma once

#include <string>
#include <vector>

#include "common/environment.h"
#include "common/file.h"

namespace pilot {

/// Runs a site's setup lines in one bash, with our stdout and stderr, and returns what they did to
/// the environment. This process takes on the limits that they set with `ulimit`. A line that
/// fails is an error that quotes it. Keeps working files in `scratch` meanwhile.
///
/// The change is for tasks only: a module that replaces libstdc++ must not break pilot itself.
EnvironmentChange run_setup(const std::vector<std::string>& lines, const Path& scratch);

}  // namespace pilot
