#pragma once

#include "coordinator/journal/journal.h"
#include "proto/client.pb.h"

namespace pilot {

/// The job that has this submission's token or key. If the key is that of a different job, the
/// error names the difference.
std::optional<JobId> find_job(Journal& journal, const wire::Submit& submit);

}  // namespace pilot
