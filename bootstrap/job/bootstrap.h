#pragma once

#include "bootstrap/block_plan.h"
#include "proto/block.pb.h"

namespace pilot {

/// The body of a block's job script: runs the setup lines, briefs the agents, and has the
/// scheduler's launcher start one on each node. Returns the script's exit status.
int bootstrap(const BlockFiles& files);

/// Runs the setup lines, and adds what they did, and the deadline of a job that began at `started`,
/// in Unix seconds. Returns the environment in which to look for the scheduler's commands.
Environment prepare_node_config(wire::NodeConfig& node_config, const Scheduler& scheduler,
                                double started);

/// In an agent: what the block has of this host. `name` is the launcher's for it, if it gave one.
NodeShare share_of_this_node(const wire::NodeConfig& node_config, const std::string& name);

}  // namespace pilot
