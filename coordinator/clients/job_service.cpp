#include "coordinator/clients/job_service.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/error.h"
#include "common/os/system.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/forget.h"
#include "coordinator/journal/keys.h"
#include "coordinator/journal/read/listings.h"
#include "coordinator/journal/read/obstacles.h"
#include "coordinator/journal/read/reports.h"
#include "proto/protocol.h"
#include "proto/submission.h"

namespace pilot {
namespace {

using Then = JournalThread::Then;

/// A connection may have so much in submissions on their way to the disk, and one more.
constexpr std::uint64_t kMaxUnstoredBytes = 256 * kMiB;

wire::Reply affecting(std::uint64_t tasks) {
    wire::Reply reply;
    reply.set_affected(tasks);
    return reply;
}

}  // namespace

void JobService::enqueue(LiveJob job, const Route& route) {
    client_leases_.tie(job.snapshot.job, job.spec, route, current_time());
    query_service_.job_queued();
    if (job_definitions_.add(job.snapshot.job, std::move(job.spec), std::move(job.environment),
                             std::move(job.tasks)))
        sessions_.redefine(job.snapshot.job);
    dispatcher_.add(job.snapshot);
    autoscaler_.advance_soon();
}

void JobService::submit(const Route& route, wire::Request request) {
    with_journal(
        route, std::move(request),
        [this, route, trouble = disk_.trouble()](Journal& journal, wire::Request& asked) -> Then {
            const auto existing = find_job(journal, asked.submit());
            std::optional<LiveJob> job;
            wire::Reply reply = affecting(existing ? 0 : 1);
            if (!existing) {
                check_submission(asked.submit());
                // One that was stored before the disk filled up is confirmed all the same.
                if (!trouble.empty()) fail("nothing can be stored just now: {}", trouble);
                if (asked.submit().must_fit() && !is_worth_waiting(journal, reply)) {
                    list_origins(journal, reply);
                    fail("nothing is left to run it: {}\n`pilot start{}` adds a block.",
                         reply.stranded(), latest_pilot_options(reply));
                }
                Feasibility feasibility(journal);
                reply.set_obstacle(feasibility.obstacle_to(asked.submit().spec()));
                if (asked.submit().must_fit() && !reply.obstacle().empty() &&
                    !feasibility.is_open_ended()) {
                    fail(
                        "the task cannot start: {}. Ask for less, or start a block that "
                        "can hold it",
                        reply.obstacle());
                }
                resolve_dependencies(journal, *asked.mutable_submit());
                job = add_job(journal, std::move(*asked.mutable_submit()));
            }
            reply.set_created(job ? job->snapshot.job : *existing);
            return [this, route, id = asked.id(), reply, job = std::move(job)]() mutable {
                if (job) enqueue(std::move(*job), route);
                endpoint_.reply(route, id, reply);
            };
        });
}

void JobService::cancel(const Route& route, wire::Request request) {
    with_journal(
        route, std::move(request), [this, route](Journal& journal, wire::Request& asked) -> Then {
            return [this, route, id = asked.id(), selection = Selection(journal, asked)] {
                std::uint64_t count = 0;
                for (const wire::TaskRange& tasks : ranges_of(selection))
                    count +=
                        dispatcher_.cancel(tasks.job(), range_of(tasks), cause_of_cancelling());
                wire::Reply reply = affecting(count);
                reply.set_last_job(selection.last_job);
                sessions_.advance(current_time());
                journal_.then([this, route, id, reply] { endpoint_.reply(route, id, reply); });
            };
        });
}

void JobService::signal(const Route& route, wire::Request request) {
    with_journal(route, std::move(request),
                 [this, route](Journal& journal, wire::Request& asked) -> Then {
                     return [this, route, asked, selection = Selection(journal, asked)] {
                         sessions_.signals().signal(route, asked, ranges_of(selection));
                     };
                 });
}

void JobService::forget(const Route& route, wire::Request request) {
    with_journal(route, std::move(request),
                 [this, route, others = client_leases_.owners_besides(route)](
                     Journal& journal, wire::Request& asked) -> Then {
                     Selection selection(journal, asked);
                     for (const std::uint64_t owner : others) {  // which have yet to read them
                         for (const Range& jobs : jobs_of(journal, owner).ranges())
                             selection.jobs.extract(jobs);
                     }
                     const auto done = [this, route, id = asked.id()](wire::Reply reply) {
                         disk_.note_deletion();
                         resume_if_room();
                         query_service_.wake_all();
                         journal_.then([this, route, id, reply = std::move(reply)] {
                             endpoint_.reply(route, id, reply);
                         });
                     };
                     return [this, work = forget_in_steps(journal_, {journal, selection}, done)] {
                         journal_.post(work);
                     };
                 });
}

void JobService::resume_if_room() {
    if (!disk_.is_full()) return;
    journal_.post([this, has_room = disk_.probe()](Journal& journal) -> Then {
        if (!has_room()) return nullptr;
        journal.set_disk_full(false);
        return [this] {
            spdlog::info("there is room again");
            disk_.note_room();
            endpoint_.set_trouble("");
            dispatcher_.set_paused(false);
        };
    });
}

std::vector<wire::TaskRange> JobService::ranges_of(const Selection& selection) const {
    std::vector<wire::TaskRange> ranges;
    for (const Range& jobs : selection.jobs.ranges()) {
        for (const JobId job : dispatcher_.jobs_within(jobs))
            set_range(ranges.emplace_back(), job, Range::everything());
    }
    for (const TaskId& task : selection.tasks)
        set_range(ranges.emplace_back(), task.job, Range::of(task.position));
    return ranges;
}

void JobService::retry(const Route& route, wire::Request request) {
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
                for (const Range& tasks : job.snapshot.waiting) count += tasks.size();
            }
            if (!done) note_retry(journal, asked.retry().token(), count);
            wire::Reply reply = affecting(count);
            reply.set_obstacle(retried.refusal);
            return [this, route, id = asked.id(), reply, retried = std::move(retried)]() mutable {
                for (LiveJob& job : retried.jobs) enqueue(std::move(job));
                for (const core::JobSnapshot& dependent : retried.dependents)
                    dispatcher_.rebind(dependent);
                endpoint_.reply(route, id, reply);
            };
        });
}

void JobService::with_journal(const Route& route, wire::Request request, Step step) {
    const std::uint64_t bytes =
        request.has_submit() || request.has_retry() ? request.ByteSizeLong() : 0;
    if (bytes > 0) {
        if (unstored_bytes_[route] > kMaxUnstoredBytes)
            fail(
                "this client has more than {} of submissions waiting for the disk; it must await "
                "their replies",
                format_size(kMaxUnstoredBytes));
        unstored_bytes_[route] += bytes;
    }
    journal_.post([this, route, bytes, request = std::move(request),
                   step = std::move(step)](Journal& journal) mutable -> Then {
        Then then;
        auto refusal = journal.try_request([&] { then = step(journal, request); });
        return [this, route, bytes, id = request.id(), refusal = std::move(refusal),
                then = std::move(then)] {
            if (bytes > 0) {
                unstored_bytes_[route] -= bytes;
                if (unstored_bytes_[route] == 0) unstored_bytes_.erase(route);
            }
            if (refusal) return endpoint_.refuse(route, id, *refusal);
            then();
        };
    });
}

}  // namespace pilot
