#include "coordinator/journal/read/task_rows.h"

#include <algorithm>

#include "coordinator/journal/counterparts.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/jobs.h"
#include "coordinator/journal/read/task_inputs.h"
#include "coordinator/journal/read/task_reader.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr int kLatestFailures = 5;

Reason describe_failed_dependency(Journal& journal, TaskId task) {
    const wire::JobSpec spec = spec_of(journal, task.job);
    // The text names no task, since it may stand for a whole range of them.
    if (const auto counterpart = Counterparts(journal, task.job, spec).failed_for(task.position))
        return {ReasonCode::kDependencyFailed,
                fmt::format("cancelled, since the task with its number in job {} did not succeed, "
                            "and --after-each depends on it",
                            counterpart->job)};
    const FailedDependency failed = first_failed_dependency(journal, task.job, spec)
                                        .value_or(FailedDependency{.name = "another job"});
    return {failed.code,
            fmt::format("cancelled, since {} {}", failed.name,
                        failed.had_to_fail ? "has succeeded, and it was to run only after a failure"
                                           : "did not succeed, and --after depends on it")};
}

}  // namespace

Reason describe_cancellation(Journal& journal, TaskId task, core::CancelCause cause) {
    switch (cause) {
        case core::CancelCause::kNone:
        case core::CancelCause::kRequeue:
            return {};
        case core::CancelCause::kUser:
            return {ReasonCode::kCancelled, "cancelled on request"};
        case core::CancelCause::kMaxFails:
            return {ReasonCode::kMaxFails, "cancelled by --max-fails"};
        case core::CancelCause::kFullDisk:
            return {ReasonCode::kCancelledOnFullDisk,
                    "cancelled on request; the disk was full, so its last output was dropped"};
        case core::CancelCause::kDependency:
            break;
    }
    return describe_failed_dependency(journal, task);
}

void read_attempt(Journal& journal, TaskId task, std::uint32_t last, wire::TaskRow& row) {
    static const std::string sql = select_attempts(
        "WHERE job = ? AND position = ? AND attempt <= ? ORDER BY attempt DESC LIMIT 1");
    const auto attempt =
        journal.sql().first_row<StoredAttempt>(sql.c_str(), task.job, task.position, last);
    if (attempt) return describe_attempt(journal, *attempt, row);
    SuccessFinder successes(journal);
    if (const StoredAttempt* const success = last > 0 ? successes.find(task) : nullptr)
        describe_attempt(journal, *success, row);
}

wire::TaskRow task_row(Journal& journal, TaskId task) {
    wire::TaskRow row;
    TaskReader(journal).read(task, row);
    return row;
}

std::optional<Position> first_unfinished(Journal& journal, TaskId from) {
    return journal.sql().value<Position>(
        R"sql(SELECT max(first, ?2) FROM spans
              WHERE job = ?1 AND stop > ?2 AND kind != ?3 ORDER BY stop LIMIT 1)sql",
        from.job, from.position, Span::Kind::kCancelled);
}

bool has_unfinished(Journal& journal, const Selection& selection) {
    const auto job_is_unfinished = [&](const Range& jobs) {
        return journal.sql()
            .value<JobId>(
                R"sql(SELECT id FROM jobs INDEXED BY unfinished_jobs
                      WHERE waiting + running > 0 AND id >= ? AND id < ?)sql",
                jobs.begin, jobs.end)
            .has_value();
    };
    const auto slice_is_unfinished = [&](const Slice& slice) {
        const auto first = first_unfinished(journal, {slice.job, slice.tasks.begin});
        return first && *first < slice.tasks.end;
    };
    return std::ranges::any_of(selection.jobs.ranges(), job_is_unfinished) ||
           std::ranges::any_of(selection.slices(), slice_is_unfinished);
}

wire::TaskRow attempt_row(Journal& journal, TaskId task, std::uint32_t attempt) {
    wire::TaskRow row;
    row.set_job(task.job);
    row.set_task(journal.numbering(task.job).number_at(task.position));
    read_attempt(journal, task, attempt, row);
    TaskInputs(journal, task.job).add_input(task.position, row);
    return row;
}

void list_latest_failures(Journal& journal, wire::Reply& reply) {
    // SQLite uses the partial index only if the query has this value as a literal.
    static_assert(wire::FAILED == 3);
    for (const auto [job, position, attempt] : journal.sql().rows<JobId, Position, std::uint32_t>(
             R"sql(SELECT job, position, attempt FROM attempts
                   WHERE state = 3 ORDER BY sequence DESC LIMIT ?)sql",
             kLatestFailures))
        *reply.add_tasks() = attempt_row(journal, {job, position}, attempt);
}

}  // namespace pilot
