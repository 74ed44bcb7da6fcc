#pragma once

#include <atomic>

#include "common/duration.h"
#include "worker/shared_array.h"

namespace pilot {

/// Until when the node may run its tasks. It lies in memory that forked children share, so the
/// workers and the supervisor keep to it even if the agent hangs.
class Lease {
public:
    Lease() { renew_until(kNever); }

    Time end() const { return end_[0]; }
    void renew_until(Time end) { end_[0] = end; }

private:
    static_assert(std::atomic<Time>::is_always_lock_free);
    SharedArray<std::atomic<Time>> end_{1};
};

}  // namespace pilot
