#include "coordinator/jobs_desk.h"

#include <algorithm>

#include "common/error.h"
#include "common/system.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/obstacles.h"
#include "coordinator/journal/reports.h"
#include "proto/protocol.h"
#include "proto/staging.h"
#include "proto/task_lines.h"

namespace pilot {
namespace {

using Then = JournalThread::Then;

/// Clients check more, and say it better. This keeps a faulty one from harming the pilot.
void check(const wire::Submit& submit) {
    const wire::JobSpec& spec = submit.spec();
    const std::string& lines = submit.tasks().lines();
    const std::uint64_t tasks = numbering_of(submit.tasks()).size();
    if (tasks == 0) fail("the job has no tasks");
    if (spec.argv().empty() != (spec.kind() == wire::JobSpec::SHELL_LINES))
        fail("the job needs either a command or a list of commands");
    std::uint64_t count = 0;
    for (std::string_view rest = lines; !rest.empty(); take_line(rest, spec.kind())) ++count;
    if (count != (spec.kind() >= wire::JobSpec::EACH_LINE ? tasks : 0))
        fail("the job's lines do not match its tasks");
    if (lines.size() > kLargestLineFile)
        fail("the job's lines are larger than the limit of {}", format_size(kLargestLineFile));
    const bool has_own_streams = is_staged(spec) || spec.has_input() || spec.live_input() ||
                                 spec.has_terminal() ||
                                 !(spec.stdout_path() + spec.stderr_path()).empty();
    if (spec.kind() == wire::JobSpec::CALL &&
        (has_own_streams || !wire::CallContext().ParseFromString(submit.environment())))
        fail("a call needs its context, and can have no files or input of its own");
    if (std::max(spec.shape().ranks(), spec.shape().ranks_per_node()) > kMostRanks)
        fail("a subjob may have {} ranks at most", kMostRanks);
    if (spec.shape().launcher() && !shape_of(spec).has_ranks()) fail("a launcher needs ranks");
    if ((spec.has_visit() || spec.live_input()) && tasks > 1)
        fail("a guest, or a job with live input, has one task");
    if (is_staged(spec) && (spec.shape().launcher() || spec.has_visit() || spec.live_input()))
        fail("files cannot be staged for a --launcher, whose ranks pilot does not start");
    const bool is_sane = spec.time_limit_seconds() >= 0 && spec.time_limit_seconds() < 1e10;
    if (!is_sane) fail("the job's time limit is out of range");
}

wire::Reply affecting(std::uint64_t tasks) {
    wire::Reply reply;
    reply.set_affected(tasks);
    return reply;
}

}  // namespace

void JobsDesk::enqueue(LiveJob job) {
    tethers_.tie(job.backlog.job, job.definition.spec(), current_time());
    inquiries_.job_queued();
    services_.catalog.add(std::move(job.definition), std::move(job.tasks));
    services_.dispatcher.add(job.backlog);
    services_.planner.hasten();
}

void JobsDesk::submit(const Route& route, wire::Request request) {
    with_journal(route, std::move(request),
                 [this, route](Journal& journal, wire::Request& asked) -> Then {
                     check(asked.submit());
                     const auto existing = find_job(journal, asked.submit());
                     std::optional<LiveJob> job;
                     wire::Reply reply = affecting(existing ? 0 : 1);
                     if (!existing) {
                         if (asked.submit().must_fit() && !is_worth_waiting(journal, reply)) {
                             fail(
                                 "nothing is left to run it: {}\n`pilot start`, with your pilot "
                                 "options, adds a block.",
                                 reply.stranded());
                         }
                         Prospects prospects(journal);
                         reply.set_obstacle(prospects.obstacle_to(asked.submit().spec()));
                         if (asked.submit().must_fit() && !reply.obstacle().empty() &&
                             !prospects.is_open_ended()) {
                             fail(
                                 "the task cannot start: {}. Ask for less, or start a block that "
                                 "can hold it",
                                 reply.obstacle());
                         }
                         resolve_dependencies(journal, *asked.mutable_submit());
                         job = add_job(journal, std::move(*asked.mutable_submit()));
                     }
                     reply.set_created(job ? job->backlog.job : *existing);
                     return [this, route, id = asked.id(), reply, job = std::move(job)]() mutable {
                         if (job) enqueue(std::move(*job));
                         services_.gateway.reply(route, id, reply);
                     };
                 });
}

void JobsDesk::cancel(const Route& route, wire::Request request) {
    act_on_tasks(route, std::move(request), [this](JobId job, Range tasks) {
        return services_.dispatcher.cancel(job, tasks, core::CancelCause::kUser);
    });
}

void JobsDesk::signal(const Route& route, wire::Request request) {
    const std::int32_t number = request.signal();
    act_on_tasks(route, std::move(request), [this, number](JobId job, Range tasks) {
        return services_.dispatcher.signal(job, tasks, number);
    });
}

void JobsDesk::forget(const Route& route, wire::Request request) {
    with_journal(route, std::move(request),
                 [this, route, others = tethers_.owners_besides(route)](
                     Journal& journal, wire::Request& asked) -> Then {
                     Selection selection(journal, asked);
                     for (const std::uint64_t owner : others) {  // which have yet to read them
                         for (const Range& jobs : jobs_of(journal, owner).ranges())
                             selection.jobs.extract(jobs);
                     }
                     const std::uint64_t count = forget_jobs(journal, selection);
                     return [this, route, id = asked.id(), count] {
                         services_.gateway.reply(route, id, affecting(count));
                     };
                 });
}

void JobsDesk::act_on_tasks(const Route& route, wire::Request request,
                            std::function<std::uint64_t(JobId, Range)> act) {
    with_journal(
        route, std::move(request),
        [this, route, act = std::move(act)](Journal& journal, wire::Request& asked) -> Then {
            return [this, route, act, id = asked.id(), selection = Selection(journal, asked)] {
                std::uint64_t count = 0;
                for (const Range& jobs : selection.jobs.ranges()) {
                    for (const JobId job : services_.dispatcher.jobs_within(jobs))
                        count += act(job, Range::everything());
                }
                for (const TaskId& task : selection.tasks)
                    count += act(task.job, Range::of(task.position));
                wire::Reply reply = affecting(count);
                reply.set_last_job(selection.last_job);
                nodes_.advance(current_time());
                services_.journal.then(
                    [this, route, id, reply] { services_.gateway.reply(route, id, reply); });
            };
        });
}

void JobsDesk::retry(const Route& route, wire::Request request) {
    with_journal(
        route, std::move(request), [this, route](Journal& journal, wire::Request& asked) -> Then {
            std::set<core::TaskState> states;
            for (const int state : asked.retry().states())
                states.insert(static_cast<core::TaskState>(state));
            const auto done = find_retry(journal, asked.retry().token());
            Retried retried;
            if (!done) retried = retry_tasks(journal, Selection(journal, asked), states);
            std::uint64_t count = done.value_or(0);
            for (const LiveJob& job : retried.jobs) {
                for (const Range& tasks : job.backlog.waiting) count += tasks.size();
            }
            if (!done) note_retry(journal, asked.retry().token(), count);
            wire::Reply reply = affecting(count);
            reply.set_obstacle(retried.refusal);
            return [this, route, id = asked.id(), reply, retried = std::move(retried)]() mutable {
                for (LiveJob& job : retried.jobs) enqueue(std::move(job));
                for (const core::Backlog& dependent : retried.dependents)
                    services_.dispatcher.rebind(dependent);
                services_.gateway.reply(route, id, reply);
            };
        });
}

void JobsDesk::with_journal(const Route& route, wire::Request request, Step step) {
    services_.journal.post([this, route, request = std::move(request),
                            step = std::move(step)](Journal& journal) mutable -> Then {
        try {
            return step(journal, request);
        } catch (const Error& error) {
            return [this, route, id = request.id(), error] {
                services_.gateway.refuse(route, id, error.what());
            };
        }
    });
}

}  // namespace pilot
