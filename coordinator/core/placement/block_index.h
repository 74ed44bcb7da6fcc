#pragma once

#include <functional>
#include <map>
#include <set>

#include "coordinator/core/model.h"

namespace pilot::core {

/// The nodes of one block, sorted by what they have free, so that finding room for a gang takes no
/// longer among many nodes than among few.
class BlockIndex {
public:
    using Member = std::pair<std::string, NodeId>;
    /// Sorts node2 before node10.
    struct ByName {
        bool operator()(const Member& a, const Member& b) const {
            return a.first.size() == b.first.size() ? a < b : a.first.size() < b.first.size();
        }
    };
    using Members = std::set<Member, ByName>;

    /// What a node can give now. Without free workers it is not filed.
    struct FreeResources {
        Resources free;
        Resources unreserved;
        auto operator<=>(const FreeResources&) const = default;
    };

    /// Does nothing but note its deadline if it is there already.
    void add(NodeId id, const NodeTraits& traits);
    void remove(NodeId id, const NodeTraits& traits);
    void refile(const Member& member, const FreeResources& before, const FreeResources& now);

    const Members& members() const { return members_; }
    /// Nodes that have yet to join count too.
    std::size_t width() const { return std::max<std::size_t>(members_.size(), asked_for_); }
    /// If not, no choice of its nodes will do. If so, that is still to be seen.
    bool might_hold(const JobRules& rules, Time now) const;

    /// Few nodes, among which a layout is as good as among all. `room_on` counts ranks.
    Members shortlist(const Shape& shape, Resources FreeResources::* what,
                      const std::function<std::uint64_t(NodeId)>& room_on) const;

    /// The roomiest nodes, and then others from `turn` on: a few more than the gang needs.
    Members sample(const Shape& shape, NodeId turn,
                   const std::function<std::uint64_t(NodeId)>& room_on) const;

private:
    std::uint64_t ranks_of(const Shape& shape) const;

    Members members_;
    std::map<NodeId, std::string> names_;
    std::map<FreeResources, Members> free_resources_;
    std::uint32_t asked_for_ = 1;
    Resources total_;
    // The most that any node has had.
    Capacity largest_;
    Time deadline_ = Time::min();
};

}  // namespace pilot::core
