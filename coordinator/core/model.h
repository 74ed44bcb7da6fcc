// The plain values that the core is told about, and answers with.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/duration.h"
#include "common/model/ids.h"
#include "common/range_set.h"
#include "coordinator/core/dispatch/gang.h"
#include "coordinator/core/dispatch/histories.h"

namespace pilot::core {

/// The most that is allowed from a block's first node to its last.
inline constexpr Duration kJoinTime = 90s;
/// The node checks a task's time again when its turn comes; this keeps the two from disagreeing.
inline constexpr Duration kStartMargin = 500ms;

// The journal stores these enumerations by value, and the protocol's have the same values.

enum class TaskState : std::uint8_t { kWaiting, kRunning, kSucceeded, kFailed, kCancelled };

/// kFullDisk is the user's too. It also drops the output that is not stored yet.
enum class CancelCause : std::uint8_t { kNone, kUser, kMaxFails, kDependency, kFullDisk };

enum class BlockState : std::uint8_t { kSubmitting, kQueued, kRunning, kDraining, kEnded, kFailed };

/// Where a guest runs: on a node, or on the workers of a launcher's subjob, or on both at once.
struct Visit {
    std::string node;
    std::optional<TaskId> host;
    std::uint32_t attempt = 0;  // of the host
};

struct JobRules {
    std::int32_t priority = 0;
    std::optional<Duration> time_limit;
    std::uint32_t retries = 0;
    std::uint64_t max_fails = 0;  // 0: no limit
    Shape shape;
    std::optional<Visit> visit;
    /// An interrupted attempt cannot be repeated, as when it has eaten its input.
    bool runs_once = false;

    /// How long before its end a task is sent the signal of `--signal`.
    Duration signal_lead{};
    /// Jobs that run the same program have the same number here.
    std::uint64_t program = 0;
    /// What a node must keep in memory for one task at most, and for the job.
    std::uint64_t task_bytes = 0;
    std::uint64_t job_bytes = 0;

    /// What must be left of a block for a task to start there.
    Duration time_needed() const { return std::max(time_limit.value_or(0s), signal_lead); }
    bool ends_by(Time deadline, Time now) const {
        return now + time_needed() + kStartMargin <= deadline;
    }
};

inline constexpr Position kWholeJob = ~Position{0};

/// On all jobs of a range, or on one task of a range of one job.
struct Dependency {
    Range jobs;
    Position position = kWholeJob;
    bool needs_success = true;
};

/// Unfinished tasks that are handed to the core: a new job, a retry, or what a restart finds.
struct JobSnapshot {
    struct Held {
        NodeId node = 0;
        Range tasks;
        CancelCause cancel_requested = CancelCause::kNone;
    };

    JobId job = 0;
    JobRules rules;
    std::uint64_t failed = 0;  // counts toward max_fails
    std::vector<Range> waiting;
    std::vector<Held> held;
    std::map<Position, double> running;  // of those held, with when they started
    std::map<Position, Gang> gangs;      // of those held
    Histories history;
    // By the journal, which may lag behind the core.
    std::vector<Dependency> after;  // that have not ended
    bool is_unsatisfiable = false;  // one that had to succeed has not
};

struct NodeTraits {
    BlockId block = 0;
    std::string name;
    std::uint32_t block_nodes = 1;
    Capacity capacity;
    Duration lease{};
    Time deadline = kNever;
};

struct Process {
    std::uint32_t worker = 0;
    std::optional<std::uint32_t> rank;
    std::int32_t pid = 0;  // 0: it has exited, and its gang has not
    double started = 0;    // Unix seconds, on the node's clock
};

}  // namespace pilot::core
