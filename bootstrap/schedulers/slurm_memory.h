// Asking Slurm for as much of a whole node's memory as the site allows.
#pragma once

#include "bootstrap/scheduler.h"

namespace pilot::slurm {

inline constexpr const char* kAllMemory = "--mem=0";

/// Runs sbatch. Where the request for all memory is pilot's own, it becomes the partition's limit
/// if that is lower, and is left out if the site refuses the job with it.
CommandResult run_sbatch(Host& host, const Rendering& rendering);

}  // namespace pilot::slurm
