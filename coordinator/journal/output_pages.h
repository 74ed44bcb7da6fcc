// Stored output, a page at a time.
#pragma once

#include "coordinator/journal/selection.h"

namespace pilot {

/// In task order. Returns whether it has come to a task that it must wait for.
bool read_output(Journal& journal, const Selection& selection, const wire::Request& request,
                 wire::Reply& reply);

/// The job's tasks in the order in which they ended, each with its output. Returns whether these
/// are all that have ended so far.
bool read_results(Journal& journal, JobId job, const wire::Request& request, wire::Reply& reply);

}  // namespace pilot
