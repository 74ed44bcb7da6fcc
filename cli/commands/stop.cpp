#include "cli/commands.h"
#include "cli/lifecycle.h"
#include "cli/output/terminal.h"
#include "cli/output/wording.h"

namespace pilot::commands {
namespace {

using Stop = wire::Request::Stop;

void drain_and_stop(PilotClient& pilot) {
    wire::Request everything;
    while (true) {
        refuse_if_stranded(await_tasks(pilot, everything), pilot);
        try {
            return stop_pilot(pilot, Stop::REFUSE);
        } catch (const Error&) {
            // Someone may have submitted more at the last moment.
            if (unfinished_of(await_tasks(pilot, everything, Time()).counts()) == 0) throw;
        }
    }
}

}  // namespace

int stop(Options& options) {
    const Target target(options);
    bool drains = false;
    bool cancels = false;
    bool keeps = false;
    options.flag("--drain", "Finish all tasks first", drains);
    options.flag("--cancel", "Cancel unfinished tasks", cancels);
    options.flag("--keep", "Keep unfinished tasks for the next start", keeps);
    options.parse();
    if (drains ? cancels || keeps : cancels && keeps)
        fail("give only one of --drain, --cancel and --keep");

    PilotClient pilot(target);
    if (target.connection_file().empty()) {
        const auto owner = pilot.owner();
        if (!owner || (owner->released && !cancels)) {
            wire::Request everything;
            if (owner && drains) refuse_if_stranded(await_tasks(pilot, everything), pilot);
            tell(fmt::format("no pilot runs in {}", target.directory().root.native()));
            return 0;
        }
        // Only a coordinator can release the blocks of one that has died, or cancel kept tasks.
        launch_coordinator(target.directory());
    }
    if (drains) {
        drain_and_stop(pilot);
    } else if (cancels || keeps) {
        wire::Request blocks;
        blocks.mutable_blocks();
        if (keeps && !pilot.ask(blocks).trouble().empty())
            tell("results that the nodes could not store are dropped, and those tasks run again");
        stop_pilot(pilot, cancels ? Stop::CANCEL : Stop::KEEP);
    } else {
        stop_pilot(pilot, Stop::REFUSE);
    }
    return 0;
}

}  // namespace pilot::commands
