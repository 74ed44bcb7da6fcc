// Jobs that wait for others. Their tasks lie in a queue of their own, which nothing is taken from.
//
// A dependency on a range of jobs costs the same for any size. It watches only the last unfinished
// job of the range, and moves on when that ends. An index of the ranges finds those whom a failure
// of any other concerns.
#include <algorithm>

#include "coordinator/core/dispatch/dispatcher.h"

namespace pilot::core {

void Dispatcher::await(JobId id, const JobSnapshot& snapshot) {
    Job& job = jobs_.at(id);
    const std::uint64_t round = job.round = ++last_round_;
    std::uint64_t blockers = 0;
    bool is_unsatisfiable = snapshot.is_unsatisfiable;
    needed_ranges_.remove(id);
    for (const Dependency& on : snapshot.after) {
        const auto concerns = [&](const Ending& uncommitted_failure) {
            return on.jobs.contains(uncommitted_failure.job) &&
                   (on.position == kWholeJob || uncommitted_failure.tasks.contains(on.position));
        };
        is_unsatisfiable |=
            on.needs_success && std::ranges::any_of(uncommitted_failures_, concerns);
        if (!watch({id, round, on})) continue;
        ++blockers;
        if (on.needs_success && on.position == kWholeJob) needed_ranges_.add(id, on.jobs);
    }
    set_blockers(id, blockers + (is_unsatisfiable ? 1 : 0));
    if (is_unsatisfiable) cancel(id, Range::everything(), CancelCause::kDependency);
}

bool Dispatcher::watch(const Watcher& watcher) {
    const Dependency& on = watcher.on;
    const auto first = jobs_.lower_bound(on.jobs.begin);
    for (auto job = jobs_.lower_bound(on.jobs.end); job != first;) {
        const TaskId task{(--job)->first, on.position};
        if (!is_unfinished(task)) continue;
        watchers_.emplace(task, watcher)->second.on.jobs.end = task.job + 1;
        return true;
    }
    return false;
}

void Dispatcher::rebind(const JobSnapshot& snapshot) {
    const auto job = jobs_.find(snapshot.job);
    if (job != jobs_.end() && job->second.blockers > 0) await(snapshot.job, snapshot);
}

bool Dispatcher::is_unfinished(TaskId task) const {
    const auto found = jobs_.find(task.job);
    if (found == jobs_.end()) return false;
    const Job& job = found->second;
    if (task.position == kWholeJob) return job.unfinished > 0;
    const auto waits_in = [&](const Queue* queue) {
        return queue->contains(job.rules.priority, task);
    };
    return gangs_.contains(task) || std::ranges::any_of(all_queues(*this), waits_in) ||
           std::ranges::any_of(job.holders, [&](NodeId node) {
               return nodes_.at(node).tasks.at(task.job).contains(task.position);
           });
}

void Dispatcher::set_blockers(JobId id, std::uint64_t count) {
    Job& job = jobs_.at(id);
    const bool was_blocked = job.blockers > 0;
    job.blockers = count;
    if (count == 0) {
        effects_.records.emplace_back(record::DependenciesMet{id});
        needed_ranges_.remove(id);
    }
    if (was_blocked == (count > 0)) return;
    for (const Range& tasks : dequeue(id, Range::everything()).ranges()) enqueue(id, tasks);
    if (count == 0) recall_below(job.rules.priority);
}

// All failures come first, or a job could be released by a success in a range that also holds a
// failure. A cancellation adds to the endings, so a chain of any length is dealt with at once.
void Dispatcher::tell_watchers() {
    std::vector<Ending> told;
    for (; !endings_.empty(); endings_.pop_front()) {
        told.push_back(endings_.front());
        if (!told.back().is_success) cancel_dependents(told.back());
    }
    for (const Ending& ending : told) unblock_dependents(ending);
}

void Dispatcher::cancel_dependents(const Ending& failure) {
    std::vector<JobId> dependents = needed_ranges_.dependents_of(failure.job);
    const auto end = watchers_.lower_bound({failure.job, failure.tasks.end});
    for (auto next = watchers_.lower_bound({failure.job, failure.tasks.begin}); next != end;
         ++next) {
        const Watcher& watcher = next->second;
        if (watcher.on.needs_success && jobs_.contains(watcher.job) &&
            jobs_.at(watcher.job).round == watcher.round)
            dependents.push_back(watcher.job);
    }
    for (const JobId dependent : dependents) {
        jobs_.at(dependent).round = 0;  // none of its watchers counts any more
        needed_ranges_.remove(dependent);
        cancel(dependent, Range::everything(), CancelCause::kDependency);
    }
}

void Dispatcher::unblock_dependents(const Ending& ending) {
    std::vector<Watcher> woken;
    const auto wake = [&](TaskId from, TaskId to) {
        const auto end = watchers_.lower_bound(to);
        for (auto next = watchers_.lower_bound(from); next != end; next = watchers_.erase(next))
            woken.push_back(next->second);
    };
    wake({ending.job, ending.tasks.begin}, {ending.job, ending.tasks.end});
    if (ending.is_last) wake({ending.job, kWholeJob}, {ending.job + 1, 0});
    for (const Watcher& watcher : woken) {
        const auto job = jobs_.find(watcher.job);
        if (job != jobs_.end() && job->second.round == watcher.round && !watch(watcher))
            set_blockers(watcher.job, job->second.blockers - 1);
    }
}

void Dispatcher::on_failures_committed(std::size_t count) {
    uncommitted_failures_.erase(uncommitted_failures_.begin(),
                                uncommitted_failures_.begin() + static_cast<std::ptrdiff_t>(count));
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
