// Which process may write to a state directory. File locks cannot say: shared file systems often
// lack them. Each owner instead adds the next numbered record with link(), which only one can win.
//
// Whether an owner on another host lives cannot be seen from its pid. So an owner keeps changing
// a second file, its pulse, and ends at once when it finds that it has a successor.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>
#include <thread>

#include "common/duration.h"
#include "coordinator/state_directory.h"

namespace pilot {

/// An owner on another host whose pulse has stood still for this long may be replaced.
inline constexpr Duration kPulsePatience = 10s;

/// A process, told from any later one with its pid.
struct ProcessMark {
    static ProcessMark of(pid_t pid);
    bool is_alive() const;

    pid_t pid = 0;
    std::uint64_t start_ticks = 0;
};

struct Owner {
    enum class State : std::uint8_t {
        kRunning,    // or about to be restarted by its keeper
        kElsewhere,  // on another host
        kDied,
        kStopped,
    };

    State state() const;
    bool may_be_alive() const { return state() == State::kRunning || state() == State::kElsewhere; }
    /// Whether a process of it exists on this host, even if it has given up the directory.
    bool has_process() const;

    std::string host;
    std::string boot;
    ProcessMark process;
    ProcessMark keeper;  // which restarts it; pid 0 if there is none
    bool released = false;
};

/// The latest owner; nothing if the directory never had one.
std::optional<Owner> find_owner(const StateDirectory& directory);

Duration time_since_pulse(const StateDirectory& directory);
/// Watches the latest owner's pulse, for up to kPulsePatience.
bool has_pulse(const StateDirectory& directory);

class Ownership {
public:
    /// Refuses, naming the owner, if there is one that may be alive. For one on another host, that
    /// takes a while to find out.
    Ownership(StateDirectory directory, pid_t keeper = 0);

    /// Ends the process if it has been replaced. To be called before each write to the journal, in
    /// case the process was frozen.
    void confirm();
    /// Whether someone has deleted the directory.
    bool is_orphaned() const { return is_orphaned_; }
    /// Without this, the directory looks as it would after a crash.
    void release();

private:
    void claim();
    void beat();

    StateDirectory directory_;
    Owner self_;
    std::uint64_t generation_ = 0;
    std::atomic<Time> confirmed_at_;
    std::atomic<bool> is_orphaned_ = false;
    std::jthread heart_;
};

}  // namespace pilot
