#pragma once

#include "proto/client.pb.h"

namespace pilot {

/// Refuses a job that would run its lines as shell code, or whose tasks would overwrite each
/// other's output files.
void check_tasks(const wire::Submit& submit);

}  // namespace pilot
