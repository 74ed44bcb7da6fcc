// What the dispatcher wants done. The records must be on disk before the orders are sent.
#pragma once

#include <variant>
#include <vector>

#include "coordinator/core/model.h"

namespace pilot::core {

namespace record {

struct Queued {
    JobId job;
    Range tasks;
};

struct Granted {
    JobId job;
    Range tasks;
    NodeId node;
    CancelCause cancel_requested;  // set once the node has been told to cancel them
};

/// Without a further attempt.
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
    bool is_first;  // of the attempt's processes
};

struct GangChanged {
    TaskId task;
    Gang gang;
};

/// Its Ended follows.
struct GangEnded {
    TaskId task;
};

struct Ended {
    TaskId task;
    History history;  // with this attempt
    NodeId node;
    Outcome outcome;
    TaskState state;  // of the task: waiting, if it will run again
    CancelCause cause;
    bool was_started;  // whether a Started record came before
};

/// Its dependencies have been met.
struct DependenciesMet {
    JobId job;
};

struct SetAside {
    NodeId node;
    bool is_aside;
};

struct NodeGone {
    NodeId node;
};

}  // namespace record

using Record = std::variant<record::Queued, record::Granted, record::Cancelled, record::Started,
                            record::GangChanged, record::GangEnded, record::Ended,
                            record::DependenciesMet, record::SetAside, record::NodeGone>;

namespace order {

struct Grant {
    JobId job;
    Range tasks;
    std::uint32_t attempt;
};

/// Return up to `count` tasks that have not started.
struct Recall {
    std::uint64_t count;
};

struct Cancel {
    JobId job;
    Range tasks;
};

/// Start this node's part of the task's gang.
struct Launch {
    TaskId task;
};

}  // namespace order

struct Order {
    NodeId node;
    std::variant<order::Grant, order::Recall, order::Cancel, order::Launch> what;
};

struct Effects {
    std::vector<Record> records;
    std::vector<Order> orders;
    /// To be passed to Dispatcher::on_failures_committed() once the records are on disk.
    std::size_t uncommitted_failures = 0;
    std::vector<JobId> retired;  // no task is unfinished, and the core has forgotten the job
};

}  // namespace pilot::core
