#include "worker/agent/core/local_queue.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace pilot::node {
namespace {

/// A worker's pipelined tasks are this much work, or one task that is no longer.
constexpr Duration kStock = 10ms;
constexpr std::size_t kMaxPipelined = 64;
constexpr std::size_t kMaxPipelinedBytes = 16 * kKiB;

}  // namespace

void LocalQueue::grant(Task task) {
    if (closed_) return give_back(task.id);
    queue_.push_back(std::move(task));
}

void LocalQueue::recall(std::uint64_t count) {
    for (; count > 0 && queue_.size() > free_.size(); --count) {
        give_back(queue_.back().id);
        queue_.pop_back();
    }
}

std::vector<Assignment> LocalQueue::cancel(JobId job, Range tasks) {
    give_back(job, tasks);
    std::vector<Assignment> concerned = assigned();
    std::erase_if(concerned, [&](const Assignment& each) {
        return each.task.id.job != job || !tasks.contains(each.task.id.position);
    });
    return concerned;
}

std::vector<Assignment> LocalQueue::close() {
    closed_ = true;
    for (const Task& task : std::exchange(queue_, {})) give_back(task.id);
    return assigned();
}

void LocalQueue::worker_up(WorkerIndex worker) {
    workers_.at(worker).is_up = true;
    if (!workers_[worker].is_booked) free_.push_back(worker);
}

void LocalQueue::book(WorkerIndex worker) {
    workers_.at(worker).is_booked = true;
    std::erase(free_, worker);
}

void LocalQueue::release(WorkerIndex worker) {
    workers_.at(worker).is_booked = false;
    if (workers_[worker].is_up) free_.push_back(worker);
}

void LocalQueue::worker_down(WorkerIndex worker) {
    workers_.at(worker).is_up = false;
    std::erase(free_, worker);
    declined(worker, workers_[worker].pipelined_tasks.size());
}

void LocalQueue::ended(WorkerIndex worker, bool failed, Duration taken) {
    Worker& config = workers_.at(worker);
    const Task task = std::exchange(config.task, std::nullopt).value();
    if (!config.pipelined_tasks.empty()) {
        config.task = std::move(config.pipelined_tasks.front());
        config.pipelined_tasks.pop_front();
    }
    config.last_taken = std::max<Duration>(taken, 1us);
    // The coordinator decides whether they still run, and must do so before they start.
    if (failed && task.terms.counts_failures) give_back(task.id.job, Range::everything());
    if (config.is_up && !config.task) free_.push_back(worker);
    if (taken < kStock) quick_.push_back(worker);
}

void LocalQueue::declined(WorkerIndex worker, std::size_t count) {
    for (auto& pipelined_tasks = workers_.at(worker).pipelined_tasks; count > 0; --count) {
        give_back(pipelined_tasks.at(0).id);
        pipelined_tasks.pop_front();
    }
}

Duration LocalQueue::slack() const {
    Duration least = kStock;
    for (const Worker& config : workers_) {
        if (config.pipelined_tasks.empty()) return 0s;
        least = std::min(least,
                         std::min(config.last_taken, kStock) * std::ssize(config.pipelined_tasks));
    }
    return least;
}

bool LocalQueue::may_follow(const Worker& config, Time now) const {
    const std::size_t count = config.pipelined_tasks.size() + 1;
    // The queue keeps as many for each other worker.
    if (is_paused_ || !config.is_up || !config.task || queue_.size() < count * workers_.size())
        return false;
    const Task& next = queue_.front();
    return count <= kMaxPipelined && std::cmp_less_equal(count, kStock / config.last_taken) &&
           !next.terms.counts_failures && next.line.size() <= kMaxPipelinedBytes &&
           now + next.terms.time_limit <= deadline_;
}

LocalQueueEffects LocalQueue::advance(Time now) {
    LocalQueueEffects effects;
    for (; !free_.empty() && !is_paused_; free_.pop_front()) {
        const std::optional<Task>& task = workers_[free_.front()].task = take_next(now);
        if (!task) break;
        effects.start.push_back({free_.front(), *task});
    }
    for (const WorkerIndex worker : std::exchange(quick_, {})) {
        for (Worker& config = workers_[worker]; may_follow(config, now);)
            effects.start.push_back(
                {worker, config.pipelined_tasks.emplace_back(take_next(now).value())});
    }
    effects.returned = std::exchange(returned_, {});
    return effects;
}

TaskSets LocalQueue::holdings() const {
    TaskSets held;
    for (const Task& task : queue_) held[task.id.job].insert(Range::of(task.id.position));
    for (const auto& [worker, task] : assigned())
        held[task.id.job].insert(Range::of(task.id.position));
    return held;
}

std::vector<Assignment> LocalQueue::assigned() const {
    std::vector<Assignment> all;
    for (WorkerIndex worker = 0; worker < workers_.size(); ++worker) {
        // From the last, so that each is called off before its turn can come.
        const Worker& config = workers_[worker];
        for (const Task& task : std::views::reverse(config.pipelined_tasks))
            all.push_back({worker, task});
        if (config.task) all.push_back({worker, *config.task});
    }
    return all;
}

std::optional<Task> LocalQueue::take_next(Time now) {
    while (!queue_.empty()) {
        Task task = std::move(queue_.front());
        queue_.pop_front();
        if (now + task.terms.time_limit <= deadline_) return task;
        give_back(task.id);
    }
    return std::nullopt;
}

void LocalQueue::give_back(JobId job, Range tasks) {
    std::erase_if(queue_, [&](const Task& task) {
        if (task.id.job != job || !tasks.contains(task.id.position)) return false;
        give_back(task.id);
        return true;
    });
}

}  // namespace pilot::node
