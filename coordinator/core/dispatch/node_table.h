#pragma once

#include <boost/container/flat_map.hpp>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "coordinator/core/dispatch/job_table.h"
#include "coordinator/core/dispatch/node_load.h"
#include "coordinator/core/placement/block_index.h"
#include "coordinator/core/placement/layout.h"

namespace pilot::core {

/// A node that has been silent this long is given no more work.
inline constexpr Duration kSilence = 4s;
/// A node needs this long beyond its lease to notice that it has expired, and to end its tasks.
inline constexpr Duration kLeaseGrace = 8s;

/// A node, and the work that it holds. Tasks without ranks are granted in ranges, and make up its
/// load. Each part of a gang books its resources.
struct Node {
    struct Run {
        /// Unix seconds, on the node's clock.
        double started = 0;
        /// When the coordinator learnt of the start.
        Time since;
    };

    NodeId id = 0;
    NodeTraits traits;
    Time last_seen;
    /// The node has been reconciled in this conversation, and has not been closed.
    bool is_open = false;
    bool is_silent = false;
    bool is_leaving = false;
    /// The node has not yet answered an order to give tasks back.
    bool is_revoking = false;
    /// The node gets no new work, so that a suspect can run on it.
    bool is_draining = false;
    /// This grows whenever the node is given work.
    std::uint64_t grants = 0;

    /// The tasks without ranks that it holds, started or not.
    std::map<JobId, RangeSet> tasks;
    NodeLoad load;
    boost::container::flat_map<TaskId, Run> running;
    Lending lending;
    /// What the node last said was free of each GPU. This is empty while no card is partly used.
    std::vector<Amount> cards;
    /// What the node keeps in memory for those tasks, and for the definitions of their jobs.
    std::uint64_t task_bytes = 0;
    std::uint64_t job_bytes = 0;

    /// The gangs that have a part here.
    std::set<TaskId> parts;
    Resources booked;
    /// What is kept for a task that waits. It may still be in use.
    Resources reserved;

    // The table works these out after each change.
    /// What gangs leave, with the workers that are lent.
    Resources available;
    Resources free;
    Resources unreserved;

    /// The suspects among its tasks and parts, each with its number of losses.
    std::map<TaskId, std::uint32_t> suspects;

    bool is_up() const { return is_open && !is_silent; }
    bool is_empty() const { return tasks.empty() && parts.empty(); }
    /// Whether it runs the last attempt of a suspect, which must have the node to itself.
    bool is_isolating() const {
        return suspects.size() == 1 && suspects.begin()->second + 1 >= kMaxLosses;
    }
    bool takes_work() const { return is_up() && !is_draining && !is_isolating(); }
    /// Whether the job's tasks may run here, if there is room.
    bool suits(const JobRules& rules, Time now) const {
        return rules.ends_by(traits.deadline, now) &&
               (rules.site.empty() || rules.site == traits.site) &&
               lending.admits(rules.depth, traits.capacity.total.workers);
    }
    bool holds(TaskId task) const {
        const auto of_job = tasks.find(task.job);
        return of_job != tasks.end() && of_job->second.contains(task.position);
    }

    const Resources& usable(BlockIndex::Usable which) const {
        return which == BlockIndex::kAllFree ? free : unreserved;
    }
    Resources demand_of(const Job& job) const {
        return demand_of_rank(job.rules().shape, traits.capacity);
    }
    /// This is for a task that the node holds, whose job may have been updated since.
    Resources demand_of(const Job& job, Position position) const {
        return demand_of_rank(job.shape_of(position), traits.capacity);
    }
    /// Returns how many times `each` fits in some of what is free.
    std::uint64_t room_for(const Resources& each, const Resources& within) const {
        const std::uint64_t room = count_fitting(each, within);
        if (each.gpus == 0 || cards.empty()) return room;
        return std::min(room, count_fitting_cards(each.gpus, cards));
    }
    /// A reservation could keep from their workers the very tasks that lenders wait for.
    bool is_reserved() const { return reserved.workers > 0 && lending.tasks == 0; }
    /// Whether the reservation waits for something other than workers.
    bool awaits_other_resources() const {
        return !free.covers({0, reserved.gpus, reserved.memory, reserved.named});
    }
    /// About how many tasks wait on the node.
    std::uint64_t prefetched() const {
        return std::min(load.queued(), load.held() - running.size());
    }
};

/// The nodes, and indexes of them by what they have free. Every change to a node goes through the
/// table, which keeps the indexes current, so placement need not look at nodes that are full.
class NodeTable {
public:
    /// Adds a node, or begins a new conversation with a known one. It is closed until open().
    void join(NodeId id, const NodeTraits& traits, Time now);
    void open(NodeId id);
    void close(NodeId id);
    /// The node must hold nothing.
    void remove(NodeId id);
    void mark_seen(NodeId id, Time now);
    /// Marks the nodes that have fallen silent, and returns those whose lease and grace are over.
    std::set<NodeId> check_leases(Time now);

    void hold(NodeId id, const Job& job, Range tasks);
    /// Returns false if the task was already known to run.
    bool start_task(NodeId id, TaskId task, Node::Run run);
    /// Removes a held task, and notes how long it took. Returns whether it was known to run.
    bool end_task(NodeId id, const Job& job, Position position, const Outcome& outcome);
    /// Removes those of the tasks that the node holds, and returns them. None of them may be
    /// running.
    std::vector<Range> take_back(NodeId id, const Job& job, Range tasks);

    /// Counts the job's granted tasks as having this shape, unless they are outdated. Its rules
    /// must then follow.
    void change_shape(const Job& job, const Shape& shape);
    void set_lending(NodeId id, const Lending& lending);
    void set_cards(NodeId id, std::vector<Amount> cards) {
        nodes_.at(id).node.cards = std::move(cards);
    }

    /// Books each part that is not done on its node.
    void book(const Job& job, Position position, std::span<const Gang::Part> parts);
    void unbook(TaskId task, const Gang::Part& part);

    /// Reserves the resources of these parts, in place of any earlier reservation.
    void reserve(std::span<const Gang::Part> parts, const JobRules& rules = {});
    /// Whether a reserved node has stopped taking work at any time since reserve().
    bool is_reservation_broken() const { return is_reservation_broken_; }
    /// Drains the nodes of these parts, in place of any that were draining.
    void drain(std::span<const Gang::Part> parts);
    void set_revoking(NodeId id, bool is_revoking);

    bool contains(NodeId id) const { return nodes_.contains(id); }
    const Node& at(NodeId id) const { return nodes_.at(id).node; }
    const Node* find(NodeId id) const;
    std::size_t size() const { return nodes_.size(); }
    /// The nodes come in no particular order.
    auto all() const { return nodes_ | std::views::values | std::views::transform(&Entry::node); }
    /// Returns the ids of the nodes that hold granted tasks of the job, in ascending order.
    auto holders_of(JobId job) const {
        return std::ranges::subrange(holders_.lower_bound({job, 0}),
                                     holders_.lower_bound({job + 1, 0})) |
               std::views::values;
    }
    /// Every block here has at least one node.
    const std::map<BlockId, BlockIndex>& blocks() const { return blocks_; }
    /// A block that is not known has no members.
    const BlockIndex::Members& members_of(BlockId block) const;
    std::uint64_t total_workers() const { return total_workers_; }
    /// Returns how many more tasks of the job the node should hold, so that it need not wait for
    /// the coordinator when one ends.
    std::uint64_t prefetch_room(const Node& node, const Job& job) const;
    /// Whether such tasks must not wait on the node, since they could take what is reserved.
    bool holds_back(const Node& node, const Resources& each) const;
    /// Returns the nodes on which tasks have come or gone since the last call.
    std::vector<NodeId> take_changed() { return std::exchange(changed_, {}); }
    const std::vector<NodeId>& reserved() const { return reserved_; }

    // These sets hold only nodes that take work.
    const std::set<NodeId>& with_idle_workers() const { return with_idle_workers_; }
    const std::set<NodeId>& with_prefetched() const { return with_prefetched_; }

    /// Throws if a count or an index disagrees with the nodes.
    void check_invariants() const;

private:
    /// A node, and where the indexes list it. The copies save a search when nothing has changed.
    struct Entry {
        Node node;
        BlockIndex::FreeResources indexed;
        bool has_idle_workers = false;
        bool has_prefetched = false;
    };

    /// Applies a change to a node, and brings the indexes up to date.
    void update(NodeId id, const auto& change);
    void reindex(Entry& entry);
    void note_change(NodeId id);
    /// Returns how many tasks may wait for each that runs, if tasks take so long.
    double prefetch_factor(double mean_seconds) const;
    std::vector<Range> remove_tasks(Entry& entry, const Job& job, Range tasks);

    std::unordered_map<NodeId, Entry> nodes_;
    std::map<BlockId, BlockIndex> blocks_;
    std::set<std::pair<JobId, NodeId>> holders_;
    std::set<NodeId> with_idle_workers_;
    std::vector<NodeId> changed_;
    std::set<NodeId> with_prefetched_;
    std::vector<NodeId> reserved_;
    /// The reservation is for a task that may as well wait on its node.
    bool may_prefetch_reserved_ = false;
    std::vector<NodeId> draining_;
    bool is_reservation_broken_ = false;
    std::uint64_t total_workers_ = 0;
};

}  // namespace pilot::core
