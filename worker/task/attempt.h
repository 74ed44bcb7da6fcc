#pragma once

#include "proto/protocol.h"
#include "worker/staging/staging.h"
#include "worker/task/interpreters.h"
#include "worker/task/termination.h"

namespace pilot {

/// One process that a worker has started, from then until the last of its descendants is gone. The
/// worker has no other children but idle interpreters, so all else is this attempt's. A call to one
/// of those ends with its answer.
class Attempt {
public:
    /// Starts the task. One that cannot start is over at once.
    Attempt(const CommandTemplate& command_template, wire::ToWorker::Run run, int null_device,
            Interpreters& interpreters, Time now);
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;
    ~Attempt() { command_template_.config().status.set_deadline(kNever, wire::Outcome::NONE); }

    TaskId task() const { return task_of(run_.id()); }
    /// Whether it has been reported as running. Until then, or its end, its output is held back.
    bool is_announced() const { return first_pid_ != 0 && announce_at_ == kNever; }
    bool is_over() const { return has_concluded_ && !has_processes_; }
    Streams& streams() { return streams_; }

    /// Serves the streams that are ready.
    void serve(const Streams::Watches& found, Time now, wire::FromWorker& update);
    /// Collects the children that have ended.
    void reap(Time now);
    /// TERM, and KILL after the grace. Its outcome stands if the first process has exited already.
    void interrupt(wire::Outcome::Interruption cause, const std::string& reason, Time now,
                   Duration grace = kKillGrace);
    /// The node is being ended. This also overrules an exit that is still held back.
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
    void advance(Time now, wire::FromWorker& update);
    Time next_due() const;

private:
    /// An attempt with staged files has a transfer client before its task, and one after: for its
    /// outputs, or else for its logs.
    enum class Phase : std::uint8_t { kFetching, kTask, kDelivering, kSalvaging, kDone };

    bool is_warm_call() const { return !command_template_.interpreter_key().empty(); }
    void start_task(Time now);
    void advance_staging(Time now);
    void start_transfer_client(Phase phase);
    bool has_transfer_client_succeeded();
    void note_exit(int status, Time now);
    void announce(wire::FromWorker& update);
    void terminate(Time now, Duration grace = kKillGrace);
    void act_on_timers(Time now);
    void look_for_mpi(Time now);
    bool is_terminating() const { return termination_.state() == Termination::State::kTerminating; }
    Time early_signal_due() const;
    void post_deadline() const;
    void conclude(wire::FromWorker& update);

    const CommandTemplate& command_template_;
    wire::ToWorker::Run run_;
    Streams streams_{command_template_, run_};
    int null_device_;
    Interpreters& interpreters_;
    bool is_interpreter_free_ = false;  // it has answered the call, and lives on
    std::optional<Staging> staging_;
    Phase phase_ = Phase::kTask;
    int transfer_client_status_ = 0;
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
    Time look_at_ = kNever;
    TimeLimit limit_;
    Termination termination_;
    ResultHold hold_;
};

}  // namespace pilot
