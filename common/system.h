// Facts about this host and this process.
#pragma once

#include <string>

#include "common/duration.h"
#include "common/file.h"

namespace pilot {

/// Goes on counting while the machine is suspended, as leases must.
Time current_time();
double unix_time();

std::string host_name();
/// Differs each time the host is started.
std::string boot_id();
Path own_executable();
unsigned current_umask();

/// A descriptor from which the signals that this thread has blocked can be read.
Fd watch_blocked_signals();

/// Sixteen hexadecimal digits that no one else has.
std::string random_token();

/// "TERM" for SIGTERM.
std::string signal_name(int signal);

}  // namespace pilot
