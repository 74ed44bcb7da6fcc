// What the journal would hold, task by task.
#pragma once

#include "common/overloaded.h"
#include "coordinator/core/effects.h"
#include "coordinator/core/provision/autoscaler.h"
#include "tests/simulation/machine.h"

namespace pilot::simulation {

struct Disk {
    struct Task {
        core::TaskState state = core::TaskState::kWaiting;
        NodeId node = 0;
        core::CancelCause cancel_requested = core::CancelCause::kNone;
        core::History history;
        std::optional<core::Gang> gang;

        bool is_over() const { return state > core::TaskState::kRunning; }
    };

    struct Node {
        BlockId block = 0;
        wire::Hello hello;
        std::uint64_t last_report = 0;
    };

    void apply(const core::Record& entry, Ledger& ledger) {
        namespace record = core::record;
        const auto change = [&](JobId job, Range range, const auto& edit) {
            for (Position position = range.begin; position < range.end; ++position) {
                Task& task = tasks.at({job, position});
                require(!task.is_over(), "a task has one outcome");
                edit(task);
                if (task.is_over()) ledger.recorded_as_over.insert({job, position});
            }
        };
        std::visit(
            Overloaded{
                [&](const record::Queued& r) {
                    change(r.job, r.tasks, [](Task& task) { task = {.history = task.history}; });
                },
                [&](const record::Granted& r) {
                    require(may_start(r.job),
                            "no job starts before the one that it needs has succeeded");
                    change(r.job, r.tasks, [&](Task& task) {
                        std::tie(task.node, task.cancel_requested) =
                            std::pair(r.node, r.cancel_requested);
                    });
                },
                [&](const record::Cancelled& r) {
                    change(r.job, r.tasks,
                           [](Task& task) { task.state = core::TaskState::kCancelled; });
                },
                [&](const record::Started& r) {
                    tasks.at(r.task).state = core::TaskState::kRunning;
                },
                [&](const record::GangChanged& r) { tasks.at(r.task).gang = r.gang; },
                [&](const record::GangEnded& r) { tasks.at(r.task).gang.reset(); },
                [&](const record::Ended& r) {
                    require(r.history.attempts == tasks.at(r.task).history.attempts + 1,
                            "each attempt is recorded once");
                    require(r.state != core::TaskState::kSucceeded ||
                                ledger.have_succeeded.contains(r.task),
                            "a success is real");
                    change(r.task.job, Range::of(r.task.position),
                           [&](Task& task) { task = {.state = r.state, .history = r.history}; });
                },
                [&](const record::DependenciesMet& r) {
                    require(may_start(r.job), "no job is released before its time");
                },
                [](const record::SetAside& /*r*/) {},
                [&](const record::NodeGone& r) { nodes.erase(r.node); },
            },
            entry);
    }

    bool has_any(JobId job, bool (*is_such)(const Task&)) const {
        return std::any_of(tasks.lower_bound({job, 0}), tasks.lower_bound({job + 1, 0}),
                           [&](const auto& task) { return is_such(task.second); });
    }

    bool may_start(JobId job) const {
        return !after.contains(job) || !has_any(after.at(job), [](const Task& task) {
            return task.state != core::TaskState::kSucceeded;
        });
    }

    core::JobSnapshot snapshot_of(JobId job) const {
        core::JobSnapshot snapshot{.job = job, .rules = jobs.at(job)};
        if (const auto on = after.find(job); on != after.end()) {
            if (has_any(on->second, [](const Task& task) { return !task.is_over(); }))
                snapshot.after = {{Range::of(on->second)}};
            snapshot.is_unsatisfiable = has_any(on->second, [](const Task& task) {
                return task.state > core::TaskState::kSucceeded;
            });
        }
        for (auto next = tasks.lower_bound({job, 0}); next != tasks.lower_bound({job + 1, 0});
             ++next) {
            const auto& [id, task] = *next;
            if (task.state == core::TaskState::kFailed) ++snapshot.failed;
            if (task.is_over()) continue;
            if (task.history.attempts > 0)
                snapshot.history.set(Range::of(id.position), task.history);
            if (task.state == core::TaskState::kRunning) snapshot.running[id.position] = 0;
            if (task.gang) snapshot.gangs[id.position] = *task.gang;
            if (task.node == 0) {
                snapshot.waiting.push_back(Range::of(id.position));
            } else {
                snapshot.held.push_back({task.node, Range::of(id.position), task.cancel_requested});
            }
        }
        return snapshot;
    }

    std::map<JobId, core::JobRules> jobs;
    std::map<JobId, JobId> after;  // the job whose success each needs
    std::map<TaskId, Task> tasks;
    std::map<NodeId, Node> nodes;
    std::map<BlockId, core::BlockStatus> blocks;
    std::optional<core::PoolStatus> pool;
    NodeId last_node = 0;
};

}  // namespace pilot::simulation
