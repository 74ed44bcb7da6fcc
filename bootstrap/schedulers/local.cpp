// No scheduler: the job script runs at once, on this host, as a process of its own.
#include "bootstrap/scheduler.h"
#include "common/system.h"

namespace pilot {
namespace {

class Local final : public Scheduler {
public:
    std::string_view name() const override { return "local"; }
    PollPace pace() const override { return {.soonest = 1ms, .latest = 2s}; }

    std::vector<std::string> render(const SchedulerRequest& request,
                                    const BatchJob& job) const override {
        // The agent itself keeps to the walltime, and one node is what there is.
        const auto refuse_if = [](bool is_set, std::string_view option) {
            if (!is_set) return;
            fail(
                "{} is a request to a scheduler, and this block asks none; leave it out, or name a "
                "scheduler with --site or --scheduler",
                option);
        };
        refuse_if(request.nodes_or_default() != 1, "--nodes");
        refuse_if(request.cores_per_node.has_value(), "--cores-per-node");
        refuse_if(request.queue.has_value(), "--queue");
        refuse_if(request.account.has_value(), "--account");
        refuse_if(request.host_type.has_value(), "--host-type");
        refuse_if(request.gpus_per_node != 0, "--gpus-per-node");
        refuse_if(request.memory_per_node.has_value(), "--memory-per-node");
        refuse_if(!request.scheduler_args.empty(), "--scheduler-arg");
        return {"/bin/sh", job.script};
    }

    Submission submit(Host& host, const std::vector<std::string>& argv,
                      const BatchJob& job) const override {
        return {.verdict = Submission::Verdict::kAccepted, .ticket = host.start(argv, job.log)};
    }

    std::vector<Sighting> poll(Host& host, const std::vector<JobQuery>& jobs) const override {
        std::vector<Sighting> sightings;
        sightings.reserve(jobs.size());
        for (const JobQuery& job : jobs)
            sightings.push_back(
                {.state = host.look_for(job.ticket), .ticket = job.ticket, .is_certain = true});
        return sightings;
    }

    void cancel(Host& host, const std::vector<std::string>& tickets) const override {
        for (const std::string& ticket : tickets) host.terminate(ticket);
    }

    std::string display_id(const std::string& /*ticket*/) const override { return ""; }

    std::optional<Allocation> allocation(const Environment& /*environment*/) const override {
        return Allocation{.key = "default", .nodes = {host_name()}};
    }

    std::optional<Duration> time_left(Host& /*host*/,
                                      const Allocation& /*allocation*/) const override {
        return std::nullopt;
    }

    Command launcher(const Allocation& /*allocation*/, Command agent) const override {
        return agent;
    }
    NodeShare this_node(const Environment& /*environment*/) const override {
        return {.name = host_name()};
    }
};

}  // namespace

const Scheduler& local_scheduler() {
    static const Local scheduler;
    return scheduler;
}

}  // namespace pilot
