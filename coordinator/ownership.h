// Which process may write to a state directory. File locks cannot say: shared file systems often
// lack them. Each owner instead adds the next numbered record with link(), which only one can win.
//
// A pid says nothing about an owner on another host, of another boot or in another pid namespace.
// So an owner keeps changing a second file, its pulse, and ends at once when it has a successor.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

#include "common/duration.h"
#include "common/state/state_directory.h"

namespace pilot {

/// An owner that cannot be seen, and whose pulse has stood still for this long may be replaced.
inline constexpr Duration kPulseTimeout = 10s;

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
        kElsewhere,  // its process cannot be seen from here, so only its pulse tells
        kDied,
        kStopped,
    };

    State state() const;
    bool may_be_alive() const { return state() == State::kRunning || state() == State::kElsewhere; }
    /// Whether a process of it exists on this host, even if it has given up the directory.
    bool has_process() const;

    std::string host;
    std::string boot;
    std::string namespaces;  // empty in a record of journal format 3 or earlier
    ProcessMark process;
    ProcessMark keeper;  // which restarts it; pid 0 if there is none
    bool released = false;
};

/// The latest owner; nothing if the directory never had one.
std::optional<Owner> find_owner(const StateDirectory& directory);

Duration time_since_pulse(const StateDirectory& directory);
/// Watches the latest owner's pulse for a while. Only an Ownership decides that it may be replaced.
bool has_pulse(const StateDirectory& directory);

class Ownership {
public:
    /// Refuses, naming the owner, if there is one that may be alive. For one on another host, that
    /// takes a while to find out.
    Ownership(StateDirectory directory, pid_t keeper = 0);

    /// The former owner, if it did not give the directory up.
    const std::optional<Owner>& predecessor() const { return predecessor_; }

    /// To be called before each write to the journal, in case the process was frozen. It ends the
    /// process if that has been replaced, waits while the directory is out of sight, and throws if
    /// it is lost.
    void confirm(bool looks_again);
    /// Looks whether the directory is at its path, and ours.
    bool is_in_sight();
    /// How long the directory may be out of sight before it counts as lost.
    void set_timeout(Duration timeout) { timeout_ = timeout; }
    /// Why the directory is lost, if it is.
    std::optional<std::string> loss() const;

    /// Without this, the directory looks as it would after a crash.
    void release();

private:
    enum class Sight : std::uint8_t { kInSight, kOutOfSight, kGivenUp, kDeleted, kReplaced };

    void claim();
    Sight look() const;
    void beat();

    StateDirectory directory_;
    Fd root_;
    Owner self_;
    std::optional<Owner> predecessor_;
    std::uint64_t generation_ = 0;
    std::mutex beating_;
    std::atomic<Time> confirmed_at_;
    std::atomic<Sight> sight_ = Sight::kInSight;
    std::atomic<Duration> timeout_{1min};
    std::jthread heart_;
};

}  // namespace pilot
