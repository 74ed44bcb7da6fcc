#pragma once

#include <sys/resource.h>

#include <array>

#include "proto/protocol.h"
#include "proto/worker.pb.h"
#include "worker/recipe.h"

namespace pilot {

/// One execution of a task, from its start until the last of its processes is gone. The worker
/// has no other children, so all its descendants are this attempt's.
class Attempt {
public:
    /// Starts the task. One that cannot start is over at once.
    Attempt(const Recipe& recipe, wire::ToWorker::Run run, int null_device, Time now);

    TaskId task() const { return task_of(run_.id()); }
    /// Whether it has lasted long enough to be reported as running.
    bool is_announced() const { return has_processes_ && announce_at_ == kNever; }

    /// The pipe of a stream, or -1.
    int descriptor(wire::Stream stream) const {
        return captures_.at(static_cast<std::size_t>(stream)).pipe.read.get();
    }
    /// Reads once from a pipe that is readable.
    void read(wire::Stream stream, wire::FromWorker& news);
    /// Collects the children that have ended.
    void reap(Time now);
    /// TERM, and KILL after the grace. Too late once the task's first process has exited.
    void interrupt(wire::Outcome::Interruption cause, const std::string& reason, Time now);

    /// Does what has fallen due. Once the attempt is over, adds its remaining output and its end.
    void advance(Time now, wire::FromWorker& news);
    Time next_due() const;

private:
    struct Capture {
        // The writing end stays open, so that the task's exit wakes the worker once, not thrice.
        Pipe pipe;
        std::uint64_t offset = 0;
    };

    void note_exit(int status);
    void announce(wire::FromWorker& news);
    void terminate(Time now);
    void conclude(wire::FromWorker& news);

    const Recipe& recipe_;
    wire::ToWorker::Run run_;
    std::array<Capture, 2> captures_;
    pid_t pid_ = 0;  // of the first process, until it exits
    pid_t first_pid_ = 0;
    bool has_processes_ = false;
    wire::Outcome outcome_;
    std::string stderr_tail_;
    Time announce_at_ = kNever;
    Time limit_at_ = kNever;
    Time terminate_at_ = kNever;
    Time kill_at_ = kNever;
};

}  // namespace pilot
