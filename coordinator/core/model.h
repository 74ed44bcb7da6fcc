// The plain values that the core is told about, and answers with.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/duration.h"
#include "common/ids.h"
#include "common/range_set.h"

namespace pilot::core {

// The journal stores these enumerations by value, and the protocol's have the same values.

enum class TaskState : std::uint8_t { kWaiting, kRunning, kSucceeded, kFailed, kCancelled };

enum class CancelCause : std::uint8_t { kNone, kUser, kMaxFails };

/// Why pilot itself ended an attempt.
enum class Interruption : std::uint8_t { kNone, kTimeLimit, kCancelled, kLost, kReleased };

enum class BlockState : std::uint8_t { kSubmitting, kQueued, kRunning, kDraining, kEnded, kFailed };

struct JobRules {
    std::int32_t priority = 0;
    std::optional<Duration> time_limit;
    std::uint32_t retries = 0;
    std::uint64_t max_fails = 0;  // 0: no limit
};

/// A task's past. Most tasks have none, and no entry.
struct History {
    std::uint32_t attempts = 0;
    std::uint32_t failures = 0;  // since it was last queued by the user
    std::uint32_t losses = 0;    // likewise
};

/// Unfinished tasks that are handed to the core: a new job, a retry, or what a restart finds.
struct Backlog {
    struct Held {
        NodeId node = 0;
        Range tasks;
        CancelCause doomed = CancelCause::kNone;
    };

    JobId job = 0;
    JobRules rules;
    std::uint64_t failed = 0;  // counts toward max_fails
    std::vector<Range> waiting;
    std::vector<Held> held;
    std::map<Position, double> running;  // of those held, with when they started
    std::map<Position, History> history;
};

struct NodeTraits {
    BlockId block = 0;
    std::string name;
    std::uint32_t workers = 0;
    Duration lease{};
    Time deadline = kNever;
};

struct Process {
    std::uint32_t worker = 0;
    std::int32_t pid = 0;
    double started = 0;  // Unix seconds, on the node's clock
};

struct Outcome {
    Interruption interruption = Interruption::kNone;
    std::optional<std::int32_t> exit_code;
    std::optional<std::int32_t> signal;
    std::string reason;
    double started = 0;
    double ended = 0;  // 0: no one saw it end
    double cpu_seconds = 0;
    std::uint64_t max_rss_bytes = 0;
    std::string stderr_tail;
};

}  // namespace pilot::core
