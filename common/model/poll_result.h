// What a scheduler can say about a block. Adapters produce these, and the coordinator's core
// draws the conclusions.
#pragma once

#include <cstdint>
#include <string>

#include "common/duration.h"

namespace pilot {

struct Submission {
    enum class Verdict : std::uint8_t {
        kAccepted,
        kRefused,
        kNotSent,  // the scheduler's host is out of reach
        kUnknown,  // the job may exist, as after a time-out
    };
    Verdict verdict = Verdict::kUnknown;
    std::string ticket;
    std::string words;  // the scheduler's own
};

/// Whether a queued job's reason says that it will not start as it is.
inline bool is_unsatisfiable_reason(std::string_view words) {
    return words.starts_with("Can Never Run") || words == "PartitionNodeLimit" ||
           words == "PartitionTimeLimit" || words == "PartitionConfig";
}

struct PollResult {
    enum class State : std::uint8_t {
        kQueued,
        kRunning,
        kBroken,  // it stays in the queue, and will never run
        kGone,
        kNoAnswer,    // evidence of nothing
        kOutOfSight,  // a process on a host that the coordinator has left
    };
    State state = State::kNoAnswer;
    std::string ticket;
    std::string words;
    bool is_certain = false;      // it is said to be over for good, and not merely missing
    bool nodes_may_live = false;  // its end is no proof of theirs
    bool was_preempted = false;   // or lost a node: nothing was wrong with the job

    bool is_unsatisfiable() const {
        return state == State::kQueued && is_unsatisfiable_reason(words);
    }
};

/// Polls start at `soonest` after something has happened, and slow down to `latest`. A block that
/// has no job to poll has no pace.
struct PollPace {
    Duration soonest{};
    Duration latest{};
    Duration sustained{};  // after a burst, all blocks together poll no more often

    bool has_job() const { return latest > 0s; }
};

}  // namespace pilot
