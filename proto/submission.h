#pragma once

#include "proto/client.pb.h"

namespace pilot {

/// Refuses a job that is malformed or past a limit, that would run its lines as shell code, or
/// whose tasks would overwrite each other's files. The coordinator applies this to every job.
void check_submission(const wire::Submit& submit);

}  // namespace pilot
