#pragma once

#include <string>
#include <vector>

#include "bootstrap/scheduler.h"
#include "bootstrap/site/site.h"
#include "proto/block.pb.h"
#include "proto/client.pb.h"

namespace pilot {

/// The files of one block, which its nodes read.
struct BlockFiles {
    Path directory;

    Path script() const { return directory / "job.sh"; }
    Path description() const { return directory / "job.request"; }
    Path log() const { return directory / "job.log"; }
    Path scheduler_log() const { return directory / "scheduler.log"; }
    Path options() const { return directory / "options"; }
    Path connection() const { return directory / "connection.json"; }
    /// A link to the program, which by this name acts as rsh.
    Path remote_shell() const { return directory / "pilot-rsh"; }
    /// What one run of the job script has found out, for its agents.
    Path node_config(const std::string& token) const { return directory / ("briefing-" + token); }
};

/// How a block is obtained. Making one changes nothing, and refuses a request that cannot work.
struct BlockPlan {
    BlockPlan(const wire::BlockSpec& spec, BlockFiles block_files);

    /// Writes all that the submit command and the job read, but for the connection file.
    void write_files(Host& host, const wire::BlockSpec& spec, const Path& pilot_directory) const;
    /// The end of the logs of a job that is over.
    std::string log_tail(Host& host) const;
    /// Zero if there is none.
    Duration walltime() const;

    BlockFiles files;
    Site site;
    /// Runs the job script: the local one for an allocation that exists already.
    const Scheduler* submitter;
    /// Owns the nodes, and starts the agents on them.
    const Scheduler* owner;
    std::string allocation_id;  // if it exists already

    // All that the submitter is given.
    BatchJob job;
    Rendering rendering;
    std::string script;
};

/// What the nodes need of them.
wire::BlockOptions options_of(const PilotOptions& pilot);

Site site_of(const wire::BlockSpec& spec);
/// Turns a site's blocks on demand into one block.
void make_fixed(wire::BlockSpec& spec);
/// Where the nodes find the files of the block whose folder in the state directory this is.
BlockFiles files_of(const wire::BlockSpec& spec, const Path& own_directory);
/// Replaces the spec's settings of those keys.
void set_in_spec(wire::BlockSpec& spec, const Settings& settings);

/// A name for the block's batch job that no other block of this user has.
std::string job_name_for(const BlockFiles& files);

}  // namespace pilot
