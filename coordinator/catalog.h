#pragma once

#include <memory>
#include <unordered_map>

#include "common/numbering.h"
#include "coordinator/core/effects.h"
#include "proto/agent.pb.h"

namespace pilot {

/// What nodes must be told about the jobs that have unfinished tasks.
class Catalog {
public:
    /// Does nothing if the job is there already.
    void add(wire::JobDefinition definition, wire::TaskList tasks);
    void remove(JobId id);

    wire::JobDefinition definition(JobId id) const;
    wire::Order::Grant describe(const core::order::Grant& grant) const;

private:
    using Environments = std::map<std::string, std::uint64_t>;  // with how many jobs have it

    struct Job {
        wire::JobSpec spec;
        Environments::iterator environment;
        Numbering numbering;
        std::string lines;
        std::vector<std::uint32_t> line_starts;
    };

    Environments environments_;
    std::unordered_map<JobId, Job> jobs_;
};

}  // namespace pilot
