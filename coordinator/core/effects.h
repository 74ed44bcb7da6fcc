// What the dispatcher wants done. The records must be on disk before the orders are sent.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "coordinator/core/model.h"

namespace pilot::core {

namespace record {

/// The tasks wait again.
struct Queued {
    JobId job;
    Range tasks;
};

/// The node holds the tasks. A gang is recorded under its first node.
struct Granted {
    JobId job;
    Range tasks;
    NodeId node;
    /// This is kNone until the node has been told to cancel the tasks.
    CancelCause cancel_requested;
    /// These two are set when the node is first given the tasks.
    std::uint32_t revision = 0;
    std::uint32_t attempt = 0;
};

/// The tasks were cancelled while no attempt of theirs was running.
struct Cancelled {
    JobId job;
    Range tasks;
    CancelCause cause;
};

struct Started {
    TaskId task;
    std::uint32_t attempt;
    NodeId node;
    Process process;
    /// This is the first process of the attempt.
    bool is_first;
};

struct GangChanged {
    TaskId task;
    /// A gang is large, and would make every record so.
    std::shared_ptr<const Gang> gang;
};

/// The gang is over. An Ended record for its task follows.
struct GangEnded {
    TaskId task;
};

struct Ended {
    TaskId task;
    /// The counts include this attempt.
    AttemptCounts counts;
    NodeId node;
    Outcome outcome;
    /// The state of the task, which is kWaiting if it will run again.
    TaskState state;
    CancelCause cause;
    /// A Started record came before this one.
    bool was_started;
};

/// The job no longer waits for others.
struct DependenciesMet {
    JobId job;
};

/// Each task or rank of the job now reserves this much memory, which is more than it asked for.
struct MemoryRaised {
    JobId job;
    std::uint64_t memory;
};

struct SetAside {
    NodeId node;
    bool is_aside;
};

struct NodeGone {
    NodeId node;
};

}  // namespace record

using Record =
    std::variant<record::Queued, record::Granted, record::Cancelled, record::Started,
                 record::GangChanged, record::GangEnded, record::Ended, record::DependenciesMet,
                 record::MemoryRaised, record::SetAside, record::NodeGone>;

namespace order {

struct Grant {
    JobId job;
    Range tasks;
    std::uint32_t attempt;
    /// What one task takes on that node.
    Resources each;
};

/// The node is to give back up to `count` tasks that have not started.
struct Revoke {
    std::uint64_t count;
    /// If this is set, only tasks that take this much are meant.
    std::optional<Resources> each;
};

/// The node is to give back those of these tasks that have not started.
struct Recall {
    JobId job;
    Range tasks;
};

struct Cancel {
    JobId job;
    Range tasks;
};

/// The node is to start its part of the task's gang.
struct Launch {
    TaskId task;
};

}  // namespace order

struct Order {
    NodeId node;
    std::variant<order::Grant, order::Revoke, order::Recall, order::Cancel, order::Launch> what;
};

struct Effects {
    std::vector<Record> records;
    std::vector<Order> orders;
    /// Pass this to Dispatcher::on_failures_committed() once the records are on disk.
    std::size_t uncommitted_failures = 0;
    /// These jobs have no unfinished task, and the core has forgotten them.
    std::vector<JobId> retired;
};

}  // namespace pilot::core
