#pragma once

#include "coordinator/journal/jobs.h"
#include "coordinator/nodes.h"
#include "coordinator/tethers.h"

namespace pilot {

/// The requests that change jobs. Each is answered once its effect is on disk.
class JobsDesk {
public:
    JobsDesk(const Services& services, Nodes& nodes, Inquiries& inquiries)
        : services_(services), nodes_(nodes), inquiries_(inquiries) {}

    Tethers& tethers() { return tethers_; }

    void enqueue(LiveJob job);

    void submit(const Route& route, wire::Request request);
    void cancel(const Route& route, wire::Request request);

    void signal(const Route& route, wire::Request request);
    void retry(const Route& route, wire::Request request);
    void forget(const Route& route, wire::Request request);

private:
    using Step = std::function<JournalThread::Then(Journal&, wire::Request&)>;

    /// Acts on the unfinished jobs that are selected, and answers with the sum of what that
    /// returns.
    void act_on_tasks(const Route& route, wire::Request request,
                      std::function<std::uint64_t(JobId, Range)> act);
    /// Runs the step on the journal's thread. It may refuse, but only before it has written.
    void with_journal(const Route& route, wire::Request request, Step step);

    Services services_;
    Nodes& nodes_;
    Inquiries& inquiries_;
    Tethers tethers_{services_};
};

}  // namespace pilot
