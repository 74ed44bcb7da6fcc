// PBS Professional and OpenPBS: one chunk for each node, and pbsdsh inside.
#include <set>

#include "bootstrap/schedulers/pbs_family.h"
#include "common/os/system.h"
#include "common/text.h"

namespace pilot {
namespace {

class Pbs final : public PbsFamily {
public:
    Pbs() : PbsFamily("pbs") {}

    Rendering render(const SchedulerRequest& request, const SchedulerSection& section,
                     const BatchJob& job) const override {
        forbid_resources(request.scheduler_args, {"place"});
        std::string select = fmt::format("select={}:ncpus={}", request.nodes_or_default(),
                                         request.cores_per_node.value_or(1));
        if (request.memory_per_node)
            select += fmt::format(":mem={}mb", in_megabytes(*request.memory_per_node));
        if (request.gpus_per_node > 0) {
            select += ":" + replace_all(section.gpus_as.value_or("ngpus={}"), "{}",
                                        std::to_string(request.gpus_per_node));
        }
        if (request.host_type) {
            select += ":" + spell(section.host_type_as, plain_name("host_type", *request.host_type),
                                  name(), "host_type_as", "node_type={}");
        }
        // Without -f, qsub leaves a copy of itself behind for a minute.
        return qsub(request, job,
                    {"-f", "-l", select, "-l",
                     request.cores_per_node ? "place=scatter" : "place=scatter:exclhost"});
    }

    std::optional<Allocation> allocation(const Environment& environment) const override {
        const std::string id = value_of(environment, "PBS_JOBID");
        return id.empty() ? std::nullopt : std::optional(allocation_named(name(), id));
    }

    // The node file counts ranks, and only the server knows the cores: n1/0*8+n2/0*8.
    NodeShares nodes(Host& host) const override {
        const std::string chunks =
            attribute(record_of(host, value_of(host.environment(), "PBS_JOBID")), "exec_host");
        std::map<std::string_view, std::uint32_t> cores;
        for (const std::string_view chunk : split(chunks, '+')) {
            cores[short_host_name(split(chunk, '/').front())] +=
                parse_number<std::uint32_t>(split(chunk, '*').back()).value_or(1);
        }
        NodeShares shares = PbsFamily::nodes(host);
        for (NodeShare& share : shares) {
            const auto known = cores.find(short_host_name(share.name));
            share.cores = known == cores.end() ? std::nullopt : std::optional(known->second);
        }
        return shares;
    }

    std::optional<Duration> time_left(Host& host, const Allocation& allocation) const override {
        const std::string record = record_of(host, allocation.id);
        const auto limit = clock_time(attribute(record, "Resource_List.walltime"));
        const auto used = time_since(attribute(record, "stime"), "%a %b %d %T %Y");
        return limit && used ? std::optional(*limit - *used) : std::nullopt;
    }

    // pbsdsh starts one copy for each line of the node file, or for the line that -n gives.
    std::vector<Command> launchers(const NodeShares& nodes, Command agent) const override {
        const Words lines = lines_of_node_file(agent.environment);
        if (lines.size() == nodes.size())
            return {{joined({"pbsdsh", "--"}, agent.argv), agent.environment}};
        std::vector<Command> commands;
        std::set<std::string> seen;
        for (std::size_t line = 0; line < lines.size(); ++line) {
            if (!seen.insert(lines[line]).second) continue;
            commands.push_back({joined({"pbsdsh", "-n", std::to_string(line), "--"}, agent.argv),
                                agent.environment});
        }
        return commands;
    }

    NodeShare this_node(const Environment& environment) const override {
        return {.cores = parse_number<std::uint32_t>(value_of(environment, "NCPUS"))};
    }
};

}  // namespace

const Scheduler& pbs_scheduler() {
    static const Pbs scheduler;
    return scheduler;
}

}  // namespace pilot
