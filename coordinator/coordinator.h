#pragma once

#include <functional>

#include "common/state/state_directory.h"

namespace pilot {

struct CoordinatorOptions {
    StateDirectory directory;
    /// Stops when its last block has ended. For one inside an allocation, which must not outlive
    /// it.
    bool ends_with_blocks = false;
    /// Stops when this descriptor reaches its end. For one that serves a single command.
    int lifeline = -1;
    /// The process that restarts it, if any.
    int keeper = 0;
    /// For one whose predecessor was killed after the keeper had been told to stop.
    bool stops_at_once = false;
};

/// Takes the directory over and serves it until it is told to stop, by a client or by a signal.
/// Calls `on_ready` once clients can connect.
void run_coordinator(const CoordinatorOptions& options, const std::function<void()>& on_ready);

}  // namespace pilot
