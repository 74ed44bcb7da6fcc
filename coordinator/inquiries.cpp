#include "coordinator/inquiries.h"

#include <algorithm>

#include "common/error.h"
#include "common/system.h"
#include "coordinator/journal/reports.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// A client that has gone away is forgotten after this long.
constexpr Duration kLongestPatience = 60s;

}  // namespace

void Inquiries::ask(const Route& route, wire::Request request, Time now) {
    // On a full disk clients are to hear of the trouble, and not to wait in silence.
    const Duration patience =
        std::min<Duration>(std::chrono::milliseconds(request.patience_milliseconds()),
                           services_.disk.is_full() ? 0s : kLongestPatience);
    const auto caller =
        services_.catalog.find_task(request.caller().job(), request.caller().task());
    if (caller && patience > 0s) waiters_[*caller] = now + patience + 1s;
    look_up(std::make_shared<Inquiry>(
        Inquiry{.route = route, .request = std::move(request), .deadline = now + patience}));
}

void Inquiries::jobs_changed(const std::set<JobId>& jobs) {
    look_up_held([&](const Inquiry& inquiry) {
        return !inquiry.request.has_blocks() && std::ranges::any_of(jobs, [&](JobId job) {
            return inquiry.selection->touches(job);
        });
    });
}

void Inquiries::job_queued() {
    look_up_held([](const Inquiry& inquiry) {
        return inquiry.request.has_events() && inquiry.request.events().owner() == 0 &&
               !inquiry.request.events().jobs_only();
    });
}

void Inquiries::explain_standstill(wire::Reply& reply) const {
    if (reply.jobs().empty() ||
        !services_.dispatcher.is_held_up_by([&](TaskId task) { return waiters_.contains(task); }))
        return;
    for (wire::JobRow& job : *reply.mutable_jobs()) {
        if (job.counts().waiting() > 0 && job.obstacle().empty() && job.awaits().empty())
            job.set_obstacle(
                "every worker that it could use is held by a task that itself waits for other "
                "tasks");
    }
}

void Inquiries::blocks_changed() {
    look_up_held([](const Inquiry& /*inquiry*/) { return true; });
}

Time Inquiries::expire(Time now) {
    look_up_held([&](const Inquiry& inquiry) { return inquiry.deadline <= now; });
    std::erase_if(waiters_, [&](const auto& waiter) { return waiter.second <= now; });
    Time next = kNever;
    for (const Handle& inquiry : held_) next = std::min(next, inquiry->deadline);
    return next;
}

// No news is missed: a change that the lookup did not see is announced after the inquiry is held.
void Inquiries::look_up(Handle inquiry) {
    services_.journal.post([this,
                            inquiry = std::move(inquiry)](Journal& journal) -> JournalThread::Then {
        std::optional<wire::Reply> reply;
        const auto refusal = journal.try_request([&] {
            // Jobs may have been forgotten since the last look, so the selectors are resolved
            // afresh.
            const Selection& selection = inquiry->selection.emplace(journal, inquiry->request);
            pin_selection(inquiry->request, selection.last_job, selection.since);
            reply =
                report(journal, selection, inquiry->request, current_time() < inquiry->deadline);
            if (reply && inquiry->last_job != 0) reply->set_last_job(inquiry->last_job);
            inquiry->last_job = std::max(inquiry->last_job, selection.last_job);
        });
        if (refusal) reply.emplace().set_refusal(*refusal);
        if (!reply) return [this, inquiry] { held_.push_back(inquiry); };
        return [this, inquiry, reply = std::move(*reply)]() mutable {
            const wire::Request::Caller& caller = inquiry->request.caller();
            if (const auto task = services_.catalog.find_task(caller.job(), caller.task());
                task && waiters_.contains(*task))
                waiters_[*task] = current_time() + 1s;  // unless it asks again
            explain_standstill(reply);
            for (wire::BlockRow& block : *reply.mutable_blocks()) {
                if (!inquiry->request.has_jobs() || block.nodes_up() == 0) continue;
                const core::BlockUse use = services_.dispatcher.use_of(block.id());
                block.set_busy_workers(use.busy_workers);
                if (use.deadline != kNever)
                    block.set_seconds_left(to_seconds(use.deadline - current_time()));
            }
            services_.gateway.reply(inquiry->route, inquiry->request, std::move(reply));
        };
    });
}

void Inquiries::look_up_held(const std::function<bool(const Inquiry&)>& is_concerned) {
    std::erase_if(held_, [&](const Handle& inquiry) {
        if (!is_concerned(*inquiry)) return false;
        look_up(inquiry);
        return true;
    });
}

}  // namespace pilot
