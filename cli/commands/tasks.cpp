#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/remote.h"
#include "cli/wording.h"
#include "common/text.h"

namespace pilot::commands {
namespace {

/// The cause, and the last line of the task's stderr.
std::string reason_of(const wire::TaskRow& task) {
    std::string_view tail =
        task.state() == wire::CANCELLED ? std::string_view() : task.outcome().stderr_tail();
    tail = tail.substr(0, tail.find_last_not_of("-=* \r\n") + 1);  // a ruler says nothing
    const std::string last_words = last_lines(tail, 1);
    return cause_of(task) + (last_words.empty() ? "" : ": " + last_words);
}

Json task_as_json(const wire::TaskRow& task) {
    const wire::Outcome& outcome = task.outcome();
    const bool has_ended = outcome.ended() > 0;
    return {{"job", task.job()},
            {"task", task.task()},
            {"state", name_of(task.state())},
            {"exit_code", value_if(outcome.has_exit_code(), outcome.exit_code())},
            {"signal", value_if(outcome.has_signal(), outcome.signal())},
            {"reason", text_or_null(reason_of(task))},
            {"attempts", task.attempts()},
            {"node", text_or_null(task.node())},
            {"started", value_if(outcome.started() > 0, outcome.started())},
            {"ended", value_if(has_ended, outcome.ended())},
            {"cpu_seconds", value_if(has_ended, outcome.cpu_seconds())},
            {"max_rss_bytes", value_if(has_ended, outcome.max_rss_bytes())},
            {"stderr_tail", text_or_null(outcome.stderr_tail())}};
}

Table::Row row_of(const wire::TaskRow& task) {
    const wire::Outcome& outcome = task.outcome();
    return {fmt::format("{}.{}", task.job(), task.task()),
            name_of(task.state()),
            std::to_string(task.attempts()),
            task.node(),
            outcome.ended() > 0 ? fmt::format("{:.3f}", outcome.ended() - outcome.started()) : "",
            reason_of(task)};
}

}  // namespace

int tasks(Options& options) {
    const Target target(options);
    wire::Request request;
    wire::Request::Tasks& filter = *request.mutable_tasks();
    add_selectors(options, 1, Options::kAnyNumber, request);
    options.list("--state", "STATE", "Only tasks in this state; repeats",
                 [&](const std::string& state) { filter.add_states(parse_task_state(state)); });
    Listing listing(options, {"TASK", "STATE", "ATTEMPTS", "NODE", "SECONDS", "REASON"});
    options.parse();

    Remote(target).for_each_page(request, [&](const wire::Reply& reply) {
        for (const wire::TaskRow& task : reply.tasks())
            listing.add([&] { return task_as_json(task); }, [&] { return row_of(task); });
        listing.flush();
    });
    return 0;
}

}  // namespace pilot::commands
