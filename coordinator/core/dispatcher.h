// Which task is where. One function per event changes the books; advance() then hands out work
// and answers with everything that must be stored and sent. There is no I/O and no clock here.
//
// Every unfinished task is either in the queue or held by exactly one node. It leaves a node only
// when the node says so, or is known to be gone.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "coordinator/core/effects.h"
#include "coordinator/core/queue.h"

namespace pilot::core {

/// After this many attempts were lost with their worker or node, a task is to blame itself.
inline constexpr std::uint32_t kMostLosses = 5;
/// A node that has been silent this long is given no more work.
inline constexpr Duration kSilence = 4s;
/// Beyond its lease, the time a node needs to notice and to end its tasks.
inline constexpr Duration kLeaseGrace = 8s;

class Dispatcher {
public:
    // From users.

    void add(const Backlog& backlog);
    /// Returns how many tasks this newly concerns.
    std::uint64_t cancel(JobId id, Range tasks, CancelCause cause);

    // From nodes. News of a task that the node does not hold is stale, and is ignored.

    /// A conversation opens. The node gets no work until it has been reconciled.
    void node_joined(NodeId id, const NodeTraits& traits, Time now);
    void reconcile(NodeId id, const std::map<JobId, RangeSet>& holdings);
    void node_heard(NodeId id, Time now);
    void started(NodeId id, TaskId task, std::uint32_t attempt, const Process& process);
    void ended(NodeId id, TaskId task, std::uint32_t attempt, Outcome outcome);
    void returned(NodeId id, JobId job, Range tasks);
    void recall_answered(NodeId id);
    /// The node takes no more work in this conversation.
    void close_node(NodeId id);
    /// There is proof that nothing runs on the node any more.
    void node_gone(NodeId id, const std::string& reason);

    // From the scheduler and the clock.

    /// Ends those nodes of the block that have fallen silent. One that still speaks proves the
    /// scheduler wrong.
    void block_gone(BlockId block, Time now);
    void tick(Time now);

    Effects advance(Time now);

    bool has_node(NodeId id) const { return nodes_.contains(id); }
    bool is_live(NodeId id, TaskId task, std::uint32_t attempt) const;
    std::vector<JobId> jobs_within(Range ids) const;
    std::uint64_t unfinished() const;
    /// Throws if the books contradict themselves. For tests: it reads all of them.
    void check_invariants() const;

private:
    struct Job {
        JobRules rules;
        std::uint64_t unfinished = 0;
        std::uint64_t failed = 0;
        std::set<NodeId> holders;
        std::map<Position, History> history;
        std::map<CancelCause, RangeSet> doomed;  // held, and to be cancelled

        History history_of(Position position) const;
        CancelCause take_doom(Position position);
    };

    struct Node {
        NodeTraits traits;
        Time heard;
        bool open = false;
        bool silent = false;
        bool recalling = false;
        std::map<JobId, RangeSet> tasks;
        std::uint64_t held = 0;
        std::map<TaskId, double> running;  // with when they started
        std::optional<double> mean_task_seconds;

        bool takes_work() const { return open && !silent; }
        std::uint64_t idle_workers() const {
            return held < traits.workers ? traits.workers - held : 0;
        }
        std::uint64_t held_ahead() const {
            return held > traits.workers ? held - traits.workers : 0;
        }
        /// How many tasks it should hold so as never to wait for the next.
        std::uint64_t window() const;
    };

    /// The first waiting job that a node can run.
    struct Choice {
        JobId job;
        Range front;
        std::uint64_t equally_urgent;
    };

    void hold(NodeId id, JobId job, Range tasks);
    std::vector<Range> release(NodeId id, JobId job, Range tasks);
    void requeue(JobId id, Range tasks);
    void settle(JobId id, std::uint64_t count);
    /// Keeps the sets of nodes that placement looks at in step with the node.
    void classify(NodeId id);

    // In placement.cpp.
    static bool fits(const JobRules& rules, const Node& node, Time now);
    std::optional<Choice> choose(const Node& node, Time now) const;
    std::uint64_t grant(NodeId id, const Choice& choice, std::uint64_t most);
    void fill_idle_workers(Time now);
    void grant_ahead(Time now);
    void rebalance(Time now);
    void recall_below(std::int32_t priority);
    void recall(NodeId id, std::uint64_t count);

    std::map<JobId, Job> jobs_;
    std::unordered_map<NodeId, Node> nodes_;
    Queue queue_;
    std::set<NodeId> with_idle_workers_;
    std::set<NodeId> with_room_;
    std::set<NodeId> holding_ahead_;
    std::uint64_t workers_ = 0;
    std::set<JobId> finished_;  // retired at the next advance()
    Effects effects_;
};

}  // namespace pilot::core
