// Which task is where. One function per event changes the books; advance() then hands out work
// and answers with everything that must be stored and sent. There is no I/O and no clock here.
//
// Every unfinished task is in a queue, or held by exactly one node, or is a gang. It leaves a node
// only when the node says so, or is known to be gone.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "coordinator/core/block_index.h"
#include "coordinator/core/demand.h"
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
    /// Gives a job these dependencies instead, unless its own have been met.
    void rebind(const Backlog& backlog);
    /// Returns how many tasks this newly concerns.
    std::uint64_t cancel(JobId id, Range tasks, CancelCause cause);
    /// Signals those that run, and their guests. Returns how many run.
    std::uint64_t signal(JobId id, Range tasks, std::int32_t number);

    // From nodes. News of a task that the node does not hold is stale, and is ignored.

    /// A conversation opens. The node gets no work until it has been reconciled.
    void node_joined(NodeId id, const NodeTraits& traits, Time now);
    void reconcile(NodeId id, const std::map<JobId, RangeSet>& holdings);
    void node_heard(NodeId id, Time now);
    void seated(NodeId id, TaskId task, std::uint32_t attempt, std::vector<std::uint32_t> workers);
    void started(NodeId id, TaskId task, std::uint32_t attempt, const Process& process);
    /// The node's part of a gang has gone wrong. Without a verdict, its own outcome will follow.
    void faulted(NodeId id, TaskId task, std::uint32_t attempt,
                 std::optional<Outcome> verdict = {});
    void ended(NodeId id, TaskId task, std::uint32_t attempt, Outcome outcome,
               Gang::MpiSigns signs = {});
    void returned(NodeId id, JobId job, Range tasks);
    void recall_answered(NodeId id);
    /// The node takes no more work in this conversation.
    void close_node(NodeId id);
    void close_block(BlockId block);
    /// There is proof that nothing runs on the node any more.
    void node_gone(NodeId id, const std::string& reason, bool said_goodbye = false);

    // From the scheduler and the clock.

    /// Ends those nodes of the block that have fallen silent. One that still speaks proves the
    /// scheduler wrong.
    void block_gone(BlockId block, Time now);
    void tick(Time now);

    Effects advance(Time now);
    void setbacks_stored(std::size_t count);

    // For the planner.
    std::vector<Demand> demand(Time now) const;
    BlockUse use_of(BlockId block) const;

    bool has_node(NodeId id) const { return nodes_.contains(id); }
    bool is_live(NodeId id, TaskId task, std::uint32_t attempt) const;
    bool is_live_in(BlockId block, TaskId task, std::uint32_t attempt) const;
    /// Null unless the task is a gang just now.
    const Gang* gang_of(TaskId task) const;
    std::vector<JobId> jobs_within(Range ids) const;
    /// Whether nothing more can start, since every task that runs is one that `waits`.
    bool is_held_up_by(const std::function<bool(TaskId)>& waits) const;
    /// Not counting guests.
    std::uint64_t unfinished() const;
    /// Throws if the books contradict themselves. For tests: it reads all of them.
    void check_invariants() const;

private:
    using Vacancy = BlockIndex::Vacancy;
    using RoomOn = std::function<std::uint64_t(NodeId)>;

    /// How long a job's tasks have taken.
    struct Timing {
        int samples = 0;
        Duration mean{};
        Duration longest{};
        bool was_cut = false;  // one might have taken any time

        void add(const Outcome& outcome);
    };

    struct Job {
        JobRules rules;
        Timing timing;
        std::uint64_t blockers = 0;  // dependencies that have not ended
        std::uint64_t round = 0;     // of watching them; a retry begins another
        std::uint64_t unfinished = 0;
        std::uint64_t failed = 0;
        std::set<NodeId> holders;
        std::map<Position, History> history;
        std::map<CancelCause, RangeSet> doomed;  // held, and to be cancelled

        std::map<Position, std::pair<NodeId, Time>> failed_on;  // of tasks that may be retried

        History history_of(Position position) const;
        bool is_doomed(Position position) const;
        CancelCause take_doom(Position position);
    };

    struct Watcher {
        JobId job;
        std::uint64_t round;
        bool needs_success;
    };

    struct Ending {
        JobId job;
        Range tasks;
        bool is_success;
        bool is_last;  // of its job
    };

    struct Run {
        double started = 0;  // on the node's clock
        Time since;
    };

    /// When something that runs will give its resources back.
    struct Release {
        Time promised;  // by its time limit; without one it may end any time, so this is now
        Time likely;
        Resources resources;
    };

    struct LiveGang {
        Gang gang;
        Time since;
        bool has_overtaken = false;  // older plain tasks
    };

    struct Health {
        std::uint32_t failures = 0;  // in a row
        bool has_succeeded = false;
        JobId last_job = 0;  // that has failed
        bool is_named = false;
        Duration pause = 1s;
        Time probe_at;

        bool is_ailing() const { return failures >= 5; }
        bool is_proven() const { return failures == 0 || (has_succeeded && !is_ailing()); }
    };

    struct Node {
        NodeTraits traits;
        Health health;
        Time heard;
        bool open = false;
        bool silent = false;
        bool recalling = false;
        std::uint64_t grants = 0;
        // Plain tasks.
        std::map<JobId, RangeSet> tasks;
        std::uint64_t held = 0;
        std::map<TaskId, Run> running;
        std::optional<double> mean_task_seconds;
        // Gangs.
        std::set<TaskId> parts;
        Resources booked;
        Resources reserved;
        // Where classify() has filed it.
        Vacancy vacancy;
        bool is_with_idle_workers = false;
        bool is_with_room = false;
        bool is_holding_ahead = false;

        bool takes_work() const { return open && !silent; }
        Resources free() const {
            return traits.capacity.total - booked - Resources{.workers = held};
        }
        std::uint64_t plain_workers() const {
            return traits.capacity.total.workers - booked.workers;
        }
        std::uint64_t idle_workers() const { return (free() - reserved).workers; }
        std::uint64_t held_ahead() const { return held - std::min(held, plain_workers()); }
    };

    /// The first waiting plain job that will do.
    struct Choice {
        JobId job;
        Range front;
        std::uint64_t equally_urgent;
    };

    struct Reservation {
        JobId job;
        std::vector<Gang::Part> parts;
        Time start;  // it cannot be expected to be free sooner
        Time since;
        Time review_at;
        Time deadline = kNever;  // of its nodes; past, once one of them takes no work
    };

    Queue& queue_of(const Job& job);
    void hold(NodeId id, JobId job, Range tasks);
    std::vector<Range> release(NodeId id, JobId job, Range tasks);
    void lose(NodeId id, TaskId task, const std::string& reason);
    void suspect_unstarted(NodeId id, const std::string& reason);
    void conclude(NodeId id, TaskId task, Outcome outcome, bool was_started);
    void requeue(JobId id, Range tasks);
    void settle(JobId id, Range tasks, bool is_success);
    /// Keeps the sets of nodes that placement looks at in step with the node.
    void classify(NodeId id);

    // In dependencies.cpp.
    void await(JobId id, const Backlog& backlog);
    bool is_unfinished(TaskId task) const;
    void set_blockers(JobId id, std::uint64_t count);
    void tell_watchers();

    // In placement.cpp.
    /// How many tasks it should hold so as never to wait for the next.
    std::uint64_t window(const Node& node) const;
    static bool fits(const JobRules& rules, const Node& node, Time now);
    std::optional<Choice> choose(const std::function<bool(const JobRules&)>& will_do) const;
    std::optional<Choice> choose(NodeId id, Time now) const;
    std::uint64_t grant(NodeId id, const Choice& choice, std::uint64_t most);
    void place(Time now);
    void fill_idle_workers(Time now);
    void grant_ahead(Time now);
    void rebalance(Time now);
    void recall_below(std::int32_t priority);
    void recall(NodeId id, std::uint64_t count);

    // In gang_placement.cpp.
    void place_gangs(Time now);
    /// Returns whether none of its tasks is left waiting.
    bool place_job(Urgency job, bool is_backfill, bool overtakes, Time now);
    std::vector<Gang::Part> find_vacancy(const JobRules& rules, Resources Vacancy::* what, Time now,
                                         std::optional<TaskId> task = {}) const;

    static std::uint64_t room_for(const JobRules& rules, const Node& node, const Resources& free,
                                  Time now);
    std::vector<Gang::Part> lay_on(const Shape& shape, const BlockIndex& block,
                                   const BlockIndex::Members& candidates,
                                   const RoomOn& room_on) const;
    std::optional<Urgency> most_urgent_plain_job(Time now) const;

    // In reservation.cpp.
    /// False if no block could ever hold it.
    bool reserve_for(JobId id, Time now);
    std::vector<Gang::Part> soonest_room(const JobRules& rules, bool takes_sample, Time now) const;
    Time free_at(const std::vector<Gang::Part>& parts, Time Release::* when, Time now) const;
    std::vector<Release> releases(const Node& node, Time now) const;
    void reserve(std::optional<Reservation> reservation);
    bool ends_before_reservation(const JobRules& rules, Time now) const;
    void backfill_plain_tasks(Time now);

    // In health.cpp.
    void note_result(NodeId id, TaskId task, const Outcome& outcome);
    void acquit(NodeId id);
    void acquit_steady_nodes(Time now);
    bool shuns(const Node& node, JobId job) const;
    bool will_try(NodeId id, TaskId task, Time now) const;
    /// The first of a job's waiting tasks that the node may have.
    std::optional<Range> offer(NodeId id, JobId job, const RangeSet& waiting, Time now) const;

    // In guests.cpp.
    void place_guests(Time now);
    std::vector<Gang::Part> seat_guest(const JobRules& rules) const;
    std::vector<Gang::Part> borrow_seats(const Shape& shape, TaskId host_task) const;

    // In gang_life.cpp.
    Gang& change_gang(TaskId task);
    void book(TaskId task, Gang gang, Time since);
    void launch(TaskId task, std::vector<Gang::Part> parts, Time now);
    void call_off(TaskId task);
    std::uint64_t cancel_gangs(JobId id, Range tasks, CancelCause cause);
    std::vector<TaskId> gangs_within(JobId id, Range tasks) const;
    void reconcile_parts(NodeId id, const std::map<JobId, RangeSet>& holdings);
    void end_part(NodeId id, TaskId task, Outcome outcome, Gang::MpiSigns signs);

    std::map<JobId, Job> jobs_;
    std::unordered_map<NodeId, Node> nodes_;
    std::map<BlockId, BlockIndex> blocks_;  // none is empty
    std::map<TaskId, LiveGang> gangs_;
    Queue queue_;  // of plain tasks
    Queue gang_queue_;
    Queue guest_queue_;
    Queue blocked_;
    std::multimap<TaskId, Watcher> watchers_;
    std::uint64_t last_round_ = 0;
    std::deque<Ending> setbacks_;  // that the journal may not know of yet
    std::optional<Reservation> reservation_;
    bool plain_tasks_turn_ = false;
    std::set<NodeId> with_idle_workers_;
    std::set<NodeId> with_room_;
    std::set<NodeId> holding_ahead_;
    std::set<NodeId> ailing_;
    std::uint64_t workers_ = 0;
    std::int32_t lowest_priority_ = 0;  // no unfinished job's is lower
    // For the next advance().
    std::deque<Ending> endings_;
    std::set<JobId> finished_;
    std::set<TaskId> changed_gangs_;
    Effects effects_;
};

}  // namespace pilot::core
