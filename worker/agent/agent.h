#pragma once

#include "worker/agent/core/seating.h"
#include "worker/lease.h"
#include "worker/node.h"
#include "worker/worker_watch.h"

namespace pilot {

/// What the supervisor tells an agent.
struct AgentConfig {
    const NodeSettings& settings;
    std::string supervisor;  // a token
    std::uint32_t generation;
    const node::Hardware& hardware;
    const SharedArray<WorkerStatus>& statuses;
    Time leave_at;  // when its tasks are warned of the walltime
};

/// Serves the coordinator with the workers that arrive on `channel`. Returns once it has said
/// goodbye, and throws if it cannot.
void run_agent(const AgentConfig& agent_config, Fd channel, Lease& lease);

}  // namespace pilot
