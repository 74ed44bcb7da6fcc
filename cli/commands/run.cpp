#include "cli/block_options.h"
#include "cli/commands.h"
#include "cli/private_pilot.h"
#include "cli/spectator.h"
#include "cli/task_options.h"

namespace pilot::commands {

int run(Options& options) {
    const Target target(options);
    const TaskOptions task_options(options);
    const BlockOptions block_options(options);
    options.parse();
    wire::Request submission = task_options.request();

    if (!block_options.any_given()) {
        Remote pilot(target);
        const auto owner = pilot.owner();
        if (!target.connection_file().empty() || (owner && !owner->released)) {
            const StopSignals signals;
            return submit_and_watch(pilot, std::move(submission), signals);
        }
    }
    const wire::BlockSpec spec = block_options.spec();
    const StopSignals signals;
    PrivatePilot pilot(target.home_of_private_pilots());
    if (!pilot.start(spec, signals)) return signals.exit_status();
    return submit_and_watch(pilot.remote(), std::move(submission), signals);
}

}  // namespace pilot::commands
