// Storing new jobs, and loading the unfinished ones after a restart.
#pragma once

#include <functional>
#include <memory>

#include "coordinator/core/model.h"
#include "coordinator/journal/journal.h"
#include "proto/client.pb.h"

namespace pilot {

/// A job with unfinished tasks, as the coordinator needs it in memory.
struct LiveJob {
    wire::JobSpec spec;
    /// Jobs that are loaded together share this.
    std::shared_ptr<const std::string> environment;
    wire::TaskList tasks;
    core::JobSnapshot snapshot;
};

LiveJob add_job(Journal& journal, wire::Submit submit);

wire::JobSpec spec_of(Journal& journal, JobId job);
/// Does the same into a message that is reused, which saves its allocations.
void load_spec(Journal& journal, JobId job, wire::JobSpec& spec);
RangeSet jobs_of(Journal& journal, ExecutorId executor);

/// Passes the jobs to `use` one at a time, the oldest first.
void load_unfinished_jobs(Journal& journal, const std::function<void(LiveJob)>& use);

}  // namespace pilot
