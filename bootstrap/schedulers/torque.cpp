// Torque: count, cores, GPUs and type in one node specification, and pbsdsh -u inside.
#include "bootstrap/schedulers/pbs_family.h"
#include "common/text.h"

namespace pilot {
namespace {

class Torque final : public PbsFamily {
public:
    Torque() : PbsFamily("torque") {}

    Rendering render(const SchedulerRequest& request, const SchedulerSection& /*section*/,
                     const BatchJob& job) const override {
        const std::uint32_t cores = request.cores_per_node.value_or(1);
        std::string nodes = fmt::format("nodes={}:ppn={}", request.nodes_or_default(), cores);
        if (request.gpus_per_node > 0) nodes += fmt::format(":gpus={}", request.gpus_per_node);
        refuse_field(parse_number<int>(request.host_type.value_or("")).has_value(), "host_type",
                     "Torque reads a number there as a count");
        if (request.host_type) nodes += ":" + plain_name("host_type", *request.host_type);
        Words placement{"-l", nodes};
        if (!request.cores_per_node) placement.emplace_back("-n");
        if (request.memory_per_node) {  // `mem` is for the whole job
            forbid_resources(request.scheduler_args, {"mem", "pmem"});
            placement = joined(
                placement, {"-l", fmt::format("mem={}mb", in_megabytes(*request.memory_per_node) *
                                                              request.nodes_or_default())});
        }
        return qsub(request, job, placement);
    }

    std::optional<Allocation> allocation(const Environment& environment) const override {
        const std::string id = value_of(environment, "PBS_JOBID");
        const bool is_torque = environment.contains("PBS_NUM_NODES") ||
                               value_of(environment, "PBS_VERSION").starts_with("TORQUE");
        return id.empty() || !is_torque ? std::nullopt
                                        : std::optional(allocation_named(name(), id));
    }

    std::optional<Duration> time_left(Host& host, const Allocation& allocation) const override {
        return clock_time(attribute(record_of(host, allocation.id), "Walltime.Remaining"));
    }

    std::vector<Command> launchers(const NodeShares& /*nodes*/, Command agent) const override {
        return {{joined({"pbsdsh", "-u"}, agent.argv), agent.environment}};
    }
};

}  // namespace

const Scheduler& torque_scheduler() {
    static const Torque scheduler;
    return scheduler;
}

}  // namespace pilot
