#pragma once

#include <set>

#include "common/range_set.h"
#include "coordinator/journal/journal.h"
#include "proto/client.pb.h"

namespace pilot {

/// Neighbouring tasks of one job.
struct Slice {
    JobId job;
    Range tasks;
};

/// What a request's selectors mean in this journal. No selector at all means every job.
struct Selection {
    /// Refuses a selector that names nothing, other than `all`, unless the request's `since` allows
    /// it.
    Selection(Journal& journal, const wire::Request& request);

    /// The first selected tasks at or after `from`.
    std::optional<Slice> slice_from(Journal& journal, TaskId from) const;
    bool touches(JobId job) const;
    /// Those of which any task is selected.
    RangeSet concerned_jobs() const;

    RangeSet jobs;
    std::set<TaskId> tasks;   // of other jobs
    JobId last_job = 0;       // what `last` meant
    std::uint64_t since = 0;  // the sequence number at which the client first made it
};

}  // namespace pilot
