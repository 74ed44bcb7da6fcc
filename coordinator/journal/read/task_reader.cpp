#include "coordinator/journal/read/task_reader.h"

#include "coordinator/journal/jobs.h"
#include "coordinator/journal/read/task_rows.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

ReasonCode code_of_exit(const wire::Outcome& outcome) {
    if (outcome.has_signal()) return ReasonCode::kSignal;
    return outcome.exit_code() == 0 ? ReasonCode::kNone : ReasonCode::kExit;
}

ReasonCode code_of_outcome(const wire::Outcome& outcome) {
    switch (outcome.interruption()) {
        case wire::Outcome::TIME_LIMIT:
            return ReasonCode::kTimeLimit;
        case wire::Outcome::CANCELLED:
            return ReasonCode::kCancelled;
        case wire::Outcome::LOST:
            return ReasonCode::kLost;
        case wire::Outcome::RELEASED:
            return ReasonCode::kReleased;
        case wire::Outcome::FAULT:
            return ReasonCode::kFault;
        case wire::Outcome::EVICTED:
            return ReasonCode::kEvicted;
        case wire::Outcome::OUT_OF_MEMORY:
            return ReasonCode::kOutOfMemory;
        case wire::Outcome::REQUEUED:
            return ReasonCode::kRequeued;
        default:
            return code_of_exit(outcome);
    }
}

const char* attempts_by_task() {
    static const std::string sql =
        select_attempts("WHERE (job, position) >= (?, ?) ORDER BY job, position, attempt");
    return sql.c_str();
}

}  // namespace

// Protobuf allocates even for an empty text, so those are not set.
void describe_attempt(Journal& journal, const StoredAttempt& attempt, wire::TaskRow& row) {
    row.set_attempts(attempt.number);
    row.set_state(attempt.state);
    row.set_node(attempt.node_name);
    row.set_is_subjob(attempt.is_subjob);
    wire::Outcome& outcome = *row.mutable_outcome();
    outcome.set_interruption(attempt.interruption);
    if (attempt.exit_code) outcome.set_exit_code(*attempt.exit_code);
    if (attempt.signal) outcome.set_signal(*attempt.signal);
    outcome.set_started(attempt.started);
    outcome.set_ended(attempt.ended);
    outcome.set_cpu_seconds(attempt.cpu_seconds);
    outcome.set_max_rss_bytes(attempt.max_rss_bytes);
    if (!attempt.stderr_tail.empty()) outcome.set_stderr_tail(attempt.stderr_tail);
    outcome.set_leftovers(attempt.leftovers);

    const ReasonCode code = code_of_outcome(outcome);
    if (attempt.state == wire::CANCELLED && attempt.cause != core::CancelCause::kNone) {
        set_reason(row, describe_cancellation(journal, attempt.task(), attempt.cause));
    } else if (code != ReasonCode::kNone || !attempt.reason.empty()) {
        set_reason(row, {code, attempt.reason});
    }
}

TaskReader::TaskReader(Journal& journal)
    : journal_(journal),
      attempts_(journal.sql(), attempts_by_task()),
      spans_(journal.sql(), R"sql(SELECT job, first, stop, kind, node, cause FROM spans
                                  WHERE (job, stop) > (?, ?) ORDER BY job, stop)sql") {}

void TaskReader::read(TaskId task, wire::TaskRow& row) {
    row.set_job(task.job);
    row.set_task(journal_.numbering(task.job).number_at(task.position));
    const std::optional<Span> span = span_of(task);
    if (const StoredAttempt* const success = span ? nullptr : successes_.find(task))
        return describe_attempt(journal_, *success, row);
    read_latest_attempt(task, row);
    if (!span) return;

    if (span->kind == Span::Kind::kCancelled) {
        row.set_state(wire::CANCELLED);
        return set_reason(row, reason_for(task, span->cause));
    }
    if (row.state() == wire::CANCELLED) set_reason(row, {.code = code_of_exit(row.outcome())});
    row.set_state(wire::WAITING);
    if (span->kind == Span::Kind::kGranted) read_running_attempt(task, row);
}

std::optional<Span> TaskReader::span_of(TaskId task) {
    const StoredSpan* const span = spans_.seek(task);
    if (span == nullptr || span->job != task.job || span->first > task.position)
        return std::nullopt;
    return Span{{span->first, span->stop}, span->kind, span->node, span->cause};
}

void TaskReader::read_latest_attempt(TaskId task, wire::TaskRow& row) {
    std::optional<StoredAttempt> latest;
    for (StoredAttempt* attempt = attempts_.seek(task);
         attempt != nullptr && attempt->task() == task; attempt = attempts_.next())
        latest = std::move(*attempt);
    if (latest) describe_attempt(journal_, *latest, row);
}

void TaskReader::read_running_attempt(TaskId task, wire::TaskRow& row) {
    const auto found = journal_.sql().first_row<std::uint32_t, std::string, double>(
        R"sql(SELECT attempt, name, started FROM running
              JOIN nodes ON nodes.id = node
              WHERE job = ? AND position = ? ORDER BY rank LIMIT 1)sql",
        task.job, task.position);
    if (!found) return;
    const auto& [attempt, node, started] = *found;
    row.set_state(wire::RUNNING);
    row.set_attempts(attempt);
    row.set_node(node);
    set_reason(row, {});
    row.clear_is_subjob();
    row.clear_outcome();
    row.mutable_outcome()->set_started(started);
}

const Reason& TaskReader::reason_for(TaskId task, core::CancelCause cause) {
    const bool is_new = cancellation_.job != task.job || cancellation_.cause != cause;
    if (is_new) {
        cancellation_.job = task.job;
        cancellation_.cause = cause;
        cancellation_.varies_by_task = cause == core::CancelCause::kDependency &&
                                       !spec_of(journal_, task.job).after_each().empty();
    }
    if (is_new || cancellation_.varies_by_task)
        cancellation_.reason = describe_cancellation(journal_, task, cause);
    return cancellation_.reason;
}

}  // namespace pilot
