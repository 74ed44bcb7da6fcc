// Nodes on which tasks keep failing. Such a node fails fast, so it would be first in line for
// every task. It is held back only from jobs that a sound node is running, so a job that fails
// everywhere goes on at full speed; and it is tried again from time to time.
#include <algorithm>
#include <utility>

#include "coordinator/core/dispatcher.h"

namespace pilot::core {
namespace {

constexpr Duration kLongestPause = 5min;
constexpr Duration kSteady = 10s;
/// How long a retry waits for another node than the one that it failed on.
constexpr Duration kRetryPatience = 10s;

}  // namespace

void Dispatcher::note_result(NodeId id, TaskId task, const Outcome& outcome) {
    if (!has_node(id) || outcome.interruption != Interruption::kNone) return;
    Node& node = nodes_.at(id);
    Job& job = jobs_.at(task.job);
    if (job.rules.visit) return;
    if (outcome.is_success()) {
        acquit(id);
        for (const NodeId other : ailing_) {
            Health& health = nodes_.at(other).health;
            if (health.last_job == task.job && !std::exchange(health.is_named, true))
                effects_.records.emplace_back(record::SetAside{other, true});
        }
    } else {
        Health& health = node.health;
        // What another job did here says nothing, unless that job has succeeded elsewhere.
        if (health.last_job != task.job && !health.is_named) {
            health = {.has_succeeded = health.has_succeeded};
            ailing_.erase(id);
        }
        ++health.failures;
        health.last_job = task.job;
        if (job.rules.retries > 0) job.failed_on[task.position] = {id, node.heard};
        if (health.is_ailing() && node.heard >= health.probe_at) {
            health.pause = std::min(health.pause * 2, kLongestPause);
            health.probe_at = node.heard + health.pause;
        }
        if (health.is_ailing() && ailing_.insert(id).second && node.held_ahead() > 0)
            recall(id, node.held);
    }
    classify(id);
}

void Dispatcher::acquit(NodeId id) {
    Health& health = nodes_.at(id).health;
    if (health.is_named) effects_.records.emplace_back(record::SetAside{id, false});
    health = {.has_succeeded = true};
    ailing_.erase(id);
    classify(id);
}

// A node that keeps a task running is at least not eating the queue.
void Dispatcher::acquit_steady_nodes(Time now) {
    for (const NodeId id : std::set(ailing_)) {
        const Node& node = nodes_.at(id);
        const auto is_steady = [&](Time since) { return now - since >= kSteady; };
        if (std::ranges::any_of(node.running, is_steady,
                                [](const auto& run) { return run.second.since; }) ||
            std::ranges::any_of(node.parts, is_steady,
                                [&](TaskId task) { return gangs_.at(task).since; })) {
            acquit(id);
        }
    }
}

bool Dispatcher::shuns(const Node& node, JobId job) const {
    if (!node.health.is_ailing() || (node.health.last_job != job && !node.health.is_named))
        return false;
    const auto is_sound = [&](NodeId other) {
        return has_node(other) && nodes_.at(other).takes_work() &&
               !nodes_.at(other).health.is_ailing();
    };
    const auto runs_on_sound_node = [&](TaskId task) {
        return is_sound(gang_of(task)->parts.front().node);
    };
    return std::ranges::any_of(jobs_.at(job).holders, is_sound) ||
           std::ranges::any_of(gangs_within(job, Range::everything()), runs_on_sound_node);
}

bool Dispatcher::will_try(NodeId id, TaskId task, Time now) const {
    const Node& node = nodes_.at(id);
    if (node.health.failures == 0) return true;
    const Job& job = jobs_.at(task.job);
    if (shuns(node, task.job)) {
        const bool is_empty = node.held == 0 && node.parts.empty();
        return now >= node.health.probe_at && is_empty && !job.history.contains(task.position);
    }
    const auto last = job.failed_on.find(task.position);
    if (last == job.failed_on.end() || last->second.first != id ||
        now >= last->second.second + kRetryPatience)
        return true;
    return std::ranges::none_of(nodes_, [&](const auto& other) {
        return other.first != id && other.second.takes_work() &&
               other.second.health.failures == 0 && fits(job.rules, other.second, now);
    });
}

std::optional<Range> Dispatcher::offer(NodeId id, JobId job, const RangeSet& waiting,
                                       Time now) const {
    const Node& node = nodes_.at(id);

    const bool is_shunned = shuns(node, job);
    if (is_shunned && (now < node.health.probe_at || node.held > 0)) return std::nullopt;
    // Only tasks that have run before are ever passed over, and those come first.
    for (auto position = waiting.first_from(0); position;
         position = waiting.first_from(*position + 1)) {
        if (!will_try(id, {job, *position}, now)) continue;
        Range tasks = Range::of(*position);
        while (!is_shunned && tasks.size() < window(node) && waiting.contains(tasks.end) &&
               will_try(id, {job, tasks.end}, now))
            ++tasks.end;
        return tasks;
    }
    return std::nullopt;
}

}  // namespace pilot::core
