#include "common/error.h"
#include "coordinator/core/dispatch/dispatcher.h"

namespace pilot::core {
namespace {

void require(bool holds, const char* claim) {
    if (!holds) fail("broken invariant: {}", claim);
}

void add_disjoint(RangeSet& all, const RangeSet& tasks) {
    const std::uint64_t expected = all.size() + tasks.size();
    for (const Range& range : tasks.ranges()) all.insert(range);
    require(all.size() == expected, "a task is in one place only");
}

void add_waiting(std::map<JobId, RangeSet>& placed, const Queue& queue) {
    for (const auto& [priority, level] : queue.levels()) {
        for (const auto& [job, entry] : level.jobs) {
            add_disjoint(placed[job], entry.tasks);
            require(level.heads.contains(job) == (job == *entry.lane->second.begin()),
                    "each lane has its oldest job as its head");
        }
    }
}

}  // namespace

void Dispatcher::check_invariants() const {
    std::map<JobId, RangeSet> placed;
    std::uint64_t workers = 0;
    for (const auto& [id, node] : nodes_) {
        std::uint64_t held = 0;
        for (const auto& [job, tasks] : node.tasks) {
            require(jobs_.at(job).holders.contains(id), "a job knows who holds its tasks");
            add_disjoint(placed[job], tasks);
            held += tasks.size();
        }
        for (const auto& [task, started] : node.running) {
            require(node.tasks.at(task.job).contains(task.position), "a running task is held");
        }
        require(held == node.held, "a node's count matches its tasks");
        require(with_idle_workers_.contains(id) == (node.takes_work() && node.idle_workers() > 0),
                "idle nodes are listed");
        require(node.available.free == (node.takes_work() ? node.free() : Resources{}),
                "a node is filed under what it has free");
        Resources booked;
        for (const TaskId task : node.parts) {
            const Gang& gang = gangs_.at(task).gang;
            booked = booked + gang.parts[gang.part_on(id).value()].booked;
        }
        require(booked == node.booked && node.traits.capacity.total.covers(booked),
                "nothing is booked twice");
        workers += node.traits.capacity.total.workers;
    }
    for (const auto& [task, live] : gangs_) {
        RangeSet alone;
        alone.insert(Range::of(task.position));
        add_disjoint(placed[task.job], alone);
        for (const Gang::Part& part : live.gang.parts) {
            require(part.is_done || nodes_.at(part.node).parts.contains(task),
                    "a node knows its parts");
        }
    }
    require(workers == workers_, "the count of workers matches the nodes");
    for (const auto& [id, job] : jobs_) {
        for (const auto& [cause, cancel_requested] : job.cancel_requested) {
            for (const Range& range : cancel_requested.ranges())
                require(placed[id].within(range) == std::vector{range}, "a doomed task is held");
        }
    }
    for (const Queue* const queue : all_queues(*this)) add_waiting(placed, *queue);
    for (const auto& [id, job] : jobs_)
        require(placed[id].size() == job.unfinished, "no unfinished task is mislaid");
}

}  // namespace pilot::core
