// The one sequence of all changes of state. The end of an attempt is its own row of `attempts`, and
// everything else is a row of `events`.
#pragma once

#include "coordinator/core/model.h"
#include "coordinator/journal/journal.h"
#include "proto/client.pb.h"

namespace pilot {

// Guests have none.
void note_tasks(Journal& journal, JobId job, Range tasks, core::TaskState state,
                core::CancelCause cause = core::CancelCause::kNone);
void note_job(Journal& journal, JobId job, core::TaskState state);
/// Does nothing if the block is in that state already.
void note_block(Journal& journal, BlockId block, core::BlockState state);

/// A page of those after the request's cursor. Returns whether more may follow at once.
bool read_events(Journal& journal, const wire::Request& request, wire::Reply& reply);

}  // namespace pilot
