#pragma once

#include "coordinator/agents/agent_sessions.h"
#include "coordinator/agents/job_definitions.h"
#include "coordinator/clients/client_leases.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/provision/autoscaler.h"
#include "coordinator/disk_space.h"
#include "coordinator/endpoint.h"
#include "coordinator/journal/jobs.h"
#include "coordinator/journal/journal_thread.h"

namespace pilot {

/// The requests that change jobs. Each is answered once its effect is on disk.
class JobService {
public:
    JobService(DiskSpace& disk, Endpoint& endpoint, JournalThread& journal,
               core::Dispatcher& dispatcher, core::Autoscaler& autoscaler,
               JobDefinitions& job_definitions, AgentSessions& sessions,
               QueryService& query_service)
        : disk_(disk),
          endpoint_(endpoint),
          journal_(journal),
          dispatcher_(dispatcher),
          autoscaler_(autoscaler),
          job_definitions_(job_definitions),
          sessions_(sessions),
          query_service_(query_service) {}

    ClientLeases& client_leases() { return client_leases_; }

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
        return disk_.is_full() ? core::CancelCause::kFullDisk : core::CancelCause::kUser;
    }

private:
    using Step = std::function<JournalThread::Then(Journal&, wire::Request&)>;

    /// The unfinished jobs among those that are selected, and the selected tasks.
    std::vector<wire::TaskRange> ranges_of(const Selection& selection) const;
    /// Runs the step on the journal's thread. If it throws, it is undone and the request is
    /// refused.
    void with_journal(const Route& route, wire::Request request, Step step);

    DiskSpace& disk_;
    Endpoint& endpoint_;
    JournalThread& journal_;
    core::Dispatcher& dispatcher_;
    core::Autoscaler& autoscaler_;
    JobDefinitions& job_definitions_;
    AgentSessions& sessions_;
    QueryService& query_service_;
    ClientLeases client_leases_{endpoint_, journal_, dispatcher_};
    std::unordered_map<Route, std::uint64_t> unstored_bytes_;  // of submissions and retries
};

}  // namespace pilot
