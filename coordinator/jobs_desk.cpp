#include "coordinator/jobs_desk.h"

#include <algorithm>

#include "common/error.h"
#include "common/system.h"
#include "proto/protocol.h"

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
    const bool needs_lines =
        spec.kind() == wire::JobSpec::SHELL_LINES || spec.kind() == wire::JobSpec::EACH_LINE;
    if (std::cmp_not_equal(std::ranges::count(lines, '\0'), needs_lines ? tasks : 0) ||
        (!lines.empty() && lines.back() != '\0')) {
        fail("the job's lines do not match its tasks");
    }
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
    services_.catalog.add(std::move(job.definition), std::move(job.tasks));
    services_.dispatcher.add(job.backlog);
}

void JobsDesk::submit(const Route& route, wire::Request request) {
    with_journal(route, std::move(request),
                 [this, route](Journal& journal, wire::Request& asked) -> Then {
                     check(asked.submit());
                     const auto existing = find_job(journal, asked.submit());
                     std::optional<LiveJob> job;
                     if (!existing) job = add_job(journal, std::move(*asked.mutable_submit()));
                     wire::Reply reply;
                     reply.set_created(job ? job->backlog.job : *existing);
                     return [this, route, id = asked.id(), reply, job = std::move(job)]() mutable {
                         if (job) enqueue(std::move(*job));
                         services_.gateway.reply(route, id, reply);
                     };
                 });
}

void JobsDesk::cancel(const Route& route, wire::Request request) {
    with_journal(
        route, std::move(request), [this, route](Journal& journal, wire::Request& asked) -> Then {
            return [this, route, id = asked.id(), selection = Selection(journal, asked)] {
                core::Dispatcher& dispatcher = services_.dispatcher;
                std::uint64_t count = 0;
                for (const Range& jobs : selection.jobs.ranges()) {
                    for (const JobId job : dispatcher.jobs_within(jobs))
                        count +=
                            dispatcher.cancel(job, Range::everything(), core::CancelCause::kUser);
                }
                for (const TaskId& task : selection.tasks)
                    count += dispatcher.cancel(task.job, Range::of(task.position),
                                               core::CancelCause::kUser);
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
            return [this, route, id = asked.id(),
                    jobs = retry_tasks(journal, Selection(journal, asked), states)]() mutable {
                std::uint64_t count = 0;
                for (LiveJob& job : jobs) {
                    for (const Range& tasks : job.backlog.waiting) count += tasks.size();
                    enqueue(std::move(job));
                }
                services_.gateway.reply(route, id, affecting(count));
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
