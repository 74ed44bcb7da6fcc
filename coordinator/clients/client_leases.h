#pragma once

#include <map>

#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/endpoint.h"
#include "coordinator/journal/journal_thread.h"

namespace pilot {

/// Jobs that live only as long as their client's connection: guests, and an executor's calls.
class ClientLeases {
public:
    ClientLeases(Endpoint& endpoint, JournalThread& journal, core::Dispatcher& dispatcher)
        : endpoint_(endpoint), journal_(journal), dispatcher_(dispatcher) {}

    /// For each job that enters the queue. After a restart its client's route is not known.
    void tie(JobId job, const wire::JobSpec& spec, const Route& route, Time now);
    /// For each request.
    void note(const Route& route, const wire::Request& request, Time now);
    /// Cancels the jobs of clients that are gone, and then forgets the calls among them.
    void tick(Time now);

    /// The pilot is stopping, so their futures fail. They must not run when it is started again.
    void cancel_calls();

    /// The owners that are there, other than at this route.
    std::set<std::uint64_t> owners_besides(const Route& route) const;

private:
    struct ClientLease {
        Route route;
        Time breaks_at;
        std::set<JobId> jobs;  // that may be unfinished
    };

    /// Returns whether it has broken, and its jobs have ended.
    bool pull(ClientLease& client_lease, Duration timeout, Time now);

    Endpoint& endpoint_;
    JournalThread& journal_;
    core::Dispatcher& dispatcher_;
    std::map<JobId, ClientLease> of_guests_;
    std::map<std::uint64_t, ClientLease> of_owners_;
};

}  // namespace pilot
