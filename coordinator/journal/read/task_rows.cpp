#include "coordinator/journal/read/task_rows.h"

#include <algorithm>

#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/read/obstacles.h"
#include "coordinator/journal/spans.h"

namespace pilot {
namespace {

constexpr int kTasksPerPage = 2000;

void read_running_attempt(Journal& journal, TaskId task, wire::TaskRow& row) {
    const auto found = journal.first_row<std::uint32_t, std::string, double>(
        "SELECT attempt, name, started FROM running JOIN nodes ON nodes.id = node "
        "WHERE job = ? AND position = ? ORDER BY rank LIMIT 1",
        task.job, task.position);
    if (!found) return;
    const auto& [attempt, node, started] = *found;
    row.set_state(wire::RUNNING);
    row.set_attempts(attempt);
    row.set_node(node);
    row.clear_reason();
    row.clear_outcome();
    row.mutable_outcome()->set_started(started);
}

wire::TaskState state_of(const Span& span) {
    return span.kind == Span::Kind::kCancelled ? wire::CANCELLED : wire::WAITING;
}

}  // namespace

std::string describe_cancellation(Journal& journal, JobId job, core::CancelCause cause) {
    if (cause == core::CancelCause::kMaxFails) return "cancelled by --max-fails";
    if (cause == core::CancelCause::kFullDisk)
        return "cancelled on request; the disk was full, so its last output was dropped";
    if (cause != core::CancelCause::kDependency) return "cancelled on request";
    const std::string culprit = first_failed_dependency(journal, job, spec_of(journal, job));
    return fmt::format("cancelled, since {} did not succeed, and --after depends on it",
                       culprit.empty() ? "another job" : culprit);
}

void read_attempt(Journal& journal, TaskId task, std::uint32_t last, wire::TaskRow& row) {
    using Code = std::optional<std::int32_t>;
    const auto found =
        journal.first_row<std::uint32_t, wire::TaskState, core::CancelCause, std::string,
                          wire::Outcome::Interruption, Code, Code, double, double, double,
                          std::uint64_t, std::string, std::string, std::uint32_t>(
            "SELECT attempt, state, cause, name, interruption, exit_code, signal, started, ended, "
            "cpu_seconds, "
            "max_rss_bytes, reason, stderr_tail, processes FROM attempts LEFT JOIN nodes ON "
            "nodes.id = node "
            "LEFT JOIN leftovers USING (job, position, attempt) "
            "WHERE job = ? AND position = ? AND attempt <= ? ORDER BY attempt DESC LIMIT 1",
            task.job, task.position, last);
    if (!found) return;
    const auto& [attempt, state, cause, node, interruption, exit_code, signal, started, ended,
                 cpu_seconds, max_rss_bytes, reason, stderr_tail, leftovers] = *found;
    row.set_attempts(attempt);
    row.set_state(state);
    row.set_node(node);
    row.set_reason(state == wire::CANCELLED ? describe_cancellation(journal, task.job, cause)
                                            : reason);
    wire::Outcome& outcome = *row.mutable_outcome();
    outcome.set_interruption(interruption);
    if (exit_code) outcome.set_exit_code(*exit_code);
    if (signal) outcome.set_signal(*signal);
    outcome.set_started(started);
    outcome.set_ended(ended);
    outcome.set_cpu_seconds(cpu_seconds);
    outcome.set_max_rss_bytes(max_rss_bytes);
    outcome.set_stderr_tail(stderr_tail);
    outcome.set_leftovers(leftovers);
}

wire::TaskRow task_row(Journal& journal, TaskId task) {
    wire::TaskRow row;
    row.set_job(task.job);
    row.set_task(journal.numbering(task.job).number_at(task.position));
    read_attempt(journal, task, std::numeric_limits<std::uint32_t>::max(), row);
    const auto span = span_from(journal, task.job, task.position);
    if (!span || !span->tasks.contains(task.position)) return row;

    if (row.state() == wire::CANCELLED) row.clear_reason();
    row.set_state(state_of(*span));
    if (span->kind == Span::Kind::kCancelled)
        row.set_reason(describe_cancellation(journal, task.job, span->cause));
    if (span->kind == Span::Kind::kGranted) read_running_attempt(journal, task, row);
    return row;
}

std::optional<Position> first_unfinished(Journal& journal, TaskId from) {
    return journal.value<Position>(
        "SELECT max(first, ?2) FROM spans WHERE job = ?1 AND stop > ?2 AND kind != ?3 ORDER BY "
        "stop LIMIT 1",
        from.job, from.position, Span::Kind::kCancelled);
}

void list_tasks(Journal& journal, const Selection& selection, const wire::Request& request,
                wire::Reply& reply) {
    const auto& states = request.tasks().states();
    const auto is_wanted = [&](wire::TaskState state) {
        return states.empty() || std::ranges::count(states, state) > 0;
    };
    int budget = kTasksPerPage;
    TaskId next{request.cursor().job(), request.cursor().position()};
    while (const auto slice = selection.slice_from(journal, next)) {
        for (next = {slice->job, slice->tasks.begin}; next.position < slice->tasks.end;
             ++next.position) {
            if (budget-- == 0) {
                reply.mutable_next()->set_job(next.job);
                reply.mutable_next()->set_position(next.position);
                return;
            }
            wire::TaskRow row = task_row(journal, next);
            if (is_wanted(row.state())) {
                *reply.add_tasks() = std::move(row);
            } else if (const auto span = span_from(journal, next.job, next.position);
                       span && span->tasks.contains(next.position) &&
                       span->kind != Span::Kind::kGranted) {
                next.position = span->tasks.end - 1;  // all in the same state
            }
        }
    }
}

}  // namespace pilot
