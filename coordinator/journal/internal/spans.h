// A span is a run of adjacent tasks that are all queued, granted to one node, or cancelled. A task
// in no span has the state of its latest attempt.
#pragma once

#include <vector>

#include "coordinator/core/model.h"
#include "coordinator/journal/internal/database.h"

namespace pilot {

struct Span {
    enum class Kind : std::uint8_t { kQueued, kGranted, kCancelled };

    Range tasks;
    Kind kind = Kind::kQueued;
    NodeId node = 0;
    core::CancelCause cause = core::CancelCause::kNone;
};

/// Stores the span in place of any others for its tasks, and merges it with an equal one before it.
void put_span(Database& database, JobId job, Span span);
void erase_spans(Database& database, JobId job, const RangeSet& tasks);

/// Returns the span that holds `position`, or else the next one.
std::optional<Span> span_from(Database& database, JobId job, Position position);
/// Returns the spans that overlap `tasks`, clipped to that range.
std::vector<Span> spans_within(Database& database, JobId job, Range tasks);
/// Returns those of the tasks that are queued or granted.
RangeSet unfinished_within(Database& database, JobId job, Range tasks);

}  // namespace pilot
