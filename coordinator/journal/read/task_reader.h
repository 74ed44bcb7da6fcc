#pragma once

#include <string>
#include <string_view>

#include "common/reason.h"
#include "coordinator/journal/internal/scan.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/internal/successes.h"
#include "coordinator/journal/journal.h"
#include "proto/client.pb.h"

namespace pilot {

/// Fills the attempt into a row that has none yet.
void describe_attempt(Journal& journal, const StoredAttempt& attempt, wire::TaskRow& row);

/// Describes tasks as they are now. It is quickest for tasks that come in rising order.
class TaskReader {
public:
    explicit TaskReader(Journal& journal);

    /// Fills in an empty row.
    void read(TaskId task, wire::TaskRow& row);
    /// Returns the span that holds the task, if one does.
    std::optional<Span> span_of(TaskId task);

private:
    struct StoredSpan {
        JobId job;
        Position first;
        Position stop;
        Span::Kind kind;
        NodeId node;
        core::CancelCause cause;

        TaskId task() const { return {job, stop - 1}; }
    };

    void read_latest_attempt(TaskId task, wire::TaskRow& row);
    void read_running_attempt(TaskId task, wire::TaskRow& row);
    const Reason& reason_for(TaskId task, core::CancelCause cause);

    Journal& journal_;
    Scan<StoredAttempt> attempts_;
    Scan<StoredSpan> spans_;
    SuccessFinder successes_{journal_};

    /// The reason that was given last for a cancellation.
    struct {
        JobId job = 0;
        core::CancelCause cause = core::CancelCause::kNone;
        bool varies_by_task = false;
        Reason reason;
    } cancellation_;
};

}  // namespace pilot
