#pragma once

#include <string>
#include <vector>

#include "bootstrap/scheduler.h"
#include "bootstrap/site.h"
#include "proto/client.pb.h"

namespace pilot {

/// The files of one block, which its nodes read from the state directory.
struct BlockFiles {
    Path directory;

    Path script() const { return directory / "job.sh"; }
    Path log() const { return directory / "job.log"; }
    Path options() const { return directory / "options"; }
    Path connection() const { return directory / "connection.json"; }
    /// A link to the program, which by this name acts as rsh.
    Path remote_shell() const { return directory / "pilot-rsh"; }
    /// What bootstrap found out, for the agents.
    Path briefing() const { return directory / "briefing"; }
};

/// How a block is obtained. Making one changes nothing, and refuses a request that cannot work.
struct BlockPlan {
    BlockPlan(const wire::BlockSpec& spec, const BlockFiles& files);

    Site site;
    /// Runs the job script: the local one for an allocation that exists already.
    const Scheduler* submitter;
    /// Owns the nodes, and starts the agents on them.
    const Scheduler* owner;
    std::uint32_t nodes;
    std::string allocation_id;  // if it exists already

    // All that the submitter is given.
    BatchJob job;
    std::vector<std::string> argv;
    std::string script;
};

Site site_of(const wire::BlockSpec& spec);

/// A name for the block's batch job that no other block of this user has.
std::string job_name_for(const BlockFiles& files);

}  // namespace pilot
