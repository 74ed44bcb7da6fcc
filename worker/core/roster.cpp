#include "worker/core/roster.h"

#include <utility>

namespace pilot::node {

void Roster::grant(Task task, JobTerms terms) {
    if (closed_) return give_back(task.id);
    queue_.push_back({std::move(task), terms});
}

void Roster::recall(std::uint64_t count) {
    for (; count > 0 && queue_.size() > free_.size(); --count) {
        give_back(queue_.back().task.id);
        queue_.pop_back();
    }
}

std::vector<WorkerIndex> Roster::cancel(JobId job, Range tasks) {
    give_back(job, tasks);
    std::vector<WorkerIndex> running;
    for (WorkerIndex worker = 0; worker < workers_.size(); ++worker) {
        const std::optional<Task>& task = workers_[worker];
        if (task && task->id.job == job && tasks.contains(task->id.position))
            running.push_back(worker);
    }
    return running;
}

std::vector<WorkerIndex> Roster::close() {
    closed_ = true;
    for (const Waiting& waiting : std::exchange(queue_, {})) give_back(waiting.task.id);
    std::vector<WorkerIndex> running;
    for (WorkerIndex worker = 0; worker < workers_.size(); ++worker) {
        if (workers_[worker]) running.push_back(worker);
    }
    return running;
}

void Roster::worker_free(WorkerIndex worker, bool task_failed) {
    if (const auto task = std::exchange(workers_.at(worker), std::nullopt)) {
        --busy_;
        // The coordinator decides whether they still run, and must do so before they start.
        if (task_failed && terms_[worker].counts_failures)
            give_back(task->id.job, Range::everything());
    }
    free_.push_back(worker);
}

void Roster::worker_down(WorkerIndex worker) { std::erase(free_, worker); }

RosterEffects Roster::advance(Time now) {
    RosterEffects effects;
    for (; !queue_.empty() && !free_.empty(); queue_.pop_front()) {
        auto& [task, terms] = queue_.front();
        if (now + terms.time_limit > deadline_) {
            give_back(task.id);
            continue;
        }
        const WorkerIndex worker = free_.front();
        free_.pop_front();
        workers_[worker] = std::move(task);
        terms_[worker] = terms;
        ++busy_;
        effects.start.push_back(worker);
    }
    effects.returned = std::exchange(returned_, {});
    return effects;
}

TaskSets Roster::holdings() const {
    TaskSets held;
    for (const Waiting& waiting : queue_)
        held[waiting.task.id.job].insert(Range::of(waiting.task.id.position));
    for (const std::optional<Task>& task : workers_) {
        if (task) held[task->id.job].insert(Range::of(task->id.position));
    }
    return held;
}

void Roster::give_back(JobId job, Range tasks) {
    std::erase_if(queue_, [&](const Waiting& waiting) {
        const TaskId id = waiting.task.id;
        if (id.job != job || !tasks.contains(id.position)) return false;
        give_back(id);
        return true;
    });
}

}  // namespace pilot::node
