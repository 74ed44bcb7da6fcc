#pragma once

#include <functional>
#include <map>

#include "coordinator/core/model.h"

namespace pilot::core {

/// A job's place in a queue.
struct Urgency {
    std::int32_t priority;
    JobId job;
};

/// Waiting tasks: the highest priority first, then the oldest job, then the lowest position.
class Queue {
public:
    struct Level {
        std::map<JobId, RangeSet> jobs;  // none is empty
        std::uint64_t size = 0;
    };
    using Levels = std::map<std::int32_t, Level, std::greater<>>;

    void push(std::int32_t priority, JobId job, Range tasks);
    /// Removes those of the job's waiting tasks that lie within `tasks`, and returns them.
    std::vector<Range> extract(std::int32_t priority, JobId job, Range tasks);

    /// The first job that waits behind `place`, or the very first.
    std::optional<Urgency> after(std::optional<Urgency> place) const;
    /// The job's first waiting task.
    std::optional<Position> front(Urgency job) const;

    bool contains(std::int32_t priority, TaskId task) const;

    const Levels& levels() const { return levels_; }
    bool empty() const { return levels_.empty(); }

private:
    Levels levels_;  // none is empty
};

}  // namespace pilot::core
