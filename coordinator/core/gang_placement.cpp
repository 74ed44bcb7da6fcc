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
        if (has_reserved || !find_room(rules, &Node::free, now).empty()) {  // or it is only choosy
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
        std::vector<Gang::Part> parts = find_room(rules, free_on, now, TaskId{job.job, *position});
        if (parts.empty()) return false;
        if (reservation_ && reservation_->job == job.job) reserve(std::nullopt);
        launch({job.job, *position}, std::move(parts), now);
        gangs_.at({job.job, *position}).has_overtaken = overtakes && !is_backfill;
    }
    return true;
}

std::vector<Gang::Part> Dispatcher::find_room(const JobRules& rules,
                                              const std::function<Resources(const Node&)>& free_on,
                                              Time now, std::optional<TaskId> task) const {
    for (const auto& [block, members] : blocks_) {
        std::vector<NodeId> ids;
        std::vector<std::uint64_t> room;
        for (const auto& [name, id] : members) {
            const Node& node = nodes_.at(id);
            ids.push_back(id);
            const bool is_willing = !task || rules.shape.has_ranks() || will_try(id, *task, now);
            room.push_back(node.takes_work() && fits(rules, node, now) && is_willing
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
