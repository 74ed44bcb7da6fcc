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
        kUnknown,  // the job may exist, as after a time-out
    };
    Verdict verdict = Verdict::kUnknown;
    std::string ticket;
    std::string words;  // the scheduler's own
};

struct Sighting {
    enum class State : std::uint8_t {
        kQueued,
        kRunning,
        kGone,
        kNoAnswer,  // evidence of nothing
    };
    State state = State::kNoAnswer;
    std::string ticket;
    std::string words;
};

/// Polls start at `soonest` after something has happened, and slow down to `latest`.
struct PollPace {
    Duration soonest{};
    Duration latest{};
};

}  // namespace pilot
