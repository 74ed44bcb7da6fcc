#include "coordinator/core/dispatch/queue.h"

namespace pilot::core {
namespace {

void join_lane(Queue::Level& level, std::set<JobId>& lane, JobId job) {
    if (!lane.empty()) level.heads.erase(*lane.begin());
    lane.insert(job);
    level.heads.insert(*lane.begin());
}

void leave_lane(Queue::Level& level, Queue::Lanes::iterator lane, JobId job) {
    level.heads.erase(job);
    lane->second.erase(job);
    if (lane->second.empty()) {
        level.lanes.erase(lane);
    } else {
        level.heads.insert(*lane->second.begin());
    }
}

}  // namespace

void Queue::push(const JobRules& rules, JobId job, Range tasks) {
    if (tasks.empty()) return;
    Level& level = levels_[rules.priority];
    Entry& entry = level.jobs[job];
    if (entry.tasks.empty()) {
        entry.lane =
            level.lanes.try_emplace({rules.shape, rules.time_limit, rules.signal_lead}).first;
        join_lane(level, entry.lane->second, job);
    }
    entry.tasks.insert(tasks);
    level.size += tasks.size();
}

std::vector<Range> Queue::extract(std::int32_t priority, JobId job, Range tasks) {
    const auto found = levels_.find(priority);
    if (found == levels_.end()) return {};
    Level& level = found->second;
    const auto entry = level.jobs.find(job);
    if (entry == level.jobs.end()) return {};

    std::vector<Range> taken = entry->second.tasks.extract(tasks);
    for (const Range& range : taken) level.size -= range.size();
    if (entry->second.tasks.empty()) {
        leave_lane(level, entry->second.lane, job);
        level.jobs.erase(entry);
    }
    if (level.size == 0) levels_.erase(found);
    return taken;
}

std::optional<QueueKey> Queue::head_after(std::optional<QueueKey> place) const {
    for (auto level = place ? levels_.lower_bound(place->priority) : levels_.begin();
         level != levels_.end(); ++level) {
        const auto& heads = level->second.heads;
        const auto next = place && place->priority == level->first ? heads.upper_bound(place->job)
                                                                   : heads.begin();
        if (next != heads.end()) return QueueKey{level->first, *next};
    }
    return std::nullopt;
}

bool Queue::contains(std::int32_t priority, TaskId task) const {
    return front({priority, task.job}) &&
           levels_.at(priority).jobs.at(task.job).tasks.contains(task.position);
}

std::optional<Position> Queue::front(QueueKey job) const {
    const auto level = levels_.find(job.priority);
    if (level == levels_.end() || !level->second.jobs.contains(job.job)) return std::nullopt;
    return level->second.jobs.at(job.job).tasks.front().begin;
}

}  // namespace pilot::core
