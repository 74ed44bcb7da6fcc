#pragma once

#include "common/duration.h"

namespace pilot {

/// Allows a burst, and from then on one event in each interval.
class RateLimit {
public:
    RateLimit(int burst, Duration interval)
        : credit_(interval * (burst - 1)), interval_(interval) {}

    Time next_allowed() const { return paid_until_ - credit_; }
    void spend(Time now) { paid_until_ = std::max(paid_until_, now) + interval_; }

private:
    Duration credit_;
    Duration interval_;
    Time paid_until_;
};

}  // namespace pilot
