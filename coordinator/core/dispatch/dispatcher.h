// Which task is where. One function per event changes the books; advance() then hands out work
// and answers with everything that must be stored and sent. There is no I/O and no clock here.
//
// Every unfinished task is in a queue, or held by exactly one node, or is a gang. It leaves a node
// only when the node says so, or is known to be gone.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "coordinator/core/dispatch/queue.h"
#include "coordinator/core/dispatch/range_index.h"
#include "coordinator/core/effects.h"
#include "coordinator/core/placement/block_index.h"
#include "coordinator/core/provision/demand.h"

namespace pilot::core {

/// After this many attempts were lost with their worker or node, a task is to blame itself.
inline constexpr std::uint32_t kMaxLosses = 5;
/// From so many losses on, a task is suspected of killing its node, and is kept apart from others.
inline constexpr std::uint32_t kLossesOfSuspect = 2;
/// A task fails once so many blocks have ended under it without its catching the warning.
inline constexpr std::uint32_t kMaxEvictions = 100;
/// A node that has been silent this long is given no more work.
inline constexpr Duration kSilence = 4s;
/// Beyond its lease, the time a node needs to notice and to end its tasks.
inline constexpr Duration kLeaseGrace = 8s;

class Dispatcher {
public:
    // From users.

    void add(const JobSnapshot& snapshot);
    /// Gives a job these dependencies instead, unless its own have been met.
    void rebind(const JobSnapshot& snapshot);
    /// Returns how many tasks this newly concerns.
    std::uint64_t cancel(JobId id, Range tasks, CancelCause cause);
    /// While it is paused, no task is given to a node.
    void set_paused(bool is_paused) { is_paused_ = is_paused; }

    // From nodes. News of a task that the node does not hold is stale, and is ignored.

    /// A conversation opens. The node gets no work until it has been reconciled.
    void node_joined(NodeId id, const NodeTraits& traits, Time now);
    void reconcile(NodeId id, const std::map<JobId, RangeSet>& holdings);
    void node_heard(NodeId id, Time now);
    /// For a node that was set aside before a restart.
    void restore_set_aside(NodeId id);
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
    /// When a retry has waited long enough, and advance() should be called.
    Time next_due() const { return retry_times_.empty() ? kNever : retry_times_.begin()->first; }
    void on_failures_committed(std::size_t count);

    // For the autoscaler.
    std::vector<Demand> demand(Time now) const;
    BlockUse use_of(BlockId block) const;

    bool has_node(NodeId id) const { return nodes_.contains(id); }
    bool is_live(NodeId id, TaskId task, std::uint32_t attempt) const;
    bool is_live_in(BlockId block, TaskId task, std::uint32_t attempt) const;
    /// Whether the attempt is live, and what it writes is still to be stored.
    bool wants_output(NodeId id, TaskId task, std::uint32_t attempt) const;
    /// Returns how many of these tasks are known to run, and adds their nodes to the set.
    std::uint64_t find_running(JobId id, Range tasks, std::set<NodeId>& nodes) const;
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
    using FreeResources = BlockIndex::FreeResources;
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
        Histories history;
        std::map<CancelCause, RangeSet> cancel_requested;       // held, and to be cancelled
        std::map<Position, std::pair<NodeId, Time>> failed_on;  // of tasks that may be retried

        bool is_cancel_requested(Position position) const;
        CancelCause take_cancel_request(Position position);
    };

    struct Watcher {
        JobId job;
        std::uint64_t round;
        Dependency on;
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

    /// The failures of one program on a node since it last succeeded there.
    struct ProgramStreak {
        std::uint64_t program = 0;
        std::uint32_t failures = 0;
        Time since;
    };

    /// A node's current streak of failures, and what has been made of it. See health.cpp.
    struct Health {
        std::uint32_t failures = 0;
        /// From so many failures on, the node is ailing.
        std::uint32_t threshold = 5;
        bool has_succeeded = false;
        std::vector<std::uint64_t> programs;  // the latest that have failed
        Time since;
        Duration longest_failure{};

        bool is_set_aside = false;
        bool is_confirmed = false;  // another node has done better with what failed here
        bool runs_other_programs = false;
        bool has_had_trial = false;
        Time last_trial;
        Duration pause = 2s;  // from the last trial to the next

        bool is_ailing() const { return failures >= threshold; }
        bool is_proven() const { return failures == 0 || (has_succeeded && !is_ailing()); }
        bool has_failed(std::uint64_t program) const {
            return std::ranges::count(programs, program) > 0;
        }
    };

    struct Node {
        NodeTraits traits;
        Health health;
        std::vector<ProgramStreak> streaks;  // the latest last
        Time last_failure;
        Time heard;
        bool open = false;
        bool silent = false;
        bool recalling = false;
        bool is_leaving = false;
        std::uint64_t grants = 0;

        /// The suspects among its tasks and parts, with their losses. See isolation.cpp.
        std::map<TaskId, std::uint32_t> suspects;
        bool is_kept_for_suspect = false;
        // Plain tasks.
        std::map<JobId, RangeSet> tasks;
        std::uint64_t held = 0;
        std::uint64_t task_bytes = 0;
        std::uint64_t job_bytes = 0;
        std::map<TaskId, Run> running;
        std::optional<double> mean_task_seconds;
        // Gangs.
        std::set<TaskId> parts;
        Resources booked;
        Resources reserved;
        // Where classify() has filed it.
        FreeResources available;
        bool is_with_idle_workers = false;
        bool is_with_room = false;
        bool is_holding_ahead = false;

        bool is_up() const { return open && !silent; }
        bool is_empty() const { return held == 0 && parts.empty(); }
        bool is_isolating() const {
            return suspects.size() == 1 && suspects.begin()->second + 1 >= kMaxLosses;
        }
        bool takes_work() const { return is_up() && !is_kept_for_suspect && !is_isolating(); }
        Resources free() const {
            return traits.capacity.total - booked - Resources{.workers = held};
        }
        std::uint64_t plain_workers() const {
            return traits.capacity.total.workers - booked.workers;
        }
        std::uint64_t idle_workers() const { return (free() - reserved).workers; }
        std::uint64_t prefetched() const { return held - std::min(held, plain_workers()); }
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

    static auto all_queues(auto& self) {
        return std::array{&self.queue_,   &self.gang_queue_, &self.guest_queue_,
                          &self.blocked_, &self.suspects_,   &self.backing_off_};
    }
    /// Puts the tasks in the queue that they belong in.
    void enqueue(JobId id, Range tasks);
    /// Takes those that wait out of their queues, and returns them.
    RangeSet dequeue(JobId id, Range tasks);
    void hold(NodeId id, JobId job, Range tasks);
    std::vector<Range> release(NodeId id, JobId job, Range tasks);
    void lose(NodeId id, TaskId task, Interruption cause, const std::string& reason);
    /// `parts` are the other nodes that a gang has run on.
    void conclude(NodeId id, TaskId task, Outcome outcome, bool was_started,
                  std::span<const Gang::Part> parts = {});
    void back_off(TaskId task, Time until);
    void requeue(JobId id, Range tasks);
    void settle(JobId id, Range tasks, bool is_success);
    /// Keeps the sets of nodes that placement looks at in step with the node.
    void reindex(NodeId id);

    // In dependencies.cpp.
    void await(JobId id, const JobSnapshot& snapshot);
    bool is_unfinished(TaskId task) const;
    /// Returns false if nothing is left to wait for.
    bool watch(const Watcher& watcher);
    void cancel_dependents(const Ending& failure);
    void unblock_dependents(const Ending& ending);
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
    void prefetch(Time now);
    /// How many more tasks of the job the node's memory should be asked to hold.
    std::uint64_t room_in_bytes(const Node& node, JobId job) const;
    void rebalance(Time now);
    void recall_below(std::int32_t priority);
    void recall(NodeId id, std::uint64_t count);

    // In gang_placement.cpp.
    void place_gangs(Time now);
    /// Returns whether none of its tasks is left waiting.
    bool place_job(QueueKey job, bool is_backfill, bool overtakes, Time now);
    std::vector<Gang::Part> find_free_resources(const JobRules& rules,
                                                Resources FreeResources::* what, Time now,
                                                std::optional<TaskId> task = {}) const;

    /// How many ranks fit in `free`. None do on a node that the job avoids, except as a trial.
    std::uint64_t room_for(const JobRules& rules, const Node& node, const Resources& free, Time now,
                           bool is_trial = false) const;
    /// Looks at every node of every block, so it is for rare cases.
    std::vector<Gang::Part> lay_on_any_block(const JobRules& rules, Time now,
                                             const RoomOn& room_on) const;
    std::vector<Gang::Part> lay_on(const Shape& shape, const BlockIndex& block,
                                   const BlockIndex::Members& candidates,
                                   const RoomOn& room_on) const;
    std::optional<QueueKey> most_urgent_plain_job(Time now) const;

    // In reservation.cpp.
    /// False if no block could ever hold it.
    bool reserve_for(JobId id, Time now);
    std::vector<Gang::Part> soonest_room(const JobRules& rules, bool takes_sample, Time now) const;
    Time free_at(const std::vector<Gang::Part>& parts, Time Release::* when, Time now) const;
    std::vector<Release> releases(const Node& node, Time now) const;
    void reserve(std::optional<Reservation> reservation);
    bool ends_before_reservation(const JobRules& rules, Time now) const;
    void backfill_plain_tasks(Time now);

    // In isolation.cpp.
    void place_suspects(Time now);
    std::vector<Gang::Part> find_place_apart(TaskId task, bool may_wait, Time now) const;
    void keep_for_suspect(std::vector<Gang::Part> parts);
    void note_suspects(Node& node, JobId job, Range tasks);

    // In health.cpp.
    /// Whether the node takes any task, without a look at its history.
    static bool has_clean_record(const Node& node, Time now);
    void note_success(NodeId id, const JobRules& rules);
    void note_failure(NodeId id, TaskId task, const Outcome& outcome);
    /// Whether a failure on this node is to be blamed on the node, and not on the task.
    bool is_to_blame(NodeId id, TaskId task) const;
    static bool keeps_failing(const Node& node, std::uint64_t program);
    bool runs_on_sound_nodes(std::uint64_t program) const;
    void note_trial(Node& node, const JobRules& rules, Time now);
    void set_aside(NodeId id, bool is_confirmed);
    void clear_failures(NodeId id);
    void review_health(Time now);
    /// For each program that sound nodes hold tasks of, when the oldest of those began.
    std::map<std::uint64_t, Time> programs_on_sound_nodes() const;
    bool has_room_on_sound_nodes(const JobRules& rules, Time now) const;
    /// Whether the node gets the job's tasks only as trials.
    bool avoids(const JobRules& rules, const Node& node, Time now) const;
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
    void abort_gang(TaskId task);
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
    Queue suspects_;
    Queue backing_off_;
    std::multimap<Time, TaskId> retry_times_;
    std::multimap<TaskId, Watcher> watchers_;
    RangeIndex needed_ranges_;  // in which any failure cancels the dependent
    std::uint64_t last_round_ = 0;
    std::deque<Ending> uncommitted_failures_;  // that the journal may not know of yet
    std::optional<Reservation> reservation_;
    bool plain_tasks_turn_ = false;
    bool is_paused_ = false;
    std::vector<Gang::Part> kept_for_suspect_;
    std::set<NodeId> with_idle_workers_;
    std::set<NodeId> with_room_;
    std::set<NodeId> holding_ahead_;
    std::set<NodeId> ailing_;
    /// Where and when each program has last succeeded, for those that did so lately.
    std::unordered_map<std::uint64_t, std::pair<NodeId, Time>> successes_;
    // Answers that take a look at all nodes. The first lasts one advance(), and the second one
    // tick().
    mutable std::optional<std::map<std::uint64_t, Time>> sound_programs_;
    mutable std::map<std::pair<Shape, Duration>, bool> sound_room_;
    std::uint64_t workers_ = 0;
    std::int32_t lowest_priority_ = 0;  // no unfinished job's is lower
    // For the next advance().
    std::deque<Ending> endings_;
    std::set<JobId> finished_;
    std::set<TaskId> changed_gangs_;
    Effects effects_;
};

}  // namespace pilot::core
