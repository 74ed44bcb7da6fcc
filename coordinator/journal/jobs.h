// Putting tasks into the queue: new ones, failed ones, and those that a restart finds.
#pragma once

#include <functional>
#include <memory>

#include "coordinator/core/model.h"
#include "coordinator/journal/read/selection.h"

namespace pilot {

/// A job with unfinished tasks, as the coordinator needs it in memory.
struct LiveJob {
    wire::JobSpec spec;
    std::shared_ptr<const std::string> environment;  // jobs that are loaded together share it
    wire::TaskList tasks;
    core::JobSnapshot snapshot;
};

LiveJob add_job(Journal& journal, wire::Submit submit);

struct Retried {
    std::vector<LiveJob> jobs;
    std::vector<core::JobSnapshot> dependents;  // that were still waiting, and now wait for more
    std::string refusal;                        // why the first job that was left out was so
};

/// Queues the selected tasks that are in one of `states` again. No state means failed tasks, and
/// those that their failure cancelled. Jobs that were cancelled for want of those come back too.
Retried retry_tasks(Journal& journal, const Selection& selection,
                    const std::set<core::TaskState>& states);

/// How many tasks the request with this token has queued, if it has been carried out.
std::optional<std::uint64_t> find_retry(Journal& journal, const std::string& token);
void note_retry(Journal& journal, const std::string& token, std::uint64_t tasks);

RangeSet jobs_of(Journal& journal, std::uint64_t owner);

/// Passes them on one at a time, the oldest first.
void load_unfinished_jobs(Journal& journal, const std::function<void(LiveJob)>& use);

}  // namespace pilot
