#include "worker/core/roster.h"

#include <utility>

namespace pilot::node {

void Roster::grant(Task task) {
    if (closed_) return give_back(task.id);
    queue_.push_back(std::move(task));
}

void Roster::recall(std::uint64_t count) {
    for (; count > 0 && queue_.size() > free_.size(); --count) {
        give_back(queue_.back().id);
        queue_.pop_back();
    }
}

std::vector<Assignment> Roster::cancel(JobId job, Range tasks) {
    give_back(job, tasks);
    std::vector<Assignment> concerned = assigned();
    std::erase_if(concerned, [&](const Assignment& each) {
        return each.task.id.job != job || !tasks.contains(each.task.id.position);
    });
    return concerned;
}

std::vector<Assignment> Roster::close() {
    closed_ = true;
    for (const Task& task : std::exchange(queue_, {})) give_back(task.id);
    return assigned();
}

void Roster::worker_up(WorkerIndex worker) {
    workers_.at(worker).is_up = true;
    if (!workers_[worker].is_booked) free_.push_back(worker);
}

void Roster::book(WorkerIndex worker) {
    workers_.at(worker).is_booked = true;
    std::erase(free_, worker);
}

void Roster::release(WorkerIndex worker) {
    workers_.at(worker).is_booked = false;
    if (workers_[worker].is_up) free_.push_back(worker);
}

void Roster::worker_down(WorkerIndex worker) {
    workers_.at(worker).is_up = false;
    std::erase(free_, worker);
    declined(worker);
}

void Roster::ended(WorkerIndex worker, bool failed, bool was_short) {
    Worker& post = workers_.at(worker);
    const Task task = std::exchange(post.task, std::exchange(post.follower, std::nullopt)).value();
    // The coordinator decides whether they still run, and must do so before they start.
    if (failed && task.terms.counts_failures) give_back(task.id.job, Range::everything());
    if (post.is_up && !post.task) free_.push_back(worker);
    if (was_short) quick_.push_back(worker);
}

void Roster::declined(WorkerIndex worker) {
    if (const auto follower = std::exchange(workers_.at(worker).follower, std::nullopt))
        give_back(follower->id);
}

RosterEffects Roster::advance(Time now) {
    RosterEffects effects;
    for (; !free_.empty() && !is_paused_; free_.pop_front()) {
        const std::optional<Task>& task = workers_[free_.front()].task = take_next(now);
        if (!task) break;
        effects.start.push_back({free_.front(), *task});
    }
    for (const WorkerIndex worker : std::exchange(quick_, {})) {
        Worker& post = workers_[worker];
        if (is_paused_ || is_short_of_work() || !post.is_up || !post.task || post.follower)
            continue;
        const Task& next = queue_.front();
        if (next.id.job != post.task->id.job || next.terms.counts_failures ||
            now + next.terms.time_limit > deadline_)
            continue;
        post.follower = take_next(now);
        effects.start.push_back({worker, post.follower.value()});
    }
    effects.returned = std::exchange(returned_, {});
    return effects;
}

TaskSets Roster::holdings() const {
    TaskSets held;
    for (const Task& task : queue_) held[task.id.job].insert(Range::of(task.id.position));
    for (const auto& [worker, task] : assigned())
        held[task.id.job].insert(Range::of(task.id.position));
    return held;
}

std::vector<Assignment> Roster::assigned() const {
    std::vector<Assignment> all;
    for (WorkerIndex worker = 0; worker < workers_.size(); ++worker) {
        // A follower comes first, so that it is called off before its turn can come.
        for (const auto* const task : {&workers_[worker].follower, &workers_[worker].task}) {
            if (*task) all.push_back({worker, **task});
        }
    }
    return all;
}

std::optional<Task> Roster::take_next(Time now) {
    while (!queue_.empty()) {
        Task task = std::move(queue_.front());
        queue_.pop_front();
        if (now + task.terms.time_limit <= deadline_) return task;
        give_back(task.id);
    }
    return std::nullopt;
}

void Roster::give_back(JobId job, Range tasks) {
    std::erase_if(queue_, [&](const Task& task) {
        if (task.id.job != job || !tasks.contains(task.id.position)) return false;
        give_back(task.id);
        return true;
    });
}

}  // namespace pilot::node
