// What pilot needs from a batch scheduler. Each adapter is one file in schedulers/.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bootstrap/host.h"
#include "bootstrap/site/request.h"
#include "common/model/poll_result.h"

namespace pilot {

/// The batch job of one block.
struct BatchJob {
    std::string name;  // unique, so that it can be found if the reply to its submission is lost
    Path script;
    Path log;          // for what the scheduler itself has to say
    Path description;  // for a scheduler that reads its request from a file
};

/// A request in one scheduler's terms.
struct Rendering {
    Words argv;
    Path input;                         // the command's stdin, if it has one
    std::map<Path, std::string> files;  // that it reads, apart from the job script
    std::uint32_t nodes = 1;
    bool has_whole_nodes = false;     // however few cores the scheduler counts on them
    bool has_default_memory = false;  // pilot asks for memory that the user has not named
};

struct JobQuery {
    std::string name;
    std::string ticket;  // empty if the reply to its submission was lost
};

/// The job that this process is part of.
struct Allocation {
    std::string id;   // as the scheduler shows it
    std::string key;  // a file name that no other allocation has
};

/// The part of an allocation that is on one host.
struct NodeShare {
    std::string name;
    std::optional<std::uint32_t> cores;
    std::optional<std::uint64_t> memory;  // in bytes
    std::uint32_t gpus = 0;               // only where the launcher has to ask for them
};
using NodeShares = std::vector<NodeShare>;

class Scheduler {
public:
    struct Traits {
        std::string_view name;
        PollPace pace = {.soonest = 500ms, .latest = 30s, .sustained = 3s};
        Words commands;  // that it needs outside a job
        /// Otherwise setup lines get a login shell.
        bool carries_environment = false;
        /// Its one launcher can take the job script's place, and pass on every signal.
        bool launcher_takes_over = false;
        bool runs_script_on_every_node = false;
    };

    explicit Scheduler(Traits traits) : traits_(std::move(traits)) {}
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    virtual ~Scheduler() = default;

    const Traits& traits() const { return traits_; }
    std::string_view name() const { return traits_.name; }

    // From outside a job. A ticket is the adapter's own handle for it.

    /// Refuses a request that this scheduler cannot express.
    virtual Rendering render(const SchedulerRequest& request, const SchedulerSection& section,
                             const BatchJob& job) const = 0;
    virtual Submission submit(Host& host, const Rendering& rendering,
                              const BatchJob& job) const = 0;
    /// One poll result for each job, from as few commands as can be.
    virtual std::vector<PollResult> poll(Host& host, const std::vector<JobQuery>& jobs) const = 0;
    /// Only a later poll tells whether it worked.
    virtual void cancel(Host& host, const Words& tickets) const = 0;
    /// What users know the job by.
    virtual std::string display_id(const std::string& ticket) const { return ticket; }

    /// Which program and version its commands are. Another scheduler's are an error.
    virtual std::string identify(Host& host) const = 0;
    /// Checks the request as far as can be done without queueing a job. Says how, or throws.
    virtual std::string dry_run(Host& host, const Rendering& rendering) const = 0;

    // From inside a job.

    /// Nothing if `environment` is not that of a job. It reads no file and runs no command.
    virtual std::optional<Allocation> allocation(const Environment& environment) const = 0;
    /// Who owns the nodes of a job that was submitted through this one.
    virtual const Scheduler& owner(const Environment& /*environment*/) const { return *this; }
    /// Each host once. A list that cannot be understood is an error.
    virtual NodeShares nodes(Host& host) const = 0;
    /// Nothing if there is no limit, or no answer.
    virtual std::optional<Duration> time_left(Host& /*host*/,
                                              const Allocation& /*allocation*/) const {
        return std::nullopt;
    }
    /// Commands that together run `agent` once on each node, under the scheduler's own launcher.
    virtual std::vector<Command> launchers(const NodeShares& nodes, Command agent) const = 0;
    /// In a process that a launcher started: what nodes() could not tell.
    virtual NodeShare this_node(const Environment& /*environment*/) const { return {}; }

private:
    Traits traits_;
};

const Scheduler& condor_scheduler();
const Scheduler& flux_scheduler();
const Scheduler& gram_scheduler();
const Scheduler& local_scheduler();
const Scheduler& lsf_scheduler();
const Scheduler& manual_scheduler();
const Scheduler& pbs_scheduler();
const Scheduler& sge_scheduler();
const Scheduler& slurm_scheduler();
const Scheduler& ssh_scheduler();
const Scheduler& torque_scheduler();

Words scheduler_names();

/// Refuses an unknown name.
const Scheduler& find_scheduler(std::string_view name);
/// The batch scheduler in one of whose jobs `environment` lies, else the local one.
const Scheduler& enclosing_scheduler(const Environment& environment);

}  // namespace pilot
