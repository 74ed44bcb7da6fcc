#include "cli/private_pilot.h"

#include "bootstrap/block_plan.h"
#include "cli/lifecycle.h"
#include "cli/output/terminal.h"
#include "cli/output/wording.h"
#include "common/os/system.h"

namespace pilot {

PrivatePilot::PrivatePilot(const Path& home)
    : directory_{home / ("run-" + random_token().substr(0, 10))}, remote_(Target(directory_)) {
    make_private_directory(home);
    launch_coordinator(directory_, lifeline_.read.get());
}

PrivatePilot::~PrivatePilot() {
    try {
        end();
    } catch (const std::exception& error) {
        tell(error.what());
    }
}

bool PrivatePilot::start(wire::BlockSpec spec, const StopSignals& signals) try {
    remote_.interrupt_on(signals.descriptor());
    reach_site(spec, directory_);
    if (site_of(spec).pilot.max_blocks) {
        add_pool(remote_, spec, false);
        tell(fmt::format("running on blocks of site {}, in the private pilot {}", spec.site_name(),
                         directory_.root.native()));
        return true;
    }
    wire::BlockRow block = add_block(remote_, spec);
    const std::string job = block.scheduler_id();
    if (!spec.here() && !job.empty()) tell(fmt::format("waiting for job {} to start", job));
    block = await_workers(remote_, block, true);
    const bool is_over_ssh = site_of(spec).scheduler == "ssh" || spec.has_remote_install();
    const std::string without_job = is_over_ssh ? "over ssh" : "on this machine";
    tell(fmt::format("running {}, with {}, in the private pilot {}",
                     job.empty() ? without_job : "in job " + job, describe_workers(block),
                     directory_.root.native()));
    return true;
} catch (const Interrupted&) {
    return false;
}

void PrivatePilot::end() {
    remote_.interrupt_on(-1);
    wire::Request everything;
    const wire::Counts counts = await_tasks(remote_, everything, Time()).counts();
    stop_pilot(remote_, wire::Request::Stop::KEEP);
    if (is_kept_ && total_of(counts) == counts.succeeded()) return;
    if (total_of(counts) <= 1 || counts.succeeded() == total_of(counts)) {
        std::filesystem::remove_all(directory_.root);
        return;
    }
    const std::string retry =
        fmt::format("pilot retry{} all --state failed --state cancelled\n", remote_.as_option());
    tell(
        fmt::format("the results are kept: see `pilot tasks{0} all`. To go on:\n"
                    "{1}\n{2}pilot stop{0} --drain",
                    remote_.as_option(), start_command_for(remote_),
                    counts.failed() + counts.cancelled() > 0 ? retry : ""));
}

}  // namespace pilot
