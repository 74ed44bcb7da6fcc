// What a job waits for, as far as the journal knows.
#pragma once

#include "coordinator/core/model.h"
#include "coordinator/journal/read/selection.h"

namespace pilot {

/// Turns the submission's selectors into the spec's dependencies. Refuses one that names nothing.
void resolve_dependencies(Journal& journal, wire::Submit& submit);

/// Adds the dependencies that have not ended to the snapshot, or notes that one can never be met.
void load_dependencies(Journal& journal, const wire::JobSpec& spec, core::JobSnapshot& snapshot);
/// The same for a job that is new or retried, and so waits for them afresh.
void renew_dependencies(Journal& journal, const wire::JobSpec& spec, core::JobSnapshot& snapshot);
/// The dependencies, as they now stand, of those jobs that need any of these and are not released.
std::vector<core::JobSnapshot> waiting_dependents(Journal& journal, const RangeSet& jobs);
void note_release(Journal& journal, JobId job);
/// Before the job is forgotten.
void keep_failure_of(Journal& journal, JobId job);

/// The first job that must end, or one of whose tasks must, before the dependent can start.
std::optional<JobId> first_awaited_job(Journal& journal, JobId dependent,
                                       const wire::JobSpec& spec);

// Each gives the first such, as "job 7" or "task 7.42", or nothing.
std::string first_awaited(Journal& journal, JobId dependent, const wire::JobSpec& spec);
std::string first_failed_dependency(Journal& journal, JobId dependent, const wire::JobSpec& spec);

bool depends_on_any(const wire::JobSpec& spec, const RangeSet& jobs);

}  // namespace pilot
