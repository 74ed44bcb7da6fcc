// Whether a rank is an MPI program. If it is, and never contacts us, it has run as a world of one.
#pragma once

#include <sys/types.h>

#include <set>

#include "common/os/file.h"

namespace pilot {

/// Whether the executable names an MPI library among those that it needs.
bool is_linked_with_mpi(const Path& program);

/// Also sees through wrapper scripts and dlopen, but only while the process runs.
bool descendant_has_mpi_loaded(const std::set<pid_t>& spared);

}  // namespace pilot
