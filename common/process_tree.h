// Finding and ending processes by their ids and their ancestry, never by name.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>

namespace pilot {

/// Tells a process from a later one with the same pid. Nothing if it has ended.
std::optional<std::uint64_t> process_start_ticks(pid_t pid);

/// Makes this process the parent of every descendant that loses its own, so that none can escape.
void become_subreaper();

/// Signals every descendant of this process, except the `spared` children and theirs. Returns how
/// many there were, counting those that have ended and are not yet reaped.
std::size_t signal_descendants(int signal, const std::set<pid_t>& spared = {});

}  // namespace pilot
