#include "bootstrap/job/bootstrap.h"

#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "bootstrap/job/launchers.h"
#include "bootstrap/job/setup.h"
#include "common/model/task_environment.h"
#include "common/os/system.h"
#include "common/text.h"

namespace pilot {
namespace {

/// Fewer nodes would pass for a block that is just slow to start, and quietly do less work.
void check_count(const Scheduler& scheduler, std::size_t granted, std::size_t asked_for) {
    if (granted >= asked_for) return;
    fail(
        "{} has packed the job onto {}, and {} were asked for; set cores_per_node to all the cores "
        "of a node, so that it cannot",
        scheduler.name(), counted(granted, "node"), asked_for);
}

/// The job has waited in the queue for its nodes, so it does not give them up for a full disk.
void when_there_is_room(const std::function<void()>& write) {
    for (;; std::this_thread::sleep_for(500ms)) {
        try {
            return write();
        } catch (const WriteError& error) {
            if (!error.is_full_disk()) throw;
        }
    }
}

}  // namespace

Environment prepare_node_config(wire::NodeConfig& node_config, const Scheduler& scheduler,
                                double started) {
    const wire::BlockOptions& options = node_config.options();
    ::umask(options.umask());
    // The setup lines get the environment of a task that is submitted from the block's own shell.
    const Environment of_block = unpack_environment(options.environment());
    const SetupEffects setup = run_setup(
        {options.setup().begin(), options.setup().end()},
        of_block.empty() ? current_environment()
                         : inherited_environment(of_block, current_environment(), of_block),
        options.login_shell());
    node_config.set_variables_before(pack(setup.variables.before));
    node_config.set_variables_after(pack(setup.variables.after));
    if (setup.umask) node_config.set_umask(*setup.umask);
    for (const std::string& row : setup.limits) node_config.add_limits(row);
    adopt_limits(setup.limits);

    // A site may need a setup line to find the scheduler's commands, and a job's PATH may be bare.
    Environment prepared = current_environment();
    setup.variables.apply_to(prepared);
    std::string& path = prepared["PATH"];
    path += (path.empty() || options.search_path().empty() ? "" : ":") + options.search_path();
    const auto allocation = scheduler.allocation(prepared);
    if (!allocation) fail("the job script was not started by {}", scheduler.name());

    LocalHost host(prepared, ".");
    if (options.walltime_seconds() > 0)
        node_config.set_deadline(started + options.walltime_seconds());
    if (const auto left = scheduler.time_left(host, *allocation)) {
        const double deadline = unix_time() + to_seconds(*left);
        node_config.set_deadline(
            node_config.has_deadline() ? std::min(node_config.deadline(), deadline) : deadline);
    }
    node_config.set_scheduler(std::string(scheduler.name()));
    return prepared;
}

int bootstrap(const BlockFiles& files) {
    wire::NodeConfig node_config;
    if (!node_config.mutable_options()->ParseFromString(read_file(files.options())))
        fail("{} is damaged", files.options().native());
    const wire::BlockOptions& options = node_config.options();
    Command agent{.environment = current_environment()};
    const Scheduler& scheduler = find_scheduler(options.scheduler()).owner(agent.environment);

    std::error_code is_not_here;
    std::filesystem::current_path(options.directory(), is_not_here);
    const Path node_config_file = files.node_config(random_token());
    const double started = unix_time();
    // A setup line that cannot write to the log would fail.
    when_there_is_room([&] {
        if (const int code = preallocate(files.log(), 64 * kKiB); is_out_of_space(code))
            throw WriteError(files.log().native(), code);
    });
    LocalHost host(prepare_node_config(node_config, scheduler, started), ".");
    const NodeShares nodes = scheduler.nodes(host);
    const bool is_one_of_many = scheduler.traits().runs_script_on_every_node;
    if (!is_one_of_many) check_count(scheduler, nodes.size(), options.nodes());
    node_config.set_nodes(is_one_of_many ? options.nodes()
                                         : static_cast<std::uint32_t>(nodes.size()));
    for (const NodeShare& node : nodes) {
        if (!node.cores && !node.memory) continue;
        wire::NodeConfig::Share& share = *node_config.add_shares();
        share.set_node(node.name);
        if (node.cores) share.set_cores(*node.cores);
        if (node.memory) share.set_memory(*node.memory);
    }
    // The agents inherit this PATH from us, and must not mistake it for one that their node has
    // set.
    Environment of_block = unpack_environment(options.environment());
    of_block["PATH"] = agent.environment["PATH"] = value_of(host.environment(), "PATH");
    node_config.mutable_options()->set_environment(pack(of_block));
    when_there_is_room([&] {
        files.commands().link_to(own_executable());
        write_private_file(node_config_file, node_config.SerializeAsString());
    });

    agent.argv = {own_executable(), "agent", node_config_file};
    const std::vector<Command> launchers = scheduler.launchers(nodes, agent);
    if (scheduler.traits().launcher_takes_over) become(launchers.front());
    return run_launchers(launchers);
}

NodeShare share_of_this_node(const wire::NodeConfig& node_config, const std::string& name) {
    NodeShare share = find_scheduler(node_config.scheduler()).this_node(current_environment());
    if (!name.empty()) share.name = name;
    if (share.name.empty()) share.name = host_name();
    for (const wire::NodeConfig::Share& listed : node_config.shares()) {
        if (short_host_name(listed.node()) != short_host_name(share.name)) continue;
        if (listed.has_cores()) share.cores = listed.cores();
        if (listed.has_memory()) share.memory = listed.memory();
    }
    const wire::BlockOptions& asked = node_config.options();
    if (!share.cores && asked.has_cores()) share.cores = asked.cores();
    if (!share.memory && asked.has_memory()) share.memory = asked.memory();
    if (asked.whole_nodes()) share.cores.reset();
    return share;
}

}  // namespace pilot
