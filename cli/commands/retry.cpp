#include "cli/commands.h"
#include "cli/options/target.h"
#include "cli/options/update_options.h"
#include "cli/output/terminal.h"
#include "cli/output/wording.h"
#include "client/job/list_file.h"
#include "common/os/system.h"
#include "common/text.h"

namespace pilot::commands {

int retry(Options& options) {
    const Target target(options);
    wire::Request request;
    wire::Request::Retry& filter = *request.mutable_retry();
    filter.set_token(random_token());
    bool as_json = false;
    add_selectors(options, 1, Options::kAnyNumber, request);
    options.list("--state", "STATE",
                 "Instead, tasks that are failed, cancelled or succeeded; repeats",
                 [&](const std::string& name) {
                     const wire::TaskState state = parse_task_state(name);
                     if (state == wire::WAITING || state == wire::RUNNING)
                         fail("a {} task has not ended, so it cannot be retried", name);
                     filter.add_states(state);
                 });
    options.flag("--json", "Print JSON", as_json);
    wire::Update changes;
    add_update_options(options, changes);
    options.parse();
    if (changes.ByteSizeLong() > 0) *filter.mutable_update() = changes;

    PilotClient pilot = target.client();
    for (const std::string& notice : changed_lists(pilot, request)) tell(notice);
    const wire::Reply reply = pilot.ask(request);
    const std::uint64_t count = reply.affected();
    if (count == 0 && !reply.obstacle().empty()) fail("nothing is queued: {}", reply.obstacle());
    if (as_json) {
        print(fmt::format("{{\"queued\":{}}}\n", count));
    } else {
        const std::string reason =
            count == 0 && filter.states().empty()
                ? "none has failed, and --state cancelled would choose those that were cancelled"
                : reply.obstacle();
        tell(fmt::format("queued {} again{}", counted(count, "task"),
                         reason.empty() ? "" : "; " + reason));
    }
    if (count == 0 && filter.has_update())
        tell("no option has changed; `pilot update` is for tasks that wait");
    tell_obstacles(reply);
    return 0;
}

}  // namespace pilot::commands
