#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "common/numbering.h"
#include "coordinator/core/effects.h"
#include "proto/client.pb.h"

namespace pilot {

/// What nodes must be told about the jobs that have unfinished tasks.
class JobDefinitions {
public:
    /// The environments and functions that one node keeps, with their sizes; the latest used last.
    using Known = std::list<std::pair<std::string, std::size_t>>;

    /// If the job is there already it takes only the script, and returns whether that has changed.
    bool add(JobId id, wire::JobSpec spec, std::shared_ptr<const std::string> environment,
             wire::TaskList tasks);
    bool contains(JobId id) const { return jobs_.contains(id); }
    void remove(JobId id);

    /// Nodes of this block are told these instead of the submitter's.
    void set_remote_install(BlockId block, const wire::RemoteInstall& remote_install) {
        remote_installs_[block] = remote_install;
    }
    void forget_block(BlockId block) { remote_installs_.erase(block); }

    /// Leaves out what the node has, and notes what it will then have.
    wire::JobDefinition definition(JobId id, BlockId block, Known& known) const;
    std::optional<TaskId> find_task(JobId id, std::uint64_t number) const;
    const wire::JobSpec& spec(JobId id) const { return jobs_.at(id).spec; }
    wire::Order::Grant describe(const core::order::Grant& grant) const;

private:
    struct Use {
        std::uint64_t jobs = 0;
        std::string context;
        std::shared_ptr<const std::string> text;  // which its key points to
    };
    using Environments = std::map<std::string_view, Use>;

    struct Job {
        wire::JobSpec spec;
        Environments::iterator environment;
        Numbering numbering;
        std::string lines;
        std::vector<std::uint32_t> line_starts;
    };

    Environments environments_;
    std::map<BlockId, wire::RemoteInstall> remote_installs_;
    std::unordered_map<JobId, Job> jobs_;
};

}  // namespace pilot
