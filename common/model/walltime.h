#pragma once

#include <optional>

#include "common/duration.h"

namespace pilot {

/// How long before its deadline a node leaves, if it has `left` when it starts. The warning never
/// takes up most of a short allocation.
inline Duration warning_time(Duration left, std::optional<Duration> warn_before) {
    return warn_before ? std::min(*warn_before, left * 9 / 10) : std::min<Duration>(60s, left / 5);
}

}  // namespace pilot
