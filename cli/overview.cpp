#include "cli/overview.h"

namespace pilot {

Overview survey(Remote& pilot, wire::Request selection) {
    wire::Request blocks;
    blocks.mutable_blocks();
    selection.mutable_jobs();
    Overview overview{.blocks = pilot.ask(blocks)};
    pilot.for_each_page(std::move(selection), [&](const wire::Reply& reply) {
        overview.jobs.insert(overview.jobs.end(), reply.jobs().begin(), reply.jobs().end());
    });
    return overview;
}

std::vector<wire::TaskRow> first_tasks(Remote& pilot, wire::Request selection,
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
