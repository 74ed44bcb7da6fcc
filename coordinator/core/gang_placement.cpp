// Where gangs go. A gang is placed only on what is free at that moment. The first one that has to
// wait gets a reservation, on which others may run only if they are sure to end in time.
//
// At equal priority a gang goes ahead of plain tasks, or a stream of those would starve it. In
// return they get the first turn at its workers when it ends.
#include <algorithm>

#include "coordinator/core/dispatcher.h"
#include "coordinator/core/layout.h"

namespace pilot::core {
namespace {

/// How many jobs behind a reservation are tried.
constexpr int kBackfillDepth = 64;

}  // namespace

void Dispatcher::place_gangs(Time now) {
    if (gang_queue_.empty()) return reserve(std::nullopt);
    const std::optional<Urgency> rival = most_urgent_plain_job(now);
    bool has_reserved = false;
    int depth = kBackfillDepth;
    std::set<std::pair<Shape, std::optional<Duration>>> hopeless;
    for (auto next = gang_queue_.after(std::nullopt); next && depth > 0;
         next = gang_queue_.after(next)) {
        if (rival && rival->priority > next->priority) break;
        const JobRules& rules = jobs_.at(next->job).rules;
        if (hopeless.contains({rules.shape, rules.time_limit})) continue;
        if (place_job(*next, has_reserved,
                      rival && rival->priority == next->priority && rival->job < next->job, now))
            continue;
        if (has_reserved) {
            --depth;
        } else {
            has_reserved = reserve_for(next->job, now);
        }
        if (!has_reserved) hopeless.emplace(rules.shape, rules.time_limit);
    }
    if (!has_reserved) reserve(std::nullopt);
}

bool Dispatcher::place_job(Urgency job, bool is_backfill, bool overtakes, Time now) {
    const JobRules& rules = jobs_.at(job.job).rules;
    const bool must_yield = is_backfill && !ends_before_reservation(rules, now);
    const auto free_on = [&](const Node& node) {
        return must_yield ? node.free() - node.reserved : node.free();
    };
    while (const auto position = gang_queue_.front(job)) {
        std::vector<Gang::Part> parts = find_room(rules, free_on, now);
        if (parts.empty()) return false;
        if (reservation_ && reservation_->job == job.job) reserve(std::nullopt);
        launch({job.job, *position}, std::move(parts), now);
        gangs_.at({job.job, *position}).has_overtaken = overtakes && !is_backfill;
    }
    return true;
}

std::vector<Gang::Part> Dispatcher::find_room(const JobRules& rules,
                                              const std::function<Resources(const Node&)>& free_on,
                                              Time now) const {
    for (const auto& [block, members] : blocks_) {
        std::vector<NodeId> ids;
        std::vector<std::uint64_t> room;
        for (const auto& [name, id] : members) {
            const Node& node = nodes_.at(id);
            ids.push_back(id);
            room.push_back(node.takes_work() && fits(rules, node, now)
                               ? ranks_fitting(rules.shape, node.traits.capacity, free_on(node))
                               : 0);
        }
        // Nodes that have yet to join count as nodes of the block.
        room.resize(std::max<std::size_t>(room.size(), nodes_.at(ids.front()).traits.block_nodes));
        const std::vector<std::uint32_t> ranks = lay_out(rules.shape, room);
        std::vector<Gang::Part> parts;
        for (std::size_t index = 0; index < ranks.size(); ++index) {
            if (ranks[index] == 0) continue;
            parts.push_back(
                {.node = ids.at(index),
                 .ranks = ranks[index],
                 .booked = demand_of_rank(rules.shape, nodes_.at(ids[index]).traits.capacity) *
                           ranks[index]});
        }
        // With a fixed count on each node, the node that has the remainder comes last.
        std::ranges::stable_partition(parts, [&](const Gang::Part& part) {
            return part.ranks >= rules.shape.ranks_per_node;
        });
        if (!parts.empty()) return parts;
    }
    return {};
}

bool Dispatcher::reserve_for(JobId id, Time now) {
    const JobRules& rules = jobs_.at(id).rules;
    const auto is_usable = [&](const Gang::Part& part) {
        return has_node(part.node) && nodes_.at(part.node).takes_work() &&
               fits(rules, nodes_.at(part.node), now);
    };
    if (reservation_ && reservation_->job == id &&
        std::ranges::all_of(reservation_->parts, is_usable))
        return true;

    if (find_room(rules, [](const Node& node) { return node.traits.capacity.total; }, now).empty())
        return false;

    // The soonest that time limits allow.
    std::set<Time> ends;
    for (const auto& [node_id, node] : nodes_) {
        for (const auto& [end, resources] : promised_ends(node, now)) {
            if (end > now) ends.insert(end);
        }
    }
    const auto free_by = [&](Time time) {
        return [&, time](const Node& node) {
            Resources free = node.traits.capacity.total;
            for (const auto& [end, resources] : promised_ends(node, now))
                free = end > time ? free - resources : free;
            return free;
        };
    };
    std::vector<Time> times{now};
    times.insert(times.end(), ends.begin(), ends.end());
    const auto start = std::ranges::partition_point(
        times, [&](Time time) { return find_room(rules, free_by(time), now).empty(); });

    // Gangs tend to last longer than plain tasks, so avoid them if that is possible.
    std::vector<Gang::Part> parts = find_room(
        rules, [&](const Node& node) { return free_by(*start)(node) - node.booked; }, now);
    if (parts.empty()) parts = find_room(rules, free_by(*start), now);
    reserve(Reservation{.job = id, .parts = std::move(parts), .start = *start});
    return true;
}

std::vector<std::pair<Time, Resources>> Dispatcher::promised_ends(const Node& node,
                                                                  Time now) const {
    std::vector<std::pair<Time, Resources>> ends;
    for (const TaskId task : node.parts) {
        const LiveGang& live = gangs_.at(task);
        for (const Gang::Part& part : live.gang.parts) {
            if (!part.is_done && &nodes_.at(part.node) == &node)
                ends.emplace_back(live.latest_end, part.booked);
        }
    }
    for (const auto& [task, run] : node.running)
        ends.emplace_back(run.latest_end, Resources{.workers = 1});
    // Tasks that have a worker, and of whose start there is no news yet.
    std::uint64_t unheard = std::min(node.held, node.plain_workers());
    unheard -= std::min<std::uint64_t>(unheard, node.running.size());
    for (const auto& [job, tasks] : node.tasks) {
        const auto running = std::distance(node.running.lower_bound({job, 0}),
                                           node.running.lower_bound({job + 1, 0}));
        const std::uint64_t count =
            std::min(unheard, tasks.size() - static_cast<std::uint64_t>(running));
        ends.emplace_back(now + jobs_.at(job).rules.time_limit.value_or(0s),
                          Resources{.workers = count});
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
            classify(part.node);
            if (is_reserved && node.held_ahead() > 0) recall(part.node, node.held);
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
    if (!reservation_ || reservation_->start <= now) return;
    for (const Gang::Part& part : reservation_->parts) {
        const Node& node = nodes_.at(part.node);
        while (node.free().workers > 0) {
            const auto choice = choose([&](const JobRules& rules) {
                return fits(rules, node, now) && ends_before_reservation(rules, now);
            });
            if (!choice) break;
            grant(part.node, *choice, node.free().workers);
        }
    }
}

std::optional<Urgency> Dispatcher::most_urgent_plain_job(Time now) const {
    const auto choice = choose([&](const JobRules& rules) {
        return std::ranges::any_of(nodes_, [&](const auto& node) {
            return node.second.takes_work() && fits(rules, node.second, now);
        });
    });
    if (!choice) return std::nullopt;
    return Urgency{jobs_.at(choice->job).rules.priority, choice->job};
}

}  // namespace pilot::core
