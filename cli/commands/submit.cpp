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

    wire::Request request = task_options.request(target);
    const wire::Reply reply = Remote(target).ask(request);
    const JobId job = reply.created();
    if (!reply.obstacle().empty())
        tell(fmt::format("job {} waits for another block: {}", job, reply.obstacle()));
    print(as_json ? fmt::format("{{\"job\":{}}}\n", job) : fmt::format("{}\n", job));
    return 0;
}

}  // namespace pilot::commands
