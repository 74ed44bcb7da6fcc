#include "coordinator/journal/retry.h"

#include <functional>

#include "common/text.h"
#include "coordinator/journal/counterparts.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/forget.h"
#include "coordinator/journal/internal/counts.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/events.h"
#include "coordinator/journal/internal/job_loader.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/internal/successes.h"
#include "proto/script.h"

namespace pilot {
namespace {

using core::CancelCause;
using core::TaskState;

std::vector<std::string_view> directives_in(std::string_view script, std::string_view prefix) {
    std::vector<std::string_view> lines = split(script, '\n');
    std::erase_if(lines, [&](std::string_view line) { return !trim(line).starts_with(prefix); });
    return lines;
}

/// The coordinator reads no directives, so it cannot retry a script that has other ones.
bool has_new_directives(const wire::Script& script, std::string_view prefix) {
    if (script.path().empty()) return false;
    const std::optional<std::string> text = read_script(script.path());
    return text && directives_in(*text, prefix) != directives_in(script.text(), prefix);
}

bool has_unsuccessful(Journal& journal, JobId job) {
    return journal.sql().value<int>("SELECT failed + cancelled > 0 FROM jobs WHERE id = ?", job) ==
           1;
}

std::string refusal_to_retry(Journal& journal, JobId job, const wire::JobSpec& spec) {
    std::string_view prefix = spec.script().directive_prefix();
    if (prefix.empty()) prefix = "#PILOT";
    const bool had_directives = spec.script().text().find(prefix) != std::string::npos;
    if ((had_directives || has_unsuccessful(journal, job)) &&
        has_new_directives(spec.script(), prefix))
        return fmt::format("the {} lines of job {}'s script have changed; submit it again", prefix,
                           job);
    if (spec.owner() != 0) return fmt::format("job {} holds calls, whose futures are settled", job);
    if (is_being_forgotten(journal, job)) return fmt::format("job {} has been forgotten", job);
    const auto failed = first_failed_dependency(journal, job, spec);
    if (!failed) return "";
    return fmt::format(
        "job {} needs {}{}", job, failed->name,
        failed->had_to_fail ? " to fail, and that has succeeded" : ", which did not succeed");
}

/// Removes the tasks that would be cancelled again at once, since a counterpart has not succeeded.
/// Returns why the first of them is left out.
std::string drop_unsatisfiable(const Counterparts& counterparts, std::vector<Range>& slices) {
    std::string refusal;
    RangeSet rest;
    for (const Range& tasks : slices) {
        rest.insert(tasks);
        for (const Range& range : counterparts.unsatisfiable_within(tasks).ranges()) {
            rest.extract(range);
            if (refusal.empty())
                refusal = counterparts.name_of(counterparts.failed_for(range.begin).value()) +
                          " did not succeed, and --after-each depends on it";
        }
    }
    slices = rest.ranges();
    return refusal;
}

/// If no states are named, it takes failed tasks and those that --max-fails has cancelled.
bool is_to_be_retried(const std::set<TaskState>& states, TaskState state, CancelCause cause) {
    return states.empty() ? state == TaskState::kFailed || cause == CancelCause::kMaxFails
                          : states.contains(state);
}

/// A script that is gone keeps the text that it had.
void reread_script(Journal& journal, JobId job, wire::JobSpec spec) {
    const auto text = spec.has_script() ? read_script(spec.script().path()) : std::nullopt;
    if (!text || *text == spec.script().text()) return;
    spec.mutable_script()->set_text(*text);
    journal.sql().run("UPDATE specs SET spec = ? WHERE job = ?", spec.SerializeAsString(), job);
}

/// Returns the tasks that it has queued.
RangeSet requeue(Journal& journal, const Slice& slice,
                 const std::function<bool(TaskState, CancelCause)>& is_wanted) {
    RangeSet chosen;
    CountChange change;
    const auto choose = [&](Range tasks, TaskState state) {
        chosen.insert(tasks);
        change.move(state, TaskState::kWaiting, tasks.size());
    };
    if (is_wanted(TaskState::kSucceeded, CancelCause::kNone))
        unpack_successes(journal, slice.job, slice.tasks);
    RangeSet spanned;
    for (const Span& span : spans_within(journal.sql(), slice.job, slice.tasks)) {
        spanned.insert(span.tasks);
        if (span.kind == Span::Kind::kCancelled && is_wanted(TaskState::kCancelled, span.cause))
            choose(span.tasks, TaskState::kCancelled);
    }
    for (const auto [position, attempt, state, cause] :
         journal.sql().rows<Position, std::uint32_t, TaskState, CancelCause>(
             R"sql(SELECT position, max(attempt), state, cause FROM attempts
                   WHERE job = ? AND position >= ? AND position < ? GROUP BY position)sql",
             slice.job, slice.tasks.begin, slice.tasks.end)) {
        if (!spanned.contains(position) && is_wanted(state, cause))
            choose(Range::of(position), state);
    }
    if (!chosen.empty()) add_job_event(journal, slice.job, TaskState::kWaiting);
    for (const Range& tasks : chosen.ranges()) {
        put_span(journal.sql(), slice.job, {.tasks = tasks});
        add_task_events(journal, slice.job, tasks, TaskState::kWaiting);
    }
    change.apply(journal.sql(), slice.job);
    return chosen;
}

/// Returns the job's selected tasks from `next` on, and moves `next` past them.
std::vector<Range> take_slices_of(JobId job, Journal& journal, const Selection& selection,
                                  std::optional<Slice>& next) {
    std::vector<Range> slices;
    for (; next && next->job == job; next = selection.slice_from(journal, {job, next->tasks.end}))
        slices.push_back(next->tasks);
    return slices;
}

}  // namespace

Retried retry_tasks(Journal& journal, const Selection& selection, const std::set<TaskState>& states,
                    std::optional<Updater> updater) {
    const auto is_selected = std::bind_front(is_to_be_retried, states);
    const auto lacked_dependency = [](TaskState /*state*/, CancelCause cause) {
        return cause == CancelCause::kDependency;
    };
    Retried result;
    RangeSet retried;
    JobLoader loader(journal);
    const auto refuse = [&](std::string refusal) {
        if (result.refusal.empty()) result.refusal = std::move(refusal);
    };
    const auto retry = [&](JobId job, const std::vector<Range>& selected, const auto& is_wanted,
                           bool takes_update) {
        const wire::JobSpec spec = spec_of(journal, job);
        if (std::string refusal = refusal_to_retry(journal, job, spec); !refusal.empty())
            return refuse(std::move(refusal));
        std::vector<Range> slices = selected;
        std::string left_out = drop_unsatisfiable(Counterparts(journal, job, spec), slices);
        std::vector<Range> queued;
        for (const Range& tasks : slices)
            std::ranges::copy(requeue(journal, {job, tasks}, is_wanted).ranges(),
                              std::back_inserter(queued));
        if (queued.empty()) return refuse(std::move(left_out));
        retried.insert(Range::of(job));
        reread_script(journal, job, spec);
        if (takes_update && updater) updater->apply(job, selected);
        core::JobSnapshot& snapshot = result.jobs.emplace_back(loader.load(job)).snapshot;
        snapshot.waiting = std::move(queued);
        renew_dependencies(journal, spec, snapshot);
        for (const Range& tasks : snapshot.waiting) load_attempt_counts(journal, tasks, snapshot);
    };
    // Jobs are retried in the order of their ids, so each comes after those that it depends on.
    JobId passed = 0;
    const auto revive_up_to = [&](JobId last) {
        while (!retried.empty()) {
            const auto job = journal.sql().value<JobId>(
                "SELECT job FROM spans WHERE job > ? AND job <= ? AND cause = ? ORDER BY job",
                passed, last, CancelCause::kDependency);
            if (!job) break;
            passed = *job;
            if (depends_on_any(spec_of(journal, *job), retried))
                retry(*job, {{0, journal.numbering(*job).size()}}, lacked_dependency,
                      /*takes_update=*/false);
        }
        passed = last;
    };
    for (auto slice = selection.slice_from(journal, {}); slice;) {
        const JobId job = slice->job;
        const std::vector<Range> slices = take_slices_of(job, journal, selection, slice);
        revive_up_to(job);
        // A job that has nothing to retry is no reason for a refusal.
        if (states.contains(TaskState::kSucceeded) || has_unsuccessful(journal, job))
            retry(job, slices, is_selected, /*takes_update=*/true);
    }
    revive_up_to(kJobIdLimit);
    result.dependents = waiting_dependents(journal, retried);
    return result;
}

std::optional<std::uint64_t> find_retry(Journal& journal, const std::string& token) {
    return journal.sql().value<std::uint64_t>("SELECT tasks FROM retries WHERE token = ?",
                                              unless_empty(token));
}

void remember_retry(Journal& journal, const std::string& token, std::uint64_t tasks) {
    journal.sql().run("INSERT INTO retries (token, tasks) VALUES (?, ?)", unless_empty(token),
                      tasks);
    journal.sql().run("DELETE FROM retries WHERE id <= last_insert_rowid() - 10000");
}

}  // namespace pilot
