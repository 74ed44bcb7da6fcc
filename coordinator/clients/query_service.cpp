#include "coordinator/clients/query_service.h"

#include <algorithm>

#include "common/error.h"
#include "common/os/system.h"
#include "coordinator/journal/read/reports.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// A client that has gone away is forgotten after this long.
constexpr Duration kMaxTimeout = 60s;

}  // namespace

void QueryService::ask(const Route& route, wire::Request request, Time now) {
    // On a full disk clients are to hear of the trouble, and not to wait in silence.
    const Duration timeout =
        std::min<Duration>(std::chrono::milliseconds(request.patience_milliseconds()),
                           disk_.is_full() ? 0s : kMaxTimeout);
    const auto caller = job_definitions_.find_task(request.caller().job(), request.caller().task());
    if (caller && timeout > 0s) waiters_[*caller] = now + timeout + 1s;
    look_up(std::make_shared<PendingQuery>(
        PendingQuery{.route = route, .request = std::move(request), .deadline = now + timeout}));
}

void QueryService::jobs_changed(const std::set<JobId>& jobs) {
    look_up_held([&](const PendingQuery& query) {
        return !query.request.has_blocks() &&
               std::ranges::any_of(jobs, [&](JobId job) { return query.selection->touches(job); });
    });
}

void QueryService::job_queued() {
    look_up_held([](const PendingQuery& query) {
        return query.request.has_events() && query.request.events().owner() == 0 &&
               !query.request.events().jobs_only();
    });
}

void QueryService::explain_standstill(wire::Reply& reply) const {
    if (reply.jobs().empty() ||
        !dispatcher_.is_held_up_by([&](TaskId task) { return waiters_.contains(task); }))
        return;
    for (wire::JobRow& job : *reply.mutable_jobs()) {
        if (job.counts().waiting() > 0 && job.obstacle().empty() && job.awaits().empty())
            job.set_obstacle(
                "every worker that it could use is held by a task that itself waits for other "
                "tasks");
    }
}

void QueryService::blocks_changed() {
    look_up_held([](const PendingQuery& /*query*/) { return true; });
}

Time QueryService::expire(Time now) {
    look_up_held([&](const PendingQuery& query) { return query.deadline <= now; });
    std::erase_if(waiters_, [&](const auto& waiter) { return waiter.second <= now; });
    Time next = kNever;
    for (const Handle& query : held_) next = std::min(next, query->deadline);
    return next;
}

// No news is missed: a change that the lookup did not see is announced after the query is held.
void QueryService::look_up(Handle query) {
    journal_.post([this, query = std::move(query)](Journal& journal) -> JournalThread::Then {
        std::optional<wire::Reply> reply;
        const auto refusal = journal.try_request([&] {
            // Jobs may have been forgotten since the last look, so the selectors are resolved
            // afresh.
            const Selection& selection = query->selection.emplace(journal, query->request);
            pin_selection(query->request, selection.last_job, selection.since);
            reply = report(journal, selection, query->request, current_time() < query->deadline);
            if (reply && query->last_job != 0) reply->set_last_job(query->last_job);
            query->last_job = std::max(query->last_job, selection.last_job);
        });
        if (refusal) reply.emplace().set_refusal(*refusal);
        if (!reply) return [this, query] { held_.push_back(query); };
        return [this, query, reply = std::move(*reply)]() mutable {
            const wire::Request::Caller& caller = query->request.caller();
            if (const auto task = job_definitions_.find_task(caller.job(), caller.task());
                task && waiters_.contains(*task))
                waiters_[*task] = current_time() + 1s;  // unless it asks again
            explain_standstill(reply);
            for (wire::BlockRow& block : *reply.mutable_blocks()) {
                if (!query->request.has_jobs() || block.nodes_up() == 0) continue;
                const core::BlockUse use = dispatcher_.use_of(block.id());
                block.set_busy_workers(use.busy_workers);
                if (use.deadline != kNever)
                    block.set_seconds_left(to_seconds(use.deadline - current_time()));
            }
            endpoint_.reply(query->route, query->request, std::move(reply));
        };
    });
}

void QueryService::look_up_held(const std::function<bool(const PendingQuery&)>& is_concerned) {
    std::erase_if(held_, [&](const Handle& query) {
        if (!is_concerned(*query)) return false;
        look_up(query);
        return true;
    });
}

}  // namespace pilot
