// Putting tasks into the queue: new ones, failed ones, and those that a restart finds.
#pragma once

#include "coordinator/core/model.h"
#include "coordinator/journal/selection.h"

namespace pilot {

/// A job with unfinished tasks, as the coordinator needs it in memory.
struct LiveJob {
    wire::JobDefinition definition;
    wire::TaskList tasks;
    core::Backlog backlog;
};

/// The job that has this submission's key or token.
std::optional<JobId> find_job(Journal& journal, const wire::Submit& submit);
LiveJob add_job(Journal& journal, wire::Submit submit);

struct Retried {
    std::vector<LiveJob> jobs;
    std::vector<core::Backlog> dependents;  // that were still waiting, and now wait for more
    std::string refusal;                    // why the first job that was left out was so
};

/// Queues the selected tasks that are in one of `states` again. No state means failed tasks, and
/// those that their failure cancelled. Jobs that were cancelled for want of those come back too.
Retried retry_tasks(Journal& journal, const Selection& selection,
                    const std::set<core::TaskState>& states);

/// How many tasks the request with this token has queued, if it has been carried out.
std::optional<std::uint64_t> find_retry(Journal& journal, const std::string& token);
void note_retry(Journal& journal, const std::string& token, std::uint64_t tasks);

/// Deletes the finished jobs among `ids`, with their output. Returns how many there were.
std::uint64_t forget_jobs(Journal& journal, Range ids);
std::uint64_t forget_jobs(Journal& journal, const Selection& selection);

void forget_jobs_of(Journal& journal, std::uint64_t owner);
RangeSet jobs_of(Journal& journal, std::uint64_t owner);

std::vector<LiveJob> load_unfinished_jobs(Journal& journal);

}  // namespace pilot
