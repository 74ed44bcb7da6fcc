#include "cli/commands.h"
#include "cli/remote.h"
#include "cli/task_options.h"
#include "cli/terminal.h"

namespace pilot::commands {

int submit(Options& options) {
    const Target target(options);
    bool as_json = false;
    options.flag("--json", "Print JSON", as_json);
    const TaskOptions task_options(options);
    options.parse();

    wire::Request request = task_options.request();
    const JobId job = Remote(target).ask(request).created();
    print(as_json ? fmt::format("{{\"job\":{}}}\n", job) : fmt::format("{}\n", job));
    return 0;
}

}  // namespace pilot::commands
