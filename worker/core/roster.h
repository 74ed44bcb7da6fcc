// An agent's books: which granted task waits, and which worker runs what. Events change them, and
// advance() answers with what must be done. There is no I/O and no clock here.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/duration.h"
#include "common/ids.h"
#include "common/range_set.h"

namespace pilot::node {

using WorkerIndex = std::uint32_t;
using TaskSets = std::map<JobId, RangeSet>;

struct Task {
    TaskId id;
    std::uint32_t attempt = 0;
    std::uint64_t number = 0;
    std::string line;
};

struct JobTerms {
    Duration time_limit{};
    bool counts_failures = false;  // a failure may cancel the job's other tasks
};

struct RosterEffects {
    std::vector<WorkerIndex> start;  // each with the task that it now holds
    TaskSets returned;
};

class Roster {
public:
    Roster(std::uint32_t workers, Time deadline) : workers_(workers), deadline_(deadline) {}

    // From the coordinator.

    void grant(Task task, JobTerms terms);
    /// Returns up to `count` of the tasks that would have had to wait longest.
    void recall(std::uint64_t count);
    /// Returns those that wait, and names the workers that run the others.
    std::vector<WorkerIndex> cancel(JobId job, Range tasks);
    /// Returns all tasks that wait, now and from now on, and names the workers that are busy.
    std::vector<WorkerIndex> close();

    // From the workers.

    /// A worker is ready for a task, for the first time or again.
    void worker_free(WorkerIndex worker, bool task_failed = false);
    /// It keeps its task until its replacement is free.
    void worker_down(WorkerIndex worker);

    RosterEffects advance(Time now);

    const std::optional<Task>& task_of(WorkerIndex worker) const { return workers_.at(worker); }
    TaskSets holdings() const;
    bool is_idle() const { return busy_ == 0 && queue_.empty(); }
    /// Whether a worker may soon have to wait for the coordinator.
    bool is_short_of_work() const { return queue_.size() < workers_.size(); }

private:
    struct Waiting {
        Task task;
        JobTerms terms;
    };

    void give_back(TaskId task) { returned_[task.job].insert(Range::of(task.position)); }
    void give_back(JobId job, Range tasks);

    std::vector<std::optional<Task>> workers_;
    std::vector<JobTerms> terms_{workers_.size()};  // of each worker's task
    std::deque<WorkerIndex> free_;
    std::size_t busy_ = 0;
    std::deque<Waiting> queue_;
    TaskSets returned_;
    Time deadline_;
    bool closed_ = false;
};

}  // namespace pilot::node
