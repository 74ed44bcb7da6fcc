#pragma once

#include <map>

#include "coordinator/services.h"

namespace pilot {

/// Jobs that live only as long as their client's connection: guests, and an executor's calls.
class Tethers {
public:
    explicit Tethers(const Services& services) : services_(services) {}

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
    struct Tether {
        Route route;
        Time breaks_at;
        std::set<JobId> jobs;  // that may be unfinished
    };

    /// Returns whether it has broken, and its jobs have ended.
    bool pull(Tether& tether, Duration patience, Time now);

    Services services_;
    std::map<JobId, Tether> of_guests_;
    std::map<std::uint64_t, Tether> of_owners_;
};

}  // namespace pilot
