// Where gangs go. A gang is placed only on what is free at that moment. The first one that has to
// wait gets a reservation, on which others may run only if they are sure to end in time.
//
// At equal priority a gang goes ahead of plain tasks, or a stream of those would starve it. In
// return they get the first turn at its workers when it ends.
#include <algorithm>

#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/placement/layout.h"

namespace pilot::core {
namespace {

/// How many kinds of job behind a reservation are tried.
constexpr int kBackfillDepth = 64;

}  // namespace

void Dispatcher::place_gangs(Time now) {
    if (gang_queue_.empty()) return reserve(std::nullopt);
    const std::optional<QueueKey> rival = most_urgent_plain_job(now);
    bool has_reserved = false;
    int depth = kBackfillDepth;
    for (auto next = gang_queue_.head_after(std::nullopt); next && depth > 0;
         next = gang_queue_.head_after(next)) {
        if (rival && rival->priority > next->priority) break;
        if (place_job(*next, has_reserved,
                      rival && rival->priority == next->priority && rival->job < next->job, now))
            continue;
        // With no one to take its workers, it needs no reservation.
        if (!rival && holding_ahead_.empty() && !gang_queue_.head_after(next)) break;
        const auto is_only_choosy = [&] {
            return !find_free_resources(jobs_.at(next->job).rules, &FreeResources::free, now)
                        .empty();
        };
        if (has_reserved || is_only_choosy()) {
            --depth;
        } else {
            has_reserved = reserve_for(next->job, now);
        }
    }
    if (!has_reserved) reserve(std::nullopt);
}

bool Dispatcher::place_job(QueueKey job, bool is_backfill, bool overtakes, Time now) {
    const JobRules& rules = jobs_.at(job.job).rules;
    const bool must_yield = is_backfill && !ends_before_reservation(rules, now);
    while (const auto position = gang_queue_.front(job)) {
        std::vector<Gang::Part> parts = find_free_resources(
            rules, must_yield ? &FreeResources::unreserved : &FreeResources::free, now,
            TaskId{job.job, *position});
        if (parts.empty()) return false;
        if (reservation_ && reservation_->job == job.job) reserve(std::nullopt);
        launch({job.job, *position}, std::move(parts), now);
        gangs_.at({job.job, *position}).has_overtaken = overtakes && !is_backfill;
    }
    return true;
}

std::vector<Gang::Part> Dispatcher::find_free_resources(const JobRules& rules,
                                                        Resources FreeResources::* what, Time now,
                                                        std::optional<TaskId> task) const {
    const auto search = [&](const RoomOn& room_on) {
        std::vector<Gang::Part> parts;
        for (auto next = blocks_.begin(); next != blocks_.end() && parts.empty(); ++next) {
            const BlockIndex& block = next->second;
            if (block.might_hold(rules, now))
                parts = lay_on(rules.shape, block, block.shortlist(rules.shape, what, room_on),
                               room_on);
        }
        return parts;
    };
    const bool has_failed = task && jobs_.at(task->job).failed_on.contains(task->position);
    const NodeId failed_on =
        has_failed ? jobs_.at(task->job).failed_on.at(task->position).first : 0;
    std::vector<Gang::Part> parts = search([&](NodeId id) {
        return id == failed_on ? 0
                               : room_for(rules, nodes_.at(id), nodes_.at(id).available.*what, now);
    });
    if (!parts.empty() || !task || (ailing_.empty() && !has_failed)) return parts;
    return search([&](NodeId id) {
        const Node& node = nodes_.at(id);
        return will_try(id, *task, now) ? room_for(rules, node, node.available.*what, now, true)
                                        : 0;
    });
}

std::uint64_t Dispatcher::room_for(const JobRules& rules, const Node& node, const Resources& free,
                                   Time now, bool is_trial) const {
    return node.takes_work() && fits(rules, node, now) && (is_trial || !avoids(rules, node, now))
               ? ranks_fitting(rules.shape, node.traits.capacity, free)
               : 0;
}

std::vector<Gang::Part> Dispatcher::lay_on_any_block(const JobRules& rules, Time now,
                                                     const RoomOn& room_on) const {
    for (const auto& [id, block] : blocks_) {
        if (!block.might_hold(rules, now)) continue;
        auto parts = lay_on(rules.shape, block, block.members(), room_on);
        if (!parts.empty()) return parts;
    }
    return {};
}

std::vector<Gang::Part> Dispatcher::lay_on(const Shape& shape, const BlockIndex& block,
                                           const BlockIndex::Members& candidates,
                                           const RoomOn& room_on) const {
    if (candidates.empty()) return {};
    std::vector<NodeId> ids;
    std::vector<std::uint64_t> room;
    for (const auto& [name, id] : candidates) {
        ids.push_back(id);
        room.push_back(room_on(id));
    }
    if (shape.ranks == 0 && shape.ranks_per_node > 0) room.resize(block.width());
    const std::vector<std::uint32_t> ranks = lay_out(shape, room);
    std::vector<Gang::Part> parts;
    for (std::size_t index = 0; index < ranks.size(); ++index) {
        if (ranks[index] == 0) continue;
        const Capacity& capacity = nodes_.at(ids.at(index)).traits.capacity;
        parts.push_back({.node = ids[index],
                         .ranks = ranks[index],
                         .booked = demand_of_rank(shape, capacity) * ranks[index]});
    }
    // With a fixed count on each node, the node that has the remainder comes last.
    std::ranges::stable_partition(
        parts, [&](const Gang::Part& part) { return part.ranks >= shape.ranks_per_node; });
    return parts;
}

std::optional<QueueKey> Dispatcher::most_urgent_plain_job(Time now) const {
    const auto choice = choose([&](const JobRules& rules) {
        const auto will_do = [&](const BlockIndex::Member& member) {
            const Node& node = nodes_.at(member.second);
            return node.takes_work() && fits(rules, node, now);
        };
        return std::ranges::any_of(blocks_, [&](const auto& block) {
            return block.second.might_hold(rules, now) &&
                   std::ranges::any_of(block.second.members(), will_do);
        });
    });
    if (!choice) return std::nullopt;
    return QueueKey{jobs_.at(choice->job).rules.priority, choice->job};
}

}  // namespace pilot::core
