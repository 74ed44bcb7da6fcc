// Jobs that wait for others. Their tasks lie in a queue of their own, which nothing is taken from.
#include <algorithm>

#include "coordinator/core/dispatcher.h"

namespace pilot::core {

void Dispatcher::await(JobId id, const Backlog& backlog) {
    Job& job = jobs_.at(id);
    const std::uint64_t round = job.round = ++last_round_;
    std::uint64_t blockers = 0;
    bool is_hopeless = backlog.is_hopeless;
    for (const auto& [on, needs_success] : backlog.after) {
        const Range tasks = on.position == kWholeJob ? Range::everything() : Range::of(on.position);
        is_hopeless |= needs_success && std::ranges::any_of(setbacks_, [&](const Ending& setback) {
                           return setback.job == on.job && setback.tasks.begin < tasks.end &&
                                  tasks.begin < setback.tasks.end;
                       });
        if (!is_unfinished(on)) continue;
        ++blockers;
        watchers_.emplace(on, Watcher{id, round, needs_success});
    }
    set_blockers(id, blockers + (is_hopeless ? 1 : 0));
    if (is_hopeless) cancel(id, Range::everything(), CancelCause::kDependency);
}

void Dispatcher::rebind(const Backlog& backlog) {
    const auto job = jobs_.find(backlog.job);
    if (job != jobs_.end() && job->second.blockers > 0) await(backlog.job, backlog);
}

bool Dispatcher::is_unfinished(TaskId task) const {
    const auto found = jobs_.find(task.job);
    if (found == jobs_.end()) return false;
    const Job& job = found->second;
    if (task.position == kWholeJob) return job.unfinished > 0;
    const auto waits_in = [&](const Queue* queue) {
        return queue->contains(job.rules.priority, task);
    };
    return gangs_.contains(task) ||
           std::ranges::any_of(std::array{&queue_, &gang_queue_, &blocked_}, waits_in) ||
           std::ranges::any_of(job.holders, [&](NodeId node) {
               return nodes_.at(node).tasks.at(task.job).contains(task.position);
           });
}

void Dispatcher::set_blockers(JobId id, std::uint64_t count) {
    Job& job = jobs_.at(id);
    Queue& before = queue_of(job);
    job.blockers = count;
    if (count == 0) effects_.records.emplace_back(record::Released{id});
    if (&queue_of(job) == &before) return;
    for (const Range& tasks : before.extract(job.rules.priority, id, Range::everything()))
        queue_of(job).push(job.rules, id, tasks);
    if (count == 0) recall_below(job.rules.priority);
}

// A cancellation adds to the endings, so a chain of any length is dealt with here at once.
void Dispatcher::tell_watchers() {
    for (; !endings_.empty(); endings_.pop_front()) {
        const Ending ending = endings_.front();
        const auto tell = [&](Position from, Position to, bool is_over) {
            for (auto next = watchers_.lower_bound({ending.job, from});
                 next != watchers_.end() && next->first.job == ending.job &&
                 next->first.position <= to;) {
                const Watcher watcher = next->second;
                const bool is_let_down = watcher.needs_success && !ending.is_success;
                next = is_over || is_let_down ? watchers_.erase(next) : std::next(next);
                const auto job = jobs_.find(watcher.job);
                if (job == jobs_.end() || job->second.round != watcher.round) continue;
                if (is_let_down) {
                    cancel(watcher.job, Range::everything(), CancelCause::kDependency);
                } else if (is_over) {
                    set_blockers(watcher.job, job->second.blockers - 1);
                }
            }
        };
        tell(ending.tasks.begin, ending.tasks.end - 1, true);
        if (ending.is_last || !ending.is_success) tell(kWholeJob, kWholeJob, ending.is_last);
    }
}

void Dispatcher::setbacks_stored(std::size_t count) {
    setbacks_.erase(setbacks_.begin(), setbacks_.begin() + static_cast<std::ptrdiff_t>(count));
}

bool Dispatcher::is_held_up_by(const std::function<bool(TaskId)>& waits) const {
    bool has_any = false;
    for (const auto& [id, node] : nodes_) {
        for (const auto& [task, run] : node.running) {
            if (!waits(task)) return false;
            has_any = true;
        }
    }
    for (const auto& [task, live] : gangs_) {
        if (jobs_.at(task.job).rules.visit) continue;
        if (!waits(task)) return false;
        has_any = true;
    }
    return has_any && (with_idle_workers_.empty() || !gang_queue_.empty());
}

}  // namespace pilot::core
