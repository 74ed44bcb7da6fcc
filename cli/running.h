#pragma once

#include "cli/options/block_options.h"
#include "cli/options/target.h"

namespace pilot {

/// What `run` and `mpiexec` share: runs the job in the target's pilot, or in a private one if pilot
/// options were given or none is started. Returns the exit status.
int run_job(const Target& target, const BlockOptions& block_options, wire::Request submission);

/// Runs one process beside what is there, with our stdin, stdout and stderr.
int run_guest(const Target& target, wire::Request submission);

/// The launcher's subjob that this process belongs to, if any.
std::optional<wire::AttemptId> enclosing_subjob();

}  // namespace pilot
