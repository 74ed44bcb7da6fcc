#include "coordinator/core/placement/block_index.h"

#include <algorithm>
#include <ranges>

namespace pilot::core {
namespace {

/// A rank may need more workers than one.
Resources least_for_rank(const Shape& shape) { return {1, shape.gpus, shape.memory}; }

}  // namespace

void BlockIndex::add(NodeId id, const NodeTraits& traits) {
    deadline_ = std::max(deadline_, traits.deadline);
    if (!members_.emplace(traits.name, id).second) return;
    names_[id] = traits.name;
    const auto& [own, cores] = traits.capacity;
    asked_for_ = traits.block_nodes;
    total_ = total_ + own;
    largest_ = {own + (largest_.total - own), std::max(cores, largest_.cores)};
}

void BlockIndex::remove(NodeId id, const NodeTraits& traits) {
    members_.erase({traits.name, id});
    names_.erase(id);
    total_ = total_ - traits.capacity.total;
}

void BlockIndex::refile(const Member& member, const FreeResources& before,
                        const FreeResources& now) {
    if (const auto alike = free_resources_.find(before); alike != free_resources_.end()) {
        alike->second.erase(member);
        if (alike->second.empty()) free_resources_.erase(alike);
    }
    if (now.free.workers > 0) free_resources_[now].insert(member);
}

bool BlockIndex::might_hold(const JobRules& rules, Time now) const {
    const Shape& shape = rules.shape;
    const std::uint64_t ranks = ranks_of(shape);
    const std::uint64_t on_one = std::clamp<std::uint64_t>(shape.ranks_per_node, 1, ranks);
    return rules.ends_by(deadline_, now) && total_.covers(least_for_rank(shape) * ranks) &&
           largest_.total.covers(least_for_rank(shape) * on_one) &&
           shape.cores <= std::max(largest_.cores, largest_.total.workers);
}

// Nodes with the same vacancy are alike, and a layout takes those by name. So it is enough to have
// from each kind as many as could hold the whole gang.
BlockIndex::Members BlockIndex::shortlist(
    const Shape& shape, Resources FreeResources::* what,
    const std::function<std::uint64_t(NodeId)>& room_on) const {
    const std::uint64_t ranks = ranks_of(shape);
    const auto is_of_use = [&](const FreeResources& available) {
        return (available.*what).covers(least_for_rank(shape));
    };
    Resources vacant;
    for (const auto& [available, alike] : free_resources_) {
        if (is_of_use(available)) vacant = vacant + ((available.*what) * alike.size());
    }
    if (!vacant.covers(least_for_rank(shape) * ranks)) return {};

    Members chosen;
    for (const auto& [available, alike] : free_resources_) {
        std::uint64_t found = is_of_use(available) ? 0 : ranks;
        for (auto next = alike.begin(); next != alike.end() && found < ranks; ++next) {
            const std::uint64_t room = room_on(next->second);
            if (room > 0) chosen.insert(*next);
            found += shape.ranks_per_node > 0 ? std::min<std::uint64_t>(room, shape.ranks_per_node)
                                              : room;
        }
    }
    return chosen;
}

BlockIndex::Members BlockIndex::sample(const Shape& shape, NodeId turn,
                                       const std::function<std::uint64_t(NodeId)>& room_on) const {
    constexpr std::size_t kLeast = 4;
    Members chosen;
    std::uint64_t found = 0;
    const auto needs_more = [&] { return chosen.size() < kLeast || found < 2 * ranks_of(shape); };
    const auto consider = [&](const Member& member) {
        const std::uint64_t room = room_on(member.second);
        if (room == 0 || !chosen.insert(member).second) return;
        found +=
            shape.ranks_per_node > 0 ? std::min<std::uint64_t>(room, shape.ranks_per_node) : room;
    };
    for (const auto& [available, alike] : std::views::reverse(free_resources_)) {
        for (auto next = alike.begin(); next != alike.end() && needs_more(); ++next)
            consider(*next);
    }
    auto next = names_.lower_bound(names_.begin()->first + (turn % names_.size()));
    for (std::size_t seen = 0; seen < names_.size() && needs_more(); ++seen, ++next) {
        if (next == names_.end()) next = names_.begin();
        consider({next->second, next->first});
    }
    return chosen;
}

std::uint64_t BlockIndex::ranks_of(const Shape& shape) const {
    return shape.ranks == 0 && shape.ranks_per_node > 0 ? shape.ranks_per_node * width()
                                                        : std::max(shape.ranks, 1U);
}

}  // namespace pilot::core
