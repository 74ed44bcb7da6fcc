#pragma once

#include "worker/lease.h"
#include "worker/recipe.h"

namespace pilot {

/// Runs one task at a time for the agent at the other end of `socket`. When that is gone, it ends
/// its task and returns. CHLD, TERM, INT and HUP must be blocked.
void run_worker(const Seat& seat, Fd socket, const Lease& lease);

}  // namespace pilot
