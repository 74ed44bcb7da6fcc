// The table of tasks whose state is not that of an attempt, kept as runs.
#pragma once

#include <vector>

#include "coordinator/core/model.h"
#include "coordinator/journal/database.h"

namespace pilot {

struct Span {
    enum class Kind : std::uint8_t { kQueued, kGranted, kCancelled };

    Range tasks;
    Kind kind = Kind::kQueued;
    NodeId node = 0;
    core::CancelCause cause = core::CancelCause::kNone;
};

/// Replaces whatever was said of those tasks.
void put_span(Database& database, JobId job, Span span);
void erase_spans(Database& database, JobId job, Range tasks);

/// The span that holds `position`, else the next one.
std::optional<Span> span_from(Database& database, JobId job, Position position);
/// Cut to fit within `tasks`.
std::vector<Span> spans_within(Database& database, JobId job, Range tasks);

}  // namespace pilot
