// What has run where and when, for `pilot report` and `status --watch`.
#pragma once

#include "coordinator/journal/journal.h"
#include "proto/client.pb.h"

namespace pilot {

/// A page of what follows the cursor.
void read_history(Journal& journal, const wire::Cursor& cursor, wire::Reply& reply);

/// The newest first.
void list_latest_failures(Journal& journal, wire::Reply& reply);

/// Keeps the time that a job's attempts from this sequence number on have used, by node and minute,
/// so that a forgotten job is not taken for idleness.
void keep_use_of(Journal& journal, JobId job, std::uint64_t first);

}  // namespace pilot
