#pragma once

#include <list>

#include "worker/agent/part.h"

namespace pilot {

/// The node's parts of gangs: which workers and GPUs each has, and which guests it hosts.
class Parts {
public:
    Parts(const NodeSettings& settings, const node::Hardware& hardware, EventLoop& loop,
          node::LocalQueue& local_queue, WorkerPool& worker_pool,
          CoordinatorLink& coordinator_link);

    // From the coordinator.

    void launch(std::shared_ptr<const wire::JobDefinition> job, const wire::Order::Launch& order);
    void cancel(const wire::TaskRange& tasks);
    void signal(const wire::Order::Signal& order);
    void feed(const wire::Input& input);
    void receive(const wire::Exchange& exchange);
    void repeat_exchanges() const;
    /// Ends all parts, and those that are launched from now on.
    void close(wire::Outcome::Interruption cause, const std::string& reason);

    // From the workers.

    /// False if the worker serves no part.
    bool hear(WorkerPool::Index worker, wire::FromWorker& update);
    void worker_gone(WorkerPool::Index worker,
                     const std::function<wire::Outcome(const wire::AttemptId&)>& outcome_of);

    /// Reports the parts that are over, and starts those for which there is room.
    void advance(Time now);
    Time next_due() const { return next_due_; }
    void add_holdings(node::TaskSets& holdings) const;
    bool empty() const { return entries_.empty() && guests_.empty(); }

private:
    struct Entry {
        std::unique_ptr<Part> part;
        std::vector<node::Seat> seats;       // none for a guest, and while it waits
        std::set<WorkerPool::Index> guests;  // the workers of its guests, until they are gone
        bool has_dismissed_guests = false;
    };

    /// Which process of which part a worker has.
    struct Duty {
        TaskId task;
        std::uint32_t local;
    };

    struct Guest {
        wire::AttemptId id;
        std::optional<TaskId> host;
    };

    Entry* find(const wire::AttemptId& id);
    bool seat(TaskId task);
    void seat_guest(Entry& entry);
    void start(Entry& entry, const std::vector<Part::Place>& places, const Subjob* host);
    void dismiss_guests(Entry& host);
    void retire(Entry& entry);

    Part::Context context_;
    node::LocalQueue& local_queue_;
    std::shared_ptr<PmixLink> pmix_;
    std::map<TaskId, Entry> entries_;
    std::list<TaskId> waiting_;  // for workers

    std::unordered_map<WorkerPool::Index, Duty> duties_;
    std::unordered_map<WorkerPool::Index, Guest> guests_;
    std::set<std::uint32_t> free_gpus_;
    Time next_due_ = kNever;
    std::optional<std::pair<wire::Outcome::Interruption, std::string>> closing_;
};

}  // namespace pilot
