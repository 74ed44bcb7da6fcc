#include "coordinator/core/queue.h"

namespace pilot::core {

void Queue::push(std::int32_t priority, JobId job, Range tasks) {
    if (tasks.empty()) return;
    Level& level = levels_[priority];
    level.jobs[job].insert(tasks);
    level.size += tasks.size();
}

std::vector<Range> Queue::extract(std::int32_t priority, JobId job, Range tasks) {
    const auto level = levels_.find(priority);
    if (level == levels_.end()) return {};
    const auto waiting = level->second.jobs.find(job);
    if (waiting == level->second.jobs.end()) return {};

    std::vector<Range> taken = waiting->second.extract(tasks);
    for (const Range& range : taken) level->second.size -= range.size();
    if (waiting->second.empty()) level->second.jobs.erase(waiting);
    if (level->second.size == 0) levels_.erase(level);
    return taken;
}

}  // namespace pilot::core
