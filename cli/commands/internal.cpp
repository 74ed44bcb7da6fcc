// The commands by which pilot starts its own processes.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "bootstrap/bootstrap.h"
#include "cli/commands.h"
#include "cli/lifecycle.h"
#include "common/system.h"
#include "coordinator/coordinator.h"
#include "coordinator/keeper.h"
#include "proto/block.pb.h"
#include "worker/node.h"

namespace pilot::commands {
namespace {

BlockFiles parse_block_directory(Options& options) {
    BlockFiles files;
    options.operands("DIR", 1, 1, "The block's directory",
                     [&](const std::string& directory) { files.directory = directory; });
    options.parse();
    return files;
}

}  // namespace

int coordinator(Options& options) {
    const Target target(options);
    bool is_tethered = false;
    options.flag("--tethered", "Stop when stdin ends", is_tethered);
    options.parse();

    const StateDirectory directory = target.directory();
    const CoordinatorOptions settings{.directory = directory,
                                      .ends_with_blocks = is_inside_allocation(),
                                      .lifeline = is_tethered ? STDIN_FILENO : -1,
                                      .keeper = ::getpid()};
    directory.create();
    make_private_directory(directory.owners());
    // Whoever has started us reads our stderr until it is closed, by both processes.
    const auto write_to_log = [&] {
        ::dup2(open_file(directory.log(), O_WRONLY | O_APPEND | O_CREAT).get(), STDERR_FILENO);
    };
    return keep_alive(
        [&] {
            run_coordinator(settings, write_to_log);
            return 0;
        },
        write_to_log);
}

int bootstrap(Options& options) { pilot::bootstrap(parse_block_directory(options)); }

int agent(Options& options) {
    const BlockFiles files = parse_block_directory(options);
    wire::Briefing briefing;
    if (!briefing.ParseFromString(read_file(files.briefing())))
        fail("{} is damaged", files.briefing().native());
    const wire::BlockOptions& block = briefing.options();
    const NodeShare share = find_scheduler(block.scheduler()).this_node(current_environment());
    // The launcher that carries our messages may end before we do.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    return run_node({
        .name = share.name.empty() ? host_name() : share.name,
        .connection_file = files.connection(),
        .pilot_directory = block.pilot_directory(),
        .workers = block.per_node() > 0 ? std::optional(block.per_node()) : std::nullopt,
        .granted_cores = share.cores,
        .granted_memory = share.memory,
        .block_nodes = briefing.nodes(),
        .scratch = "/dev/shm/pilot-" + briefing.scratch_token(),
        .world_token = briefing.world_token(),
        .remote_shell = files.remote_shell(),
        .lease = from_seconds(block.lease_seconds()),
        .warn_before = block.has_warn_before_seconds()
                           ? std::optional(from_seconds(block.warn_before_seconds()))
                           : std::nullopt,
        .deadline = briefing.has_deadline()
                        ? current_time() + from_seconds(briefing.deadline() - unix_time())
                        : kNever,
        .setup = {.set = unpack_environment(briefing.variables_set()),
                  .prepended = unpack_environment(briefing.variables_prepended()),
                  .removed = {briefing.variables_removed().begin(),
                              briefing.variables_removed().end()}},
    });
}

}  // namespace pilot::commands
