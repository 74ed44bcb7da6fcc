#include "coordinator/journal/read/task_pages.h"

#include <algorithm>

#include "coordinator/journal/counterparts.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/read/job_options.h"
#include "coordinator/journal/read/output_pages.h"
#include "coordinator/journal/read/task_inputs.h"
#include "coordinator/journal/read/task_reader.h"
#include "coordinator/journal/read/task_rows.h"
#include "coordinator/journal/revisions.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// A page ends once it has looked at this many tasks, or holds this many bytes.
constexpr int kTasksPerPage = 2000;
constexpr std::size_t kBytesPerTaskPage = 4 * kMiB;

/// Completes the rows of tasks, one job after another.
class RowFiller {
public:
    RowFiller(Journal& journal, JobId job, const wire::Request& request)
        : journal_(journal), job_(job), options_(request.tasks()), inputs_(journal, job) {
        inputs_.resume(request.cursor());
    }

    void move_to(JobId job) {
        if (std::exchange(job_, job) == job) return;
        inputs_.move_to(job);
        counterparts_.reset();
        revisions_.reset();
        option_lists_.clear();
    }

    JobId job() const { return job_; }
    void pause(wire::Cursor& cursor) { inputs_.pause(cursor); }

    void fill(Position position, wire::TaskRow& row) {
        if (options_.with_attempts()) add_attempts(position, row);
        if (const auto first = inputs_.spec().first_serial()) row.set_serial(first + position);
        if (row.state() == wire::WAITING) explain_wait(position, row);
        inputs_.add_input(position, row);
        if (options_.with_commands() || (options_.with_paths() && inputs_.writes_files()))
            inputs_.add_command(position, row);
        if (options_.with_tails() && row.state() == wire::FAILED)
            add_output_tails(journal_, {job_, position}, row);
    }

private:
    struct Hold {
        JobId job;
        Position first;
        Position stop;

        TaskId task() const { return {job, stop - 1}; }
    };

    /// Says what keeps this task from starting, apart from the others of its job.
    void explain_wait(Position position, wire::TaskRow& row) {
        const Hold* const hold = holds_.seek({job_, position});
        if (hold != nullptr && hold->job == job_ && hold->first <= position) {
            row.set_is_held(true);
            return set_reason(row, {ReasonCode::kHeld, "held"});
        }
        if (!counterparts_) counterparts_.emplace(journal_, job_, inputs_.spec());
        if (const auto awaited = counterparts_->awaited_by(position))
            set_reason(row, {ReasonCode::kDependency, "after " + counterparts_->name_of(*awaited)});
    }

    void add_attempts(Position position, wire::TaskRow& row) {
        const wire::TaskRow now = row;
        for (const auto [attempt] : journal_.sql().rows<std::uint32_t>(
                 "SELECT attempt FROM attempts WHERE job = ? AND position = ? ORDER BY attempt",
                 job_, position)) {
            wire::TaskRow& past = *row.add_each_attempt();
            past.set_job(job_);
            past.set_task(row.task());
            read_attempt(journal_, {job_, position}, attempt, past);
            // An attempt after which the task was queued again has not succeeded either.
            if (past.state() == wire::WAITING) past.set_state(wire::FAILED);
        }
        const bool is_packed = now.state() == wire::SUCCEEDED && row.each_attempt().empty();
        if (now.state() == wire::RUNNING || is_packed) *row.add_each_attempt() = now;

        if (!revisions_) revisions_.emplace(journal_, job_);
        for (wire::TaskRow& attempt : *row.mutable_each_attempt())
            *attempt.mutable_options() = options_of(revisions_->find(position, attempt.attempts()));
        const bool is_as_run = !row.each_attempt().empty() && now.state() != wire::WAITING;
        *row.mutable_options() =
            is_as_run ? row.each_attempt().rbegin()->options() : options_of(nullptr);
    }

    /// `former` is an earlier revision of the job, or null for the current one.
    const OptionRows& options_of(const wire::JobSpec* former) {
        const auto [known, is_new] = option_lists_.try_emplace(former);
        if (is_new) known->second = options_in_revision(journal_, job_, former);
        return known->second;
    }

    Journal& journal_;
    JobId job_;
    const wire::Request::Tasks& options_;
    TaskInputs inputs_;
    Scan<Hold> holds_{journal_.sql(), R"sql(SELECT job, first, stop FROM holds
                                            WHERE (job, stop) > (?, ?) ORDER BY job, stop)sql"};
    std::optional<Counterparts> counterparts_;
    std::optional<Revisions> revisions_;
    std::map<const wire::JobSpec*, OptionRows> option_lists_;
};

/// Returns the first task after this one that may be in another state.
Position end_of_same_state(TaskReader& reader, TaskId task) {
    const std::optional<Span> span = reader.span_of(task);
    return span && span->kind != Span::Kind::kGranted ? span->tasks.end : task.position + 1;
}

}  // namespace

void list_tasks(Journal& journal, const Selection& selection, const wire::Request& request,
                wire::Reply& reply) {
    const auto& states = request.tasks().states();
    int looked_at = 0;
    std::size_t bytes = 0;
    TaskReader reader(journal);
    std::optional<RowFiller> filler;
    TaskId next{request.cursor().job(), request.cursor().position()};
    while (const auto slice = selection.slice_from(journal, next)) {
        for (next = {slice->job, slice->tasks.begin}; next.position < slice->tasks.end;) {
            if (looked_at == kTasksPerPage || bytes > kBytesPerTaskPage) {
                reply.mutable_next()->set_job(next.job);
                reply.mutable_next()->set_position(next.position);
                if (filler && filler->job() == next.job) filler->pause(*reply.mutable_next());
                return;
            }
            ++looked_at;
            wire::TaskRow& row = *reply.add_tasks();
            reader.read(next, row);
            if (!states.empty() && std::ranges::count(states, row.state()) == 0) {
                reply.mutable_tasks()->RemoveLast();
                next.position = end_of_same_state(reader, next);
                continue;
            }
            if (!filler) filler.emplace(journal, next.job, request);
            filler->move_to(next.job);
            filler->fill(next.position, row);
            bytes += row.ByteSizeLong();
            next.position =
                request.tasks().first_of_each_job() ? kMaxTasksPerJob : next.position + 1;
        }
    }
}

}  // namespace pilot
