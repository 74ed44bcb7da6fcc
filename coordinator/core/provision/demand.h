// What the dispatcher can tell the autoscaler.
#pragma once

#include "coordinator/core/model.h"

namespace pilot::core {

/// The unfinished tasks of one job, or of several that are alike.
struct Demand {
    Shape shape;
    Duration time_limit{};  // 0: none
    std::uint64_t waiting = 0;
    std::uint64_t running = 0;
    Duration usual{};  // the best guess at one task's time
    /// The most that one should take. Nothing while `usual` is merely a lower bound.
    std::optional<Duration> longest;
};

/// The nodes of one block that have joined, and are not leaving.
struct BlockUse {
    std::uint32_t nodes = 0;
    Capacity capacity;  // of one
    Time deadline = kNever;
    bool is_busy = false;
    std::uint64_t busy_workers = 0;
    std::uint64_t grants = 0;  // changes whenever it has been given work
};

}  // namespace pilot::core
