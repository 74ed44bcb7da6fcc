// What pilot needs from a batch scheduler. Each adapter is one file in schedulers/.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bootstrap/host.h"
#include "bootstrap/request.h"
#include "common/block_news.h"

namespace pilot {

/// The batch job of one block.
struct BatchJob {
    std::string
        name;  // unique, so that the job can be found if the reply to its submission is lost
    Path script;
    Path log;
};

struct JobQuery {
    std::string name;
    std::string ticket;  // empty if the reply to its submission was lost
};

/// The job that this process is part of.
struct Allocation {
    std::string id;   // as the scheduler shows it
    std::string key;  // a file name that no other allocation has
    std::vector<std::string> nodes;
};

/// The part of an allocation that is on this host.
struct NodeShare {
    std::string name;
    std::optional<std::uint32_t> cores;
    std::optional<std::uint64_t> memory;  // in bytes
};

class Scheduler {
public:
    Scheduler() = default;
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    virtual ~Scheduler() = default;

    virtual std::string_view name() const = 0;
    virtual PollPace pace() const = 0;

    // From outside a job. A ticket is the adapter's own handle for it.

    /// The submit command. Refuses a request that this scheduler cannot express.
    virtual std::vector<std::string> render(const SchedulerRequest& request,
                                            const BatchJob& job) const = 0;
    virtual Submission submit(Host& host, const std::vector<std::string>& argv,
                              const BatchJob& job) const = 0;
    /// One sighting for each job, from as few commands as can be.
    virtual std::vector<Sighting> poll(Host& host, const std::vector<JobQuery>& jobs) const = 0;
    /// Only a later poll tells whether it worked.
    virtual void cancel(Host& host, const std::vector<std::string>& tickets) const = 0;
    /// What users know the job by.
    virtual std::string display_id(const std::string& ticket) const = 0;

    // From inside a job.

    /// Nothing if `environment` is not that of a job. One that cannot be understood is an error.
    virtual std::optional<Allocation> allocation(const Environment& environment) const = 0;
    /// Nothing if there is no limit, or no answer.
    virtual std::optional<Duration> time_left(Host& host, const Allocation& allocation) const = 0;
    /// A command that runs `agent` once on each node, under the scheduler's own launcher.
    virtual Command launcher(const Allocation& allocation, Command agent) const = 0;
    /// In a process that the launcher started.
    virtual NodeShare this_node(const Environment& environment) const = 0;
};

const Scheduler& local_scheduler();
const Scheduler& slurm_scheduler();

/// Refuses an unknown name.
const Scheduler& find_scheduler(std::string_view name);
/// The batch scheduler in one of whose jobs `environment` lies, else the local one.
const Scheduler& enclosing_scheduler(const Environment& environment);

}  // namespace pilot
