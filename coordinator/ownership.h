// Which process may write to a state directory. File locks cannot say: shared file systems often
// lack them. Each owner instead adds the next numbered record with link(), which only one can win.
#pragma once

#include <sys/types.h>

#include <optional>

#include "coordinator/state_directory.h"

namespace pilot {

struct Owner {
    enum class State : std::uint8_t {
        kRunning,
        kElsewhere,  // on another host, where we cannot see whether it lives
        kDied,
        kStopped,
    };

    State state() const;
    bool may_be_alive() const { return state() == State::kRunning || state() == State::kElsewhere; }
    /// Whether its process exists on this host, even if it has given up the directory.
    bool has_process() const;

    std::string host;
    std::string boot;
    pid_t pid = 0;
    std::uint64_t start_ticks = 0;
    bool released = false;
};

/// The latest owner; nothing if the directory never had one.
std::optional<Owner> find_owner(const StateDirectory& directory);

class Ownership {
public:
    /// Refuses, naming the owner, if there is one that may be alive.
    explicit Ownership(const StateDirectory& directory);

    /// Without this, the directory looks as it would after a crash.
    void release();

private:
    Path record_;
    Owner self_;
};

}  // namespace pilot
