#pragma once

#include <list>
#include <set>

#include "coordinator/agents/job_definitions.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/disk_space.h"
#include "coordinator/endpoint.h"
#include "coordinator/journal/journal_thread.h"
#include "coordinator/journal/read/selection.h"

namespace pilot {

/// Clients' questions. One that has no news yet is held, and asked again when there may be some.
class QueryService {
public:
    QueryService(DiskSpace& disk, Endpoint& endpoint, JournalThread& journal,
                 core::Dispatcher& dispatcher, JobDefinitions& job_definitions)
        : disk_(disk),
          endpoint_(endpoint),
          journal_(journal),
          dispatcher_(dispatcher),
          job_definitions_(job_definitions) {}

    void ask(const Route& route, wire::Request request, Time now);

    // To be called once the change is stored.
    void jobs_changed(const std::set<JobId>& jobs);
    void job_queued();
    void blocks_changed();

    /// Looks at all that are held again, as after jobs have been forgotten.
    void wake_all() { blocks_changed(); }

    /// Answers those whose timeout has run out, and returns when the next one's will.
    Time expire(Time now);

private:
    struct PendingQuery {
        Route route;
        wire::Request request;
        Time deadline;
        std::optional<Selection> selection;
        JobId last_job = 0;  // what `last` meant at the first look
    };
    using Handle = std::shared_ptr<PendingQuery>;

    void look_up(Handle query);
    void look_up_held(const std::function<bool(const PendingQuery&)>& is_concerned);

    void explain_standstill(wire::Reply& reply) const;

    DiskSpace& disk_;
    Endpoint& endpoint_;
    JournalThread& journal_;
    core::Dispatcher& dispatcher_;
    JobDefinitions& job_definitions_;
    std::map<TaskId, Time> waiters_;  // tasks that are clients, and until when they wait
    std::list<Handle> held_;
};

}  // namespace pilot
