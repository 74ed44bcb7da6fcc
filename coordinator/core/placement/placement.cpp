// Who gets the waiting tasks. Idle workers come first. Beyond that, a node that finishes tasks
// quickly is granted more ahead of need, and gives them back when they are wanted elsewhere.
#include <algorithm>
#include <limits>
#include <utility>

#include "common/size.h"
#include "coordinator/core/dispatch/dispatcher.h"

namespace pilot::core {
namespace {

/// A node holds this much work ahead: several times a paced report, a commit and the way back.
constexpr double kSecondsAhead = 0.2;
constexpr double kMaxAheadPerWorker = 512;
/// More would only wait for the journal.
constexpr double kMaxAheadInAll = 200'000;
/// Nothing more is granted ahead to a node that holds so much in lines, or in job definitions.
constexpr std::uint64_t kMaxBytesAhead = 16 * kMiB;
/// How many jobs a node with failures may pass over, before it looks at the lanes' heads alone.
constexpr int kMaxJobsSkipped = 64;

}  // namespace

std::uint64_t Dispatcher::window(const Node& node) const {
    if (node.reserved.workers > 0)
        return 0;  // a task that waits there could take a reserved worker
    const std::uint64_t workers = node.plain_workers();
    if (!node.health.is_proven() || !node.mean_task_seconds) return workers;
    const double per_worker =
        std::min({kSecondsAhead / std::max(*node.mean_task_seconds, 1e-9), kMaxAheadPerWorker,
                  kMaxAheadInAll / static_cast<double>(workers_)});
    return workers + static_cast<std::uint64_t>(per_worker * static_cast<double>(workers));
}

void Dispatcher::place(Time now) {
    place_guests(now);
    place_suspects(now);
    if (std::exchange(plain_tasks_turn_, false)) {
        const std::optional<QueueKey> plain = most_urgent_plain_job(now);
        if (plain && (!reservation_ || plain->job < reservation_->job)) {
            reserve(std::nullopt);
            fill_idle_workers(now);
        }
    }
    place_gangs(now);
    if (most_urgent_plain_job(now)) {
        fill_idle_workers(now);
        backfill_plain_tasks(now);
        prefetch(now);
    }
    rebalance(now);
}

bool Dispatcher::fits(const JobRules& rules, const Node& node, Time now) {
    return rules.ends_by(node.traits.deadline, now);
}

std::optional<Dispatcher::Choice> Dispatcher::choose(NodeId id, Time now) const {
    const Node& node = nodes_.at(id);
    if (has_clean_record(node, now))
        return choose([&](const JobRules& rules) { return fits(rules, node, now); });
    for (const auto& [priority, level] : queue_.levels()) {
        std::set<JobId> candidates = level.heads;
        auto next = level.jobs.begin();
        for (int count = 0; count < kMaxJobsSkipped && next != level.jobs.end(); ++count, ++next)
            candidates.insert(next->first);
        for (const JobId job : candidates) {
            if (!fits(jobs_.at(job).rules, node, now)) continue;
            if (const auto tasks = offer(id, job, level.jobs.at(job).tasks, now))
                return Choice{job, *tasks, level.size};
        }
    }
    return std::nullopt;
}

std::optional<Dispatcher::Choice> Dispatcher::choose(
    const std::function<bool(const JobRules&)>& will_do) const {
    for (const auto& [priority, level] : queue_.levels()) {
        for (const JobId job : level.heads) {
            if (will_do(jobs_.at(job).rules))
                return Choice{job, level.jobs.at(job).tasks.front(), level.size};
        }
    }
    return std::nullopt;
}

std::uint64_t Dispatcher::grant(NodeId id, const Choice& choice, std::uint64_t most) {
    const Job& job = jobs_.at(choice.job);
    // One grant has one attempt number.
    const Position first = choice.front.begin;
    const std::uint32_t attempts = job.history.at(first).attempts;
    const Range tasks{first,
                      std::min({first + most, choice.front.end, job.history.end_of_run(first)})};
    dequeue(choice.job, tasks);
    hold(id, choice.job, tasks);
    effects_.records.emplace_back(record::Granted{choice.job, tasks, id, CancelCause::kNone});
    effects_.orders.push_back({id, order::Grant{choice.job, tasks, attempts + 1}});
    return tasks.size();
}

// Ailing nodes come last, so that no task is risked on one while a sound worker is idle.
void Dispatcher::fill_idle_workers(Time now) {
    for (const bool is_ailing : {false, true}) {
        const std::set<NodeId>& candidates = is_ailing ? ailing_ : with_idle_workers_;
        for (auto next = candidates.begin(); next != candidates.end() && !queue_.empty();) {
            const NodeId id = *next++;
            Node& node = nodes_.at(id);
            while (node.health.is_ailing() == is_ailing && node.takes_work() &&
                   node.idle_workers() > 0) {
                const auto choice = choose(id, now);
                if (!choice) break;
                note_trial(node, jobs_.at(choice->job).rules, now);
                grant(id, *choice, node.idle_workers());
            }
        }
    }
}

std::uint64_t Dispatcher::room_in_bytes(const Node& node, JobId job) const {
    const JobRules& rules = jobs_.at(job).rules;
    if (!node.tasks.contains(job) && node.job_bytes + rules.job_bytes > kMaxBytesAhead) return 0;
    if (rules.task_bytes == 0) return std::numeric_limits<std::uint64_t>::max();
    return (kMaxBytesAhead - std::min(kMaxBytesAhead, node.task_bytes)) / rules.task_bytes;
}

void Dispatcher::prefetch(Time now) {
    for (auto next = with_room_.begin(); next != with_room_.end() && !queue_.empty();) {
        const NodeId id = *next++;
        const Node& node = nodes_.at(id);
        auto choice = choose(id, now);
        if (!choice || node.recalling) continue;
        // No more than its share, so that the last tasks and the urgent few wait here for whichever
        // worker is free first, and not behind another task.
        const std::int32_t priority = jobs_.at(choice->job).rules.priority;
        const std::uint64_t share =
            choice->equally_urgent * node.traits.capacity.total.workers / workers_;
        if (share == 0) return;
        std::uint64_t room = std::min(std::max(window(node), node.held) - node.held, share);
        for (; room > 0 && choice && jobs_.at(choice->job).rules.priority == priority;
             choice = choose(id, now)) {
            const std::uint64_t most = std::min(room, room_in_bytes(node, choice->job));
            if (most == 0) break;
            room -= grant(id, *choice, most);
        }
    }
}

void Dispatcher::rebalance(Time now) {
    if (with_idle_workers_.empty()) return;
    const auto is_wanted = [&](const auto& held) {
        const JobRules& rules = jobs_.at(held.first).rules;
        return std::ranges::any_of(with_idle_workers_, [&](NodeId idle) {
            return fits(rules, nodes_.at(idle), now) && !avoids(rules, nodes_.at(idle), now);
        });
    };
    for (const NodeId id : holding_ahead_) {
        const Node& node = nodes_.at(id);
        // The newest tasks come back first. Asking for any that no idle node can run would never
        // end.
        if (!node.recalling && std::ranges::all_of(node.tasks, is_wanted))
            recall(id, (node.prefetched() + 1) / 2);
    }
}

void Dispatcher::recall_below(std::int32_t priority) {
    if (priority <= lowest_priority_) return;
    const auto is_less_urgent = [&](const auto& held) {
        return jobs_.at(held.first).rules.priority < priority;
    };
    for (const NodeId id : holding_ahead_) {
        const Node& node = nodes_.at(id);
        if (std::ranges::any_of(node.tasks, is_less_urgent)) recall(id, node.held);
    }
}

void Dispatcher::recall(NodeId id, std::uint64_t count) {
    nodes_.at(id).recalling = true;
    effects_.orders.push_back({id, order::Recall{count}});
}

}  // namespace pilot::core
