#pragma once

#include <string>

namespace pilot {

/// Serves a coordinator on stdin and stdout, until that has gone: runs its scheduler commands, and
/// carries its agents' connections. If this is not `host`, it goes on to that one by ssh.
[[noreturn]] void run_relay(const std::string& host);

}  // namespace pilot
