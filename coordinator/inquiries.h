#pragma once

#include <list>
#include <set>

#include "coordinator/journal/selection.h"
#include "coordinator/services.h"

namespace pilot {

/// Clients' questions. One that has no news yet is held, and asked again when there may be some.
class Inquiries {
public:
    explicit Inquiries(const Services& services) : services_(services) {}

    void ask(const Route& route, wire::Request request, Time now);

    // To be called once the change is stored.
    void jobs_changed(const std::set<JobId>& jobs);
    void job_queued();
    void blocks_changed();

    /// Looks at all that are held again, as after jobs have been forgotten.
    void wake_all() { blocks_changed(); }

    /// Answers those whose patience has run out, and returns when the next one's will.
    Time expire(Time now);

private:
    struct Inquiry {
        Route route;
        wire::Request request;
        Time deadline;
        std::optional<Selection> selection;
        JobId last_job = 0;  // what `last` meant at the first look
    };
    using Handle = std::shared_ptr<Inquiry>;

    void look_up(Handle inquiry);
    void look_up_held(const std::function<bool(const Inquiry&)>& is_concerned);

    void explain_standstill(wire::Reply& reply) const;

    Services services_;
    std::map<TaskId, Time> waiters_;  // tasks that are clients, and until when they wait
    std::list<Handle> held_;
};

}  // namespace pilot
