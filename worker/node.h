// What runs on each node of a block:
//
//     supervisor ─┬─ agent               the one connection to the coordinator
//                 ├─ worker 0 ── task    pinned, and the subreaper of its task
//                 └─ worker 1 ── task
#pragma once

#include <optional>

#include "common/duration.h"
#include "common/environment.h"
#include "common/file.h"

namespace pilot {

struct NodeSettings {
    std::string name;
    Path connection_file;
    std::string pilot_directory;
    std::optional<std::uint32_t> workers;  // unset: one per core
    std::optional<std::uint32_t> granted_cores;
    Duration lease{};
    Time deadline = kNever;  // when the allocation ends
    EnvironmentChange setup;
};

/// Makes this process the node's supervisor, and returns its exit status once the agent has left
/// and no task is left. The process must have no other thread.
int run_node(const NodeSettings& settings);

}  // namespace pilot
