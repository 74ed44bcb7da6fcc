// The dispatcher's estimates of the work that is left.
#include <tuple>

#include "coordinator/core/dispatch/dispatcher.h"

namespace pilot::core {
namespace {

/// Beyond the oldest jobs, more of them would change no decision.
constexpr std::size_t kMaxJobsSurveyed = 20'000;
/// Until a task has shown otherwise.
constexpr Duration kFirstGuess = 1s;

/// How long tasks have been running.
struct Ages {
    std::int64_t count = 0;
    Duration sum{};

    void add(Time since, Time now) {
        ++count;
        sum += std::min<Duration>(now - since, 24h);  // a restart forgets when they began
    }
    /// A task is seen halfway through, on average.
    Duration implied() const { return count == 0 ? 0s : 2 * sum / count; }
};

}  // namespace

void Dispatcher::Timing::add(const Outcome& outcome) {
    was_cut |= outcome.interruption == Interruption::kLost ||
               outcome.interruption == Interruption::kEvicted;
    if (!outcome.is_success()) return;
    const Duration taken = from_seconds(std::clamp(outcome.ended - outcome.started, 0.0, 1e8));
    mean += (taken - mean) / std::min(++samples, 64);
    samples = std::min(samples, 64);
    longest = std::max(longest, taken);
}

std::vector<Demand> Dispatcher::demand(Time now) const {
    std::unordered_map<JobId, Ages> ages;
    Ages of_all;
    const auto note = [&](JobId job, Time since) {
        if (jobs_.at(job).rules.visit) return;
        ages[job].add(since, now);
        of_all.add(since, now);
    };
    for (const auto& [id, node] : nodes_) {
        for (const auto& [task, run] : node.running) note(task.job, run.since);
    }
    for (const auto& [task, live] : gangs_) note(task.job, live.since);

    std::map<std::tuple<Shape, Duration, Duration, std::optional<Duration>>, Demand> alike;
    std::size_t surveyed = 0;
    for (const auto& [id, job] : jobs_) {
        if (job.blockers > 0) continue;
        if (job.rules.visit || ++surveyed > kMaxJobsSurveyed) break;  // guests come last
        const Ages own = ages[id];
        Demand one{.shape = job.rules.shape, .time_limit = job.rules.time_needed()};
        if (job.timing.samples > 0) {
            one.usual = std::max(job.timing.mean, own.implied() / 2);
            if (!job.timing.was_cut)
                one.longest =
                    2 * std::max(job.timing.longest, own.implied()) + job.rules.signal_lead;
        } else {
            one.usual = job.rules.time_limit.value_or(
                std::max(kFirstGuess, (own.count > 0 ? own : of_all).implied()));
        }
        if (job.rules.time_limit) one.longest = job.rules.time_limit;
        Demand& sum = alike.try_emplace({one.shape, one.time_limit, one.usual, one.longest}, one)
                          .first->second;
        sum.running += static_cast<std::uint64_t>(own.count);
        sum.waiting += job.unfinished - static_cast<std::uint64_t>(own.count);
    }
    std::vector<Demand> all;
    all.reserve(alike.size());
    for (const auto& [kind, each] : alike) all.push_back(each);
    return all;
}

BlockUse Dispatcher::use_of(BlockId block) const {
    BlockUse use;
    if (!blocks_.contains(block)) return use;
    for (const auto& [name, id] : blocks_.at(block).members()) {
        const Node& node = nodes_.at(id);
        use.is_busy |= node.held > 0 || !node.parts.empty();
        use.busy_workers += node.traits.capacity.total.workers - node.free().workers;
        use.grants += node.grants;
        use.capacity = node.traits.capacity;
        use.deadline = std::min(use.deadline, node.traits.deadline);
        ++use.nodes;
    }
    return use;
}

}  // namespace pilot::core
