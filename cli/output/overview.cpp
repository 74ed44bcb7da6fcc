#include "cli/output/overview.h"

#include "common/text.h"

namespace pilot {
namespace {

std::string describe_coordinator(const wire::Reply& reply, const PilotClient& pilot) {
    if (reply.has_coordinator()) {
        const wire::CoordinatorRow& row = reply.coordinator();
        return printable(fmt::format("The coordinator runs on {}, with pid {}, at {}.", row.host(),
                                     row.pid(), row.endpoint()));
    }
    const auto owner = pilot.owner();
    return owner && owner->released ? "The pilot is stopped."
                                    : "The coordinator has died; this is what it last knew. `pilot "
                                      "resume` starts it again.";
}

}  // namespace

Overview survey(PilotClient& pilot, wire::Request selection) {
    selection.mutable_jobs()->set_with_blocks(true);
    Overview overview;
    pilot.for_each_page(std::move(selection), [&](const wire::Reply& reply) {
        if (overview.jobs.empty()) overview.blocks = reply;
        overview.jobs.insert(overview.jobs.end(), reply.jobs().begin(), reply.jobs().end());
    });
    overview.blocks.clear_jobs();
    overview.coordinator = describe_coordinator(overview.blocks, pilot);
    return overview;
}

std::vector<wire::TaskRow> first_tasks(PilotClient& pilot, wire::Request selection,
                                       wire::TaskState state, std::uint64_t count) {
    std::vector<wire::TaskRow> tasks;
    selection.mutable_tasks()->add_states(state);
    while (tasks.size() < count) {
        const wire::Reply reply = pilot.ask(selection);
        tasks.insert(tasks.end(), reply.tasks().begin(), reply.tasks().end());
        if (!reply.has_next()) break;
        *selection.mutable_cursor() = reply.next();
    }
    tasks.resize(std::min<std::size_t>(tasks.size(), count));
    return tasks;
}

}  // namespace pilot
