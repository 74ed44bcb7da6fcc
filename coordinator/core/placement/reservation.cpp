// The workers that are kept for the first gang that has to wait.
#include <algorithm>

#include "coordinator/core/dispatch/dispatcher.h"

namespace pilot::core {
namespace {

constexpr Duration kFirstReview = 1s;

}  // namespace

// A reservation may have fallen on a task that goes on for days, so it is reviewed. The gaps
// between reviews double, so that it cannot move for ever. Most are over before their first review,
// so only that looks at all nodes.
bool Dispatcher::reserve_for(JobId id, Time now) {
    const JobRules& rules = jobs_.at(id).rules;
    const bool stands =
        reservation_ && reservation_->job == id && rules.ends_by(reservation_->deadline, now);
    if (stands && now < reservation_->review_at) return true;

    std::vector<Gang::Part> parts =
        stands ? std::vector<Gang::Part>() : soonest_room(rules, true, now);
    if (parts.empty()) parts = soonest_room(rules, false, now);
    if (parts.empty()) return false;
    const Time since = stands ? reservation_->since : now;
    const Time review_at = now + std::max(now - since, kFirstReview);
    const auto wait_for = [&](const std::vector<Gang::Part>& those) {
        return free_at(those, &Release::likely, now) - now;
    };
    if (stands && wait_for(parts) * 2 >= wait_for(reservation_->parts)) {
        reservation_->review_at = review_at;
    } else {
        const Time start = free_at(parts, &Release::promised, now);
        reserve(Reservation{.job = id,
                            .parts = std::move(parts),
                            .start = start,
                            .since = since,
                            .review_at = review_at});
    }
    return true;
}

std::vector<Gang::Part> Dispatcher::soonest_room(const JobRules& rules, bool takes_sample,
                                                 Time now) const {
    std::vector<Gang::Part> soonest;
    Time soonest_time = kNever;
    for (const auto& entry : blocks_) {
        const BlockIndex& block = entry.second;
        if (!block.might_hold(rules, now)) continue;
        const RoomOn when_empty = [&](NodeId id) {
            return room_for(rules, nodes_.at(id), nodes_.at(id).traits.capacity.total, now);
        };
        const auto turn = static_cast<NodeId>(now.time_since_epoch() / 1us);
        const BlockIndex::Members candidates =
            takes_sample ? block.sample(rules.shape, turn, when_empty) : block.members();
        if (lay_on(rules.shape, block, candidates, when_empty).empty()) continue;

        std::unordered_map<NodeId, std::vector<Release>> ends;
        std::vector<Time> times{now};
        for (const auto& [name, id] : candidates) {
            for (const Release& release : ends[id] = releases(nodes_.at(id), now))
                times.push_back(release.likely);
        }
        std::ranges::sort(times);
        const auto room_by = [&](Time time) {
            return lay_on(rules.shape, block, candidates, [&](NodeId id) {
                Resources free = nodes_.at(id).traits.capacity.total;
                for (const Release& release : ends.at(id))
                    free = release.likely > time ? free - release.resources : free;
                return room_for(rules, nodes_.at(id), free, now);
            });
        };
        const Time time =
            *std::ranges::partition_point(times, [&](Time by) { return room_by(by).empty(); });
        if (time < soonest_time) soonest = room_by(soonest_time = time);
    }
    return soonest;
}

Time Dispatcher::free_at(const std::vector<Gang::Part>& parts, Time Release::* when,
                         Time now) const {
    Time latest = now;
    for (const Gang::Part& part : parts) {
        const Node& node = nodes_.at(part.node);
        std::vector<Release> ends = releases(node, now);
        std::ranges::sort(ends, {}, when);
        Resources free = node.free();
        for (auto next = ends.begin(); next != ends.end() && !free.covers(part.booked); ++next) {
            free = free + next->resources;
            latest = std::max(latest, (*next).*when);
        }
    }
    return latest;
}

std::vector<Dispatcher::Release> Dispatcher::releases(const Node& node, Time now) const {
    std::vector<Release> ends;
    const Duration usual = from_seconds(node.mean_task_seconds.value_or(0));
    const auto add = [&](JobId job, Time since, const Resources& resources, bool is_plain) {
        const std::optional<Duration> limit = jobs_.at(job).rules.time_limit;
        // One that is overdue, or like no other, is expected to go on as long again.
        const Duration age = now - since;
        const Duration guess = is_plain && age < usual * 3 / 2 ? usual - age : age;
        const Time promised = std::max(now, since + limit.value_or(0s));
        ends.push_back({.promised = promised,
                        .likely = limit ? promised : now + std::max<Duration>(guess, 1ms),
                        .resources = resources});
    };
    for (const TaskId task : node.parts) {
        const LiveGang& live = gangs_.at(task);
        for (const Gang::Part& part : live.gang.parts) {
            if (!part.is_done && &nodes_.at(part.node) == &node)
                add(task.job, live.since, part.booked, false);
        }
    }
    for (const auto& [task, run] : node.running) add(task.job, run.since, {.workers = 1}, true);
    // Tasks that have a worker, and of whose start there is no news yet.
    std::uint64_t unheard = std::min(node.held, node.plain_workers());
    unheard -= std::min<std::uint64_t>(unheard, node.running.size());
    for (const auto& [job, tasks] : node.tasks) {
        const auto running = std::distance(node.running.lower_bound({job, 0}),
                                           node.running.lower_bound({job + 1, 0}));
        const std::uint64_t count =
            std::min(unheard, tasks.size() - static_cast<std::uint64_t>(running));
        if (count > 0) add(job, now, {.workers = count}, true);
        unheard -= count;
    }
    return ends;
}

void Dispatcher::reserve(std::optional<Reservation> reservation) {
    const auto mark = [&](bool is_reserved) {
        if (!reservation_) return;
        for (const Gang::Part& part : reservation_->parts) {
            if (!has_node(part.node)) continue;
            Node& node = nodes_.at(part.node);
            node.reserved = is_reserved ? part.booked : Resources{};
            reservation_->deadline = std::min(reservation_->deadline, node.traits.deadline);
            reindex(part.node);
            if (is_reserved && node.prefetched() > 0) recall(part.node, node.held);
        }
    };
    mark(false);
    reservation_ = std::move(reservation);
    mark(true);
}

bool Dispatcher::ends_before_reservation(const JobRules& rules, Time now) const {
    return rules.time_limit && now + *rules.time_limit <= reservation_.value().start;
}

void Dispatcher::backfill_plain_tasks(Time now) {
    if (!reservation_ ||
        !choose([&](const JobRules& rules) { return ends_before_reservation(rules, now); }))
        return;
    for (const Gang::Part& part : reservation_->parts) {
        const Node& node = nodes_.at(part.node);
        if (queue_.empty()) return;
        while (node.free().workers > 0) {
            const auto choice = choose([&](const JobRules& rules) {
                return node.takes_work() && fits(rules, node, now) && !avoids(rules, node, now) &&
                       ends_before_reservation(rules, now);
            });
            if (!choice) break;
            grant(part.node, *choice, node.free().workers);
        }
    }
}

}  // namespace pilot::core
