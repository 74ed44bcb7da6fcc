#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/model/ids.h"

namespace pilot::core {

/// Why an attempt has not succeeded, whatever its exit code. As in proto/job.proto.
enum class Interruption : std::uint8_t {
    kNone,
    kTimeLimit,
    kCancelled,
    kLost,
    kReleased,
    kFault,
    kEvicted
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
    /// What the signal of `--signal` has announced, if it was sent.
    Interruption warning = Interruption::kNone;

    std::uint32_t leftovers = 0;  // processes that were ended after the first had exited

    /// A process that outlived the first has exited by itself, as a solver behind a script may.
    bool has_child_exited = false;

    bool is_success() const { return interruption == Interruption::kNone && exit_code == 0; }
};

}  // namespace pilot::core
