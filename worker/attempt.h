#pragma once

#include "proto/protocol.h"
#include "worker/interpreters.h"
#include "worker/staging/staging.h"

namespace pilot {

/// One process that a worker has started, from then until the last of its descendants is gone. The
/// worker has no other children but idle interpreters, so all else is this attempt's. A call to one
/// of those ends with its answer.
class Attempt {
public:
    /// Starts the task. One that cannot start is over at once.
    Attempt(const Recipe& recipe, wire::ToWorker::Run run, int null_device,
            Interpreters& interpreters, Time now);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt() { recipe_.post().status.set_deadline(kNever, wire::Outcome::NONE); }

    TaskId task() const { return task_of(run_.id()); }
    /// Whether it has been reported as running. Until then, or its end, its output is held back.
    bool is_announced() const { return first_pid_ != 0 && announce_at_ == kNever; }
    bool is_over() const { return has_concluded_ && !has_processes_; }
    Streams& streams() { return streams_; }

    /// Serves the streams that are ready.
    void serve(const Streams::Watches& found, Time now, wire::FromWorker& news);
    /// Collects the children that have ended.
    void reap(Time now);
    /// TERM, and KILL after the grace. Its outcome stands if the first process has exited already.
    void interrupt(wire::Outcome::Interruption cause, const std::string& reason, Time now,
                   Duration grace = kKillGrace);
    /// The node is being ended. This also overrules an exit that is still in doubt.
    void lose(wire::Outcome::Interruption cause, const std::string& reason, Time now,
              Duration grace = kKillGrace);
    /// The worker was signalled. Holds a loss back until the agent has had its own signal, if the
    /// scheduler is ending the block, and so reports it as an eviction.
    void await_agents_signal(Time now);
    /// The node may be about to be ended.
    void forewarn(Time now);
    /// The time limit stands still from STOP until the task continues.
    void signal(int number, Time now);
    /// The node was suspended for this long.
    void extend_limit(Duration time);

    /// Does what has fallen due. Once the attempt has ended, adds its remaining output and its end.
    void advance(Time now, wire::FromWorker& news);
    Time next_due() const;

private:
    /// An attempt with staged files has a courier before its task, and one after: for its outputs,
    /// or else for its logs.
    enum class Phase : std::uint8_t { kFetching, kTask, kDelivering, kSalvaging, kDone };

    bool is_warm_call() const { return !recipe_.interpreter_key().empty(); }
    void start_task(Time now);
    void advance_staging(Time now);
    void start_courier(Phase phase);
    bool has_courier_succeeded();
    void note_exit(int status, Time now);
    void announce(wire::FromWorker& news);
    void terminate(Time now, Duration grace = kKillGrace);
    void look_for_mpi(Time now);
    void resume_limit(Time now);
    Time early_signal_due() const;
    void post_deadline() const;
    void conclude(wire::FromWorker& news);

    const Recipe& recipe_;
    wire::ToWorker::Run run_;
    Streams streams_{recipe_, run_};
    int null_device_;
    Interpreters& interpreters_;
    bool is_interpreter_free_ = false;  // it has answered the call, and lives on
    std::optional<Staging> staging_;
    Phase phase_ = Phase::kTask;
    int courier_status_ = 0;
    std::string lost_logs_;  // why
    bool must_clear_away_ = false;
    Path program_;
    std::optional<SubmittedScript> script_;  // until the first process exits
    pid_t pid_ = 0;                          // of the first process, until it exits
    pid_t first_pid_ = 0;
    bool has_processes_ = false;
    bool has_told_exit_ = false;
    bool has_concluded_ = false;
    bool loaded_mpi_ = false;
    wire::Outcome outcome_;
    Time started_at_;
    Time announce_at_ = kNever;
    Time limit_at_ = kNever;
    std::optional<Duration> time_left_;  // while it is stopped, in place of the limit
    Time terminate_at_ = kNever;
    Time kill_at_ = kNever;
    Time look_at_ = kNever;
    Time doubt_until_ = kNever;
    Time warned_until_;
};

}  // namespace pilot
