#pragma once

#include <deque>
#include <map>

#include "cli/output/overview.h"

namespace pilot {

/// The frames of `status --watch`. Rates come from the frames that have gone before.
class Dashboard {
public:
    /// For stdout as it is now: a terminal is drawn over, and anything else gets plain text.
    std::string draw(const Overview& overview, Time now);

private:
    struct Sample {
        Time time;
        std::uint64_t finished;
    };

    /// Tasks per second; nothing until one has been seen to end.
    std::optional<double> rate_of(const wire::JobRow& job, Time now);

    std::map<JobId, std::deque<Sample>> samples_;
};

}  // namespace pilot
