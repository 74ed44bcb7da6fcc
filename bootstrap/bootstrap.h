#pragma once

#include "bootstrap/block_plan.h"

namespace pilot {

/// The body of a block's job script: runs the setup lines, briefs the agents, and becomes
/// the scheduler's launcher, which starts one on each node.
[[noreturn]] void bootstrap(const BlockFiles& files);

}  // namespace pilot
