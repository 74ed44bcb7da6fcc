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

std::optional<Urgency> Queue::after(std::optional<Urgency> place) const {
    for (auto level = place ? levels_.lower_bound(place->priority) : levels_.begin();
         level != levels_.end(); ++level) {
        const auto& jobs = level->second.jobs;
        const auto next =
            place && place->priority == level->first ? jobs.upper_bound(place->job) : jobs.begin();
        if (next != jobs.end()) return Urgency{level->first, next->first};
    }
    return std::nullopt;
}

bool Queue::contains(std::int32_t priority, TaskId task) const {
    return front({priority, task.job}) &&
           levels_.at(priority).jobs.at(task.job).contains(task.position);
}

std::optional<Position> Queue::front(Urgency job) const {
    const auto level = levels_.find(job.priority);
    if (level == levels_.end() || !level->second.jobs.contains(job.job)) return std::nullopt;
    return level->second.jobs.at(job.job).front().begin;
}

}  // namespace pilot::core
