#pragma once

#include "common/environment.h"

namespace pilot {

/// What a job's tasks inherit on this node, before `--env` and pilot's own variables: the
/// submitter's environment with the site's setup laid over it. Variables that describe a host or
/// an allocation are the node's, and those of an outer MPI launcher or an outer task are dropped.
Environment inherited_environment(Environment submitter, const Environment& node,
                                  const EnvironmentChange& setup);

/// Sets those variables that are not set. They are marked, so that a job that this task submits
/// does not take them for the user's own.
void add_defaults(Environment& environment, const Environment& defaults);

}  // namespace pilot
