// Questions that several commands ask.
#pragma once

#include <vector>

#include "cli/pilot_client.h"
#include "client/selector.h"

namespace pilot {

struct Overview {
    wire::Reply blocks;       // the first page, but for its jobs
    std::string coordinator;  // a sentence
    std::vector<wire::JobRow> jobs;
};

/// All blocks, and the selected jobs.
Overview survey(PilotClient& pilot, wire::Request selection);

/// The first `count` selected tasks that are in a state.
std::vector<wire::TaskRow> first_tasks(PilotClient& pilot, wire::Request selection,
                                       wire::TaskState state, std::uint64_t count);

}  // namespace pilot
