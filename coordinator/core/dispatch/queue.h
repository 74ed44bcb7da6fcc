#pragma once

#include <functional>
#include <map>
#include <set>

#include "coordinator/core/model.h"

namespace pilot::core {

/// A job's place in a queue.
struct QueueKey {
    std::int32_t priority;
    JobId job;
};

/// Waiting tasks: the highest priority first, then the oldest job, then the lowest position.
///
/// Jobs that ask for the same form a lane. Where its head does not fit, none of them does, so
/// placement need look at the heads alone.
class Queue {
public:
    using Lanes = std::map<std::tuple<Shape, std::optional<Duration>, Duration>, std::set<JobId>>;

    struct Entry {
        RangeSet tasks;  // never empty
        Lanes::iterator lane;
    };
    struct Level {
        std::map<JobId, Entry> jobs;
        Lanes lanes;
        std::set<JobId> heads;
        std::uint64_t size = 0;
    };
    using Levels = std::map<std::int32_t, Level, std::greater<>>;

    void push(const JobRules& rules, JobId job, Range tasks);
    /// Removes those of the job's waiting tasks that lie within `tasks`, and returns them.
    std::vector<Range> extract(std::int32_t priority, JobId job, Range tasks);

    /// The first head of a lane behind `place`, or the very first job.
    std::optional<QueueKey> head_after(std::optional<QueueKey> place) const;
    /// The job's first waiting task.
    std::optional<Position> front(QueueKey job) const;

    bool contains(std::int32_t priority, TaskId task) const;

    const Levels& levels() const { return levels_; }
    bool empty() const { return levels_.empty(); }

private:
    Levels levels_;  // none is empty
};

}  // namespace pilot::core
