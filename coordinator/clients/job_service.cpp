#include "coordinator/clients/job_service.h"

#include "common/error.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/holds.h"
#include "coordinator/journal/keys.h"
#include "coordinator/journal/read/listings.h"
#include "coordinator/journal/read/obstacles.h"
#include "coordinator/journal/retry.h"
#include "coordinator/journal/serials.h"
#include "coordinator/journal/update.h"
#include "proto/protocol.h"
#include "proto/script.h"
#include "proto/submission.h"

namespace pilot {
namespace {

using Respond = RequestRunner::Respond;

/// Tells the reply why no block can hold the job, and refuses such a job if it must fit.
void check_fit(Journal& journal, Feasibility& feasibility, const wire::Submit& submit,
               wire::Reply& reply) {
    if (submit.must_fit() && !is_worth_waiting(journal, reply)) {
        list_origins(journal, reply);
        fail(ReasonCode::kStranded, "nothing is left to run it: {}\n`pilot start{}` adds a block.",
             reply.stranded(), latest_pilot_options(reply));
    }
    const auto [obstacle, may_pass] = feasibility.obstacle_to(submit.spec());
    set_obstacle(reply, obstacle);
    if (submit.must_fit() && !obstacle.empty() && !may_pass) {
        fail(obstacle.code, "the task cannot start: {}. {}", obstacle.text,
             remedy_for(obstacle.code));
    }
}

/// Carries a retry out, unless one with its token has been carried out before.
Retried retry_once(Journal& journal, const wire::Request& request, wire::Reply& reply) {
    const std::string& token = request.retry().token();
    if (const auto count = find_retry(journal, token)) {
        reply.set_affected(*count);
        return {};
    }
    std::set<core::TaskState> states;
    for (const int state : request.retry().states())
        states.insert(static_cast<core::TaskState>(state));
    std::optional<Updater> updater;
    if (request.retry().has_update()) updater.emplace(journal, request.retry().update(), reply);
    Retried retried = retry_tasks(journal, Selection(journal, request), states, updater);
    std::uint64_t count = 0;
    for (const LiveJob& job : retried.jobs) {
        for (const Range& tasks : job.snapshot.waiting) count += tasks.size();
    }
    remember_retry(journal, token, count);
    reply.set_affected(count);
    reply.set_obstacle(retried.refusal);
    return retried;
}

}  // namespace

// An executor's calls are queued before they are durable, so that they and their grants take one
// commit. Its reply then comes later than the event of the new job, which an executor is not sent.
void JobService::submit(const Route& route, wire::Request request, const std::string& disk_trouble,
                        Respond send_reply) {
    const bool is_eager = request.submit().spec().owner() != 0;
    auto step = [this, is_eager, disk_trouble](Journal& journal, wire::Request& asked,
                                               Respond respond) -> JournalQueue::Sequel {
        wire::Submit& submit = *asked.mutable_submit();
        if (submit.name().empty()) submit.set_name(default_job_name(submit.spec()));
        wire::Reply reply;
        if (const auto existing = find_job(journal, submit)) {
            reply.set_created(*existing);
            reply.set_first_serial(first_serial_of(journal, *existing));
            return [respond, reply] { respond(reply); };
        }
        check_submission(submit);
        if (!disk_trouble.empty())
            fail(ReasonCode::kCannotStore, "nothing can be stored just now: {}", disk_trouble);
        if (!feasibility_ || feasibility_->is_outdated()) feasibility_.emplace(journal);
        if (submit.spec().whole_nodes()) feasibility_->fill_nodes(*submit.mutable_spec());
        check_fit(journal, *feasibility_, submit, reply);
        resolve_dependencies(journal, submit);
        for (std::string& notice : notices_on(submit)) reply.add_notices(std::move(notice));
        LiveJob job = add_job(journal, std::move(submit));
        reply.set_created(job.snapshot.job);
        reply.set_first_serial(job.spec.first_serial());
        reply.set_affected(1);
        return
            [this, is_eager, respond = std::move(respond), reply, job = std::move(job)]() mutable {
                enqueue_(std::move(job));
                if (is_eager) return pipeline_.after_commit([respond, reply] { respond(reply); });
                respond(std::move(reply));
            };
    };
    requests_.run(route, std::move(request), std::move(step), std::move(send_reply), is_eager);
}

void JobService::retry(const Route& route, wire::Request request) {
    const auto step = [this](Journal& journal, const wire::Request& asked, const Respond& respond) {
        wire::Reply reply;
        Retried retried = retry_once(journal, asked, reply);
        return [this, respond, reply, retried = std::move(retried)]() mutable {
            for (LiveJob& job : retried.jobs) enqueue_(std::move(job));
            for (const core::JobSnapshot& dependent : retried.dependents)
                dispatcher_.replace_dependencies(dependent);
            respond(reply);
        };
    };
    requests_.run(route, std::move(request), step);
}

void JobService::update(const Route& route, wire::Request request) {
    const auto step = [this](Journal& journal, const wire::Request& asked, const Respond& respond) {
        wire::Reply reply;
        std::vector<LiveJob> jobs =
            update_jobs(journal, Selection(journal, asked), asked.update(), reply);
        return [this, respond, reply, jobs = std::move(jobs)]() mutable {
            for (LiveJob& job : jobs) {
                // The job's last task may have ended meanwhile.
                if (dispatcher_.has_job(job.snapshot.job)) enqueue_(std::move(job));
            }
            // The nodes are told first.
            pipeline_.after_commit([respond, reply] { respond(reply); });
        };
    };
    requests_.run(route, std::move(request), step);
}

void JobService::cancel(const Route& route, wire::Request request, core::CancelCause cause) {
    const auto step = [this, cause](Journal& journal, const wire::Request& asked,
                                    const Respond& respond) {
        return [this, cause, respond, selection = Selection(journal, asked)] {
            std::uint64_t count = 0;
            for (const wire::TaskRange& tasks : task_ranges_of(selection, dispatcher_)) {
                count += cause == core::CancelCause::kRequeue
                             ? dispatcher_.requeue(tasks.job(), range_of(tasks))
                             : dispatcher_.cancel(tasks.job(), range_of(tasks), cause);
            }
            wire::Reply reply;
            reply.set_affected(count);
            reply.set_last_job(selection.last_job);
            pipeline_.after_commit([respond, reply] { respond(reply); });
        };
    };
    requests_.run(route, std::move(request), step);
}

void JobService::change_holds(const Route& route, wire::Request request,
                              std::function<void()> then) {
    const auto step = [this, then = std::move(then)](Journal& journal, const wire::Request& asked,
                                                     const Respond& respond) {
        const Selection selection(journal, asked);
        const bool is_hold = asked.has_hold();
        HoldChange change =
            is_hold ? hold_tasks(journal, selection) : release_tasks(journal, selection);
        wire::Reply reply;
        reply.set_affected(change.waiting);
        reply.set_last_job(selection.last_job);
        return [this, then, respond, reply, is_hold, change = std::move(change)] {
            for (const auto& [job, tasks] : change.tasks)
                dispatcher_.set_on_hold(job, tasks, is_hold);
            then();
            // The nodes are told first.
            pipeline_.after_commit([respond, reply] { respond(reply); });
        };
    };
    requests_.run(route, std::move(request), step);
}

std::vector<wire::TaskRange> task_ranges_of(const Selection& selection,
                                            const core::Dispatcher& dispatcher) {
    std::vector<wire::TaskRange> ranges;
    for (const Range& jobs : selection.jobs.ranges()) {
        for (const JobId job : dispatcher.jobs_within(jobs))
            set_range(ranges.emplace_back(), job, Range::everything());
    }
    for (const auto& [job, tasks] : selection.slices())
        set_range(ranges.emplace_back(), job, tasks);
    return ranges;
}

}  // namespace pilot
