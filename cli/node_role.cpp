#include "cli/node_role.h"

#include <csignal>

#include "bootstrap/bootstrap.h"
#include "bootstrap/setup.h"
#include "common/claim.h"
#include "common/system.h"
#include "worker/hardware.h"
#include "worker/node.h"

namespace pilot {
namespace {

/// Tells apart the nodes of one block that share a host, as HTCondor's slots may: nothing for the
/// first, then "-2" and so on. The kernel keeps the claim for as long as `claim` is open.
std::string claim_suffix(const std::string& block_token, Fd& claim) {
    for (int count = 1;; ++count) {
        const std::string suffix = count == 1 ? "" : fmt::format("-{}", count);
        claim = claim_name(fmt::format("pilot-{}{}", block_token, suffix));
        if (claim) return suffix;
    }
}

/// A name that no one can guess, under the TMPDIR of the setup lines or of the job.
Path stage_for(const wire::Briefing& briefing) {
    Path folder = value_of(unpack_environment(briefing.variables_after()), "TMPDIR");
    if (folder.empty()) folder = value_of(current_environment(), "TMPDIR");
    return (folder.is_absolute() ? folder : "/tmp") / ("pilot-stage-" + random_token());
}

}  // namespace

int be_node(const wire::Briefing& briefing, const std::string& name, const Path& connection_file,
            const Path& remote_shell) {
    const wire::BlockOptions& block = briefing.options();
    const NodeShare share = share_of_this_node(briefing, name);
    if (block.whole_nodes()) check_whole_node(Topology(), share.memory.has_value());
    Fd claim;
    const std::string suffix = claim_suffix(block.scratch_token(), claim);
    const std::set<int> limited =
        adopt_limits({briefing.limits().begin(), briefing.limits().end()});
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    return run_node({
        .name = share.name + suffix,
        .connection_file = connection_file,
        .pilot_directory = block.pilot_directory(),
        .workers = block.per_node() > 0 ? std::optional(block.per_node()) : std::nullopt,
        .granted_cores = share.cores,
        .granted_memory = share.memory,
        .block_nodes = briefing.nodes(),
        .scratch = "/dev/shm/pilot-" + block.scratch_token() + suffix,
        .stage = stage_for(briefing),
        .stage_cache = block.stage_cache(),
        .world_token = block.world_token(),
        .remote_shell = remote_shell,
        .lease = from_seconds(block.lease_seconds()),
        .warn_before = block.has_warn_before_seconds()
                           ? std::optional(from_seconds(block.warn_before_seconds()))
                           : std::nullopt,
        .deadline = briefing.has_deadline()
                        ? current_time() + from_seconds(briefing.deadline() - unix_time())
                        : kNever,
        .block_environment = unpack_environment(block.environment()),
        .setup = {.variables = {unpack_environment(briefing.variables_before()),
                                unpack_environment(briefing.variables_after())},
                  .limited = limited,
                  .umask = briefing.has_umask() ? std::optional(briefing.umask()) : std::nullopt},
    });
}

}  // namespace pilot
