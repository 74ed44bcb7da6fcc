#include "cli/commands.h"
#include "cli/json_rows.h"
#include "cli/lifecycle.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "common/system.h"

namespace pilot::commands {
namespace {

constexpr int kExitTimeout = 124;

void show_first_failures(Remote& pilot, wire::Request request, std::uint64_t failed) {
    request.mutable_tasks()->add_states(wire::FAILED);
    for (std::uint64_t left = std::min<std::uint64_t>(failed, kFailuresShown); left > 0;) {
        const wire::Reply reply = pilot.ask(request);
        for (auto task = reply.tasks().begin(); task != reply.tasks().end() && left > 0;
             ++task, --left) {
            tell(describe_failure(*task, kTailLinesShown));
        }
        if (!reply.has_next()) return;
        *request.mutable_cursor() = reply.next();
    }
}

}  // namespace

int wait(Options& options) {
    const Target target(options);
    wire::Request request;
    Time deadline = kNever;
    bool as_json = false;
    add_selectors(options, 1, Options::kAnyNumber, request);
    options.value(
        "--timeout", "T", "Give up after T, with status 124",
        [&](const std::string& timeout) { deadline = current_time() + parse_duration(timeout); });
    options.flag("--json", "Print the count of tasks in each state, as JSON", as_json);
    options.parse();

    Remote pilot(target);
    const wire::Reply reply = await_tasks(pilot, request, deadline);
    const wire::Counts& counts = reply.counts();
    if (as_json) print(json_line(json_of(counts)));
    refuse_if_stranded(reply, pilot);
    if (unfinished_of(counts) > 0) {
        tell("timed out: " + describe(counts));
        return kExitTimeout;
    }
    if (counts.succeeded() == total_of(counts)) return 0;
    show_first_failures(pilot, request, counts.failed());
    tell(describe(counts));
    return 1;
}

}  // namespace pilot::commands
