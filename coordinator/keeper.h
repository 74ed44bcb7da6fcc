#pragma once

#include <functional>

namespace pilot {

/// Runs `serve` in a child, and again whenever that is killed by a signal, unless that has happened
/// too often of late. Signals that ask for a stop are passed on, and a child that is started after
/// one is told to stop at once. `on_started` runs here once the first child exists. The process
/// must have no other thread. Returns the last child's exit status.
int keep_alive(const std::function<int(bool stops_at_once)>& serve,
               const std::function<void()>& on_started);

}  // namespace pilot
