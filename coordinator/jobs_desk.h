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

    /// `route` is that of the client that has submitted it, if one has just done so.
    void enqueue(LiveJob job, const Route& route = {});
    /// Whether a submission or a retry is on its way to the disk.
    bool has_unstored_work() const { return !unstored_bytes_.empty(); }

    void submit(const Route& route, wire::Request request);
    void cancel(const Route& route, wire::Request request);

    void signal(const Route& route, wire::Request request);
    void retry(const Route& route, wire::Request request);
    void forget(const Route& route, wire::Request request);
    /// Lets work go on if a full disk has room again.
    void resume_if_room();
    /// The cause for a cancellation that a user asks for now.
    core::CancelCause cause_of_cancelling() const {
        return services_.disk.is_full() ? core::CancelCause::kFullDisk : core::CancelCause::kUser;
    }

private:
    using Step = std::function<JournalThread::Then(Journal&, wire::Request&)>;

    /// The unfinished jobs among those that are selected, and the selected tasks.
    std::vector<wire::TaskRange> ranges_of(const Selection& selection) const;
    /// Runs the step on the journal's thread. If it throws, it is undone and the request is
    /// refused.
    void with_journal(const Route& route, wire::Request request, Step step);

    Services services_;
    Nodes& nodes_;
    Inquiries& inquiries_;
    Tethers tethers_{services_};
    std::unordered_map<Route, std::uint64_t> unstored_bytes_;  // of submissions and retries
};

}  // namespace pilot
