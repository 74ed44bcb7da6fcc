#include "worker/task/attempt.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/os/process_tree.h"
#include "common/os/system.h"
#include "proto/stacks.h"

namespace pilot {
namespace {

/// A task without ranks that ends sooner is reported once, and is never seen running.
constexpr Duration kAnnounceAfter = 10ms;
/// A task that has written this much is announced at once, so that its output can be sent.
constexpr std::size_t kMaxHeldOutput = 32 * kKiB;

double seconds_in(const timeval& time) {
    return to_seconds(std::chrono::seconds(time.tv_sec) + Duration(time.tv_usec));
}

}  // namespace

Attempt::Attempt(const CommandTemplate& command, wire::ToWorker::Run run, int null_device,
                 Interpreters& interpreters, TransferProcess& transfer, Time now)
    : command_(command),
      run_(std::move(run)),
      null_device_(null_device),
      interpreters_(interpreters),
      started_at_(now) {
    outcome_.set_started(unix_time());
    if (!is_staged(command.spec())) {
        start_task(now);
        return;
    }
    staging_.emplace(command.node(), command.spec(), run_, outcome_, transfer);
    run_.set_directory(staging_->directory());
    adopt(staging_->start_fetching());
    // A rank is announced only once it runs, since other ranks may start when it does.
    if (run_.setup().has_rank() || processes_ == Processes::kNone) return;
    first_pid_ = pid_;
    announce_at_ = now + kAnnounceAfter;
}

void Attempt::adopt(pid_t pid) {
    pid_ = pid;
    if (pid != 0) processes_ = Processes::kFirst;
    // The transfer process may have been idle until now.
    if (phase() != Phase::kTask) interpreters_.forget(pid);
}

void Attempt::on_receipt() {
    interpreters_.spare(pid_);
    processes_ = Processes::kNone;
    staging_.value().on_transfer_end(0);
}

void Attempt::start_task(Time now) {
    const Duration limit = from_seconds(command_.spec().time_limit_seconds());
    if (limit > 0s) command_.config().status.set_deadline(now + limit, wire::Outcome::TIME_LIMIT);
    // Such a task has been announced with the pid of its transfer process.
    const bool was_announced = is_announced();
    Launch launch;
    started_at_ = now;
    try {
        if (auto warm =
                interpreters_.begin_task(command_.interpreter_key(run_), command_.spec(), run_)) {
            streams_.adopt(std::move(warm->channels));
            first_pid_ = warm->pid;
        } else {
            command_.make_directory(run_);
            streams_.connect(launch, null_device_);
            first_pid_ = command_.start(run_, launch, script_, [this](const Launch& ready) {
                return command_.spec().preload().empty() ? spawn_expendable(ready)
                                                         : fork_server_.start(ready);
            });
        }
        if (command_.spec().kind() == wire::JobSpec::CALL) streams_.call(command_.call_of(run_));
    } catch (const Error& error) {
        const auto* const spawn_error = dynamic_cast<const SpawnError*>(&error);
        outcome_.set_exit_code(spawn_error != nullptr ? spawn_error->exit_code()
                                                      : SpawnError::kCannotRun);
        outcome_.set_reason(error.what());
        outcome_.set_ended(unix_time());
        return;
    }
    adopt(first_pid_);
    announce_at_ =
        run_.has_setup() || was_announced ? now : std::min(announce_at_, now + kAnnounceAfter);
    if (limit > 0s) limit_.start(limit, now);
    if (run_.setup().has_rank() && !run_.setup().is_alone())
        mpi_detector_.start(Path(launch.directory) / launch.program, now);
}

void Attempt::advance_staging(Time now) {
    StagingPhases& staging = staging_.value();
    // These timers were for the processes that have just ended.
    termination_ = {};
    mpi_detector_.stop();
    if (staging.phase() == Phase::kFetching && staging.finish_fetching()) start_task(now);
    if (processes_ == Processes::kNone) adopt(staging.start_next());
}

void Attempt::serve(const Streams::Watches& found, Time now, wire::FromWorker& update) try {
    streams_.serve(found, update);
    const std::optional<int> status = streams_.answer_status();
    if (!status || !is_warm_call() || processes_ != Processes::kFirst || is_terminating()) return;
    if (!streams_.takes_more_calls()) return;
    outcome_.set_exit_code(*status);
    outcome_.set_ended(unix_time());
    is_interpreter_free_ = true;
    processes_ = Processes::kNone;
    limit_ = {};
} catch (const Error& error) {
    end_processes(wire::Outcome::FAULT, error.what(), now);
    set_cause(wire::Outcome::FAULT, error.what());
}

void Attempt::reap(Time now) {
    int status = 0;
    rusage usage{};
    pid_t child = 0;
    while ((child = ::wait4(-1, &status, WNOHANG | WCONTINUED, &usage)) > 0) {
        const bool is_first = processes_ == Processes::kFirst && child == pid_;
        if (WIFCONTINUED(status)) {
            if (is_first) limit_.resume(now);
            continue;
        }
        if (interpreters_.forget(child)) continue;
        // What the transfer process has used is not this task's, since it has served others too.
        if (is_first && phase() != Phase::kTask) {
            on_exit(status, now);
            continue;
        }
        outcome_.set_cpu_seconds(outcome_.cpu_seconds() + seconds_in(usage.ru_utime) +
                                 seconds_in(usage.ru_stime));
        outcome_.set_max_rss_bytes(
            std::max(outcome_.max_rss_bytes(), static_cast<std::uint64_t>(usage.ru_maxrss) * kKiB));
        if (is_first) {
            on_exit(status, now);
        } else if (is_terminating() && WIFEXITED(status) && WEXITSTATUS(status) < 128) {
            outcome_.set_has_child_exited(true);
        }
    }
    fork_server_.keep();
    if (processes_ == Processes::kFirst) return;
    const bool has_descendants =
        child == 0 && (interpreters_.pids().empty() || !descendants(interpreters_.pids()).empty());
    processes_ =
        has_descendants && !is_interpreter_free_ ? Processes::kDescendants : Processes::kNone;
}

void Attempt::on_exit(int status, Time now) {
    processes_ = Processes::kDescendants;
    if (!run_.setup().lingers()) termination_.on_first_exit(now);
    if (phase() != Phase::kTask) return staging_.value().on_transfer_end(status);
    limit_ = {};
    outcome_.set_ended(unix_time());
    if (WIFSIGNALED(status)) {
        outcome_.set_signal(WTERMSIG(status));
    } else {
        outcome_.set_exit_code(WEXITSTATUS(status));
    }
    const bool has_misread = script_ && script_->may_have_misread(status != 0);
    script_.reset();
    if (outcome_.interruption() != wire::Outcome::NONE) return;
    if (has_misread)
        return set_cause(wire::Outcome::LOST, "its script was rewritten while it was read");
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
    if (signal == SIGKILL && command_.config().oom_kills.claim()) {
        return set_cause(wire::Outcome::OUT_OF_MEMORY,
                         fmt::format("it ran out of memory, and the kernel killed it at {}",
                                     format_size(outcome_.max_rss_bytes())));
    }
    hold_.on_exit(now - started_at_,
                  signal == SIGKILL || std::ranges::count(kStopSignals, signal) > 0, now);
}

void Attempt::interrupt(wire::Outcome::Interruption cause, const std::string& reason, Time now,
                        Duration grace) {
    end_processes(cause, reason, now, grace);
    const bool is_node_ending = cause == wire::Outcome::LOST || cause == wire::Outcome::EVICTED;
    if (!is_node_ending || !hold_.is_active()) return;
    hold_.lift();
    set_cause(cause, reason);
}

void Attempt::await_agents_signal(Time now) {
    if (outcome_.interruption() == wire::Outcome::LOST) hold_.renew(now);
}

void Attempt::end_processes(wire::Outcome::Interruption cause, const std::string& reason, Time now,
                            Duration grace) {
    // The ranks of a subjob that has failed are all cancelled, and their logs are wanted.
    if (phase() == Phase::kUploadingLogs && cause != wire::Outcome::LOST) return;
    if (is_terminating()) termination_.on_term(now, grace);
    const bool is_ending =
        processes_ == Processes::kNone || termination_.state() != Termination::State::kRunning;
    const bool cuts_work_short =
        (staging_ && staging_->has_work_left()) || (!is_ending && processes_ == Processes::kFirst);
    if (outcome_.interruption() == wire::Outcome::NONE && cuts_work_short) set_cause(cause, reason);
    if (is_ending) return;
    limit_ = {};
    terminate(now, grace);
    post_deadline();
}

void Attempt::signal(int number, Time now) {
    if (!is_task_running()) return;
    // Stopping only a wrapper script would stop nothing, and most other signals would kill it.
    const bool is_job_control = number == SIGSTOP || number == SIGTSTP || number == SIGCONT;
    ::kill(is_job_control ? -pid_ : pid_, number);
    if (number == SIGCONT) limit_.resume(now);
    if (number == SIGSTOP) limit_.pause(now);
}

void Attempt::extend_limit(Duration time) {
    limit_.extend(time);
    post_deadline();
}

Time Attempt::early_signal_due() const {
    const Time end = std::min(limit_.end(), command_.config().leave_at);
    const bool is_pending = command_.spec().has_early_signal() &&
                            outcome_.warning() == wire::Outcome::NONE && is_task_running() &&
                            !is_terminating() && end != kNever;
    return is_pending ? end - from_seconds(command_.spec().early_signal().lead_seconds()) : kNever;
}

void Attempt::post_deadline() const {
    WorkerStatus& status = command_.config().status;
    if (outcome_.interruption() == wire::Outcome::NONE)
        return status.set_deadline(limit_.end(), wire::Outcome::TIME_LIMIT);
    status.set_deadline(termination_.kill_at(), outcome_.interruption());
}

void Attempt::terminate(Time now, Duration grace) {
    fork_server_.keep();
    // Shells on a terminal ignore TERM, and a stopped process notices nothing.
    const std::size_t count = signal_descendants(
        {command_.spec().has_terminal() ? SIGHUP : SIGTERM, SIGCONT}, interpreters_.pids());
    if (termination_.state() == Termination::State::kLingering)
        outcome_.set_leftovers(static_cast<std::uint32_t>(count));
    termination_.on_term(now, grace);
}

void Attempt::advance(Time now, wire::FromWorker& update) {
    if (now >= hold_.next_due()) hold_.lift();
    if (staging_ && phase() != Phase::kDone && processes_ == Processes::kNone && !hold_.is_active())
        advance_staging(now);
    const bool has_ended =
        !hold_.is_active() && (processes_ == Processes::kNone ||
                               (processes_ == Processes::kDescendants && run_.setup().lingers()));
    const bool has_written_much = announce_at_ != kNever && !update.output().empty() &&
                                  update.ByteSizeLong() > kMaxHeldOutput;
    if ((now >= announce_at_ || has_written_much) && (!has_ended || run_.has_setup()))
        announce(update);
    if (has_ended && reported_ != Reported::kEnd) conclude(update);
    const bool has_exited = processes_ != Processes::kFirst || phase() == Phase::kUploadingLogs;
    if (has_exited && reported_ == Reported::kNoExit && run_.setup().has_rank()) {
        reported_ = Reported::kExit;
        *update.mutable_exited() = outcome_;
    }
    if (processes_ == Processes::kNone) {
        termination_ = {};
        mpi_detector_.stop();
    } else {
        act_on_timers(now, update);
    }
    post_deadline();
}

void Attempt::act_on_timers(Time now, wire::FromWorker& update) {
    if (now >= early_signal_due()) {
        outcome_.set_warning(limit_.end() <= command_.config().leave_at ? wire::Outcome::TIME_LIMIT
                                                                        : wire::Outcome::EVICTED);
        const wire::EarlySignal& early = command_.spec().early_signal();
        if (early.recipients() != wire::STEPS) signal(early.number(), now);
        update.set_signals_steps(early.recipients() != wire::COMMAND);
    }
    if (now >= mpi_detector_.next_due()) mpi_detector_.look(interpreters_.pids(), now);
    if (now >= limit_.end()) on_time_limit(now, update);
    if (termination_.is_due(Termination::State::kLingering, now)) terminate(now);
    if (termination_.is_due(Termination::State::kTerminating, now)) {
        signal_descendants({SIGKILL}, interpreters_.pids());
        termination_.on_kill(now);
    }
}

// A subjob goes on until all its nodes have taken its stacks, and is then interrupted by its agent.
void Attempt::on_time_limit(Time now, wire::FromWorker& update) {
    const double limit = command_.spec().time_limit_seconds();
    const std::string reason =
        "it reached its time limit of " +
        (limit < 60 ? fmt::format("{:g}s", limit) : format_duration(from_seconds(limit)));
    if (is_overdue_ || command_.is_step() || !shape_of(command_.spec()).has_ranks())
        return end_processes(wire::Outcome::TIME_LIMIT, reason, now);
    is_overdue_ = true;
    limit_.start(kMaxOverdue, now);
    *update.mutable_overdue()->mutable_id() = run_.id();
    update.mutable_overdue()->set_reason(reason);
}

Time Attempt::next_due() const {
    return std::min({announce_at_, limit_.end(), termination_.next_due(), mpi_detector_.next_due(),
                     hold_.next_due(), early_signal_due()});
}

void Attempt::announce(wire::FromWorker& update) {
    announce_at_ = kNever;
    wire::Started& started = *update.mutable_started();
    *started.mutable_id() = run_.id();
    started.set_pid(first_pid_);
    started.set_time(outcome_.started());
    if (run_.setup().has_rank()) started.set_rank(run_.setup().rank());
}

void Attempt::conclude(wire::FromWorker& update) {
    reported_ = Reported::kEnd;
    try {
        streams_.drain(update);
    } catch (const Error& error) {
        set_cause(wire::Outcome::FAULT, error.what());
    }
    // A rank that exits with 0 may still be at fault, which only the agent knows.
    if ((!has_succeeded(outcome_) || run_.setup().has_rank()) && first_pid_ != 0)
        outcome_.set_stderr_tail(streams_.stderr_tail());
    streams_.explain_end(outcome_);
    if (staging_) staging_->conclude();
    if (command_.spec().kind() == wire::JobSpec::CALL && has_succeeded(outcome_) &&
        !streams_.answer_status())
        set_cause(wire::Outcome::FAULT, "its interpreter exited without an answer");
    std::optional<Interpreters::Interpreter> kept;
    if (is_interpreter_free_)
        kept = {command_.interpreter_key(run_), first_pid_, streams_.take_channels()};
    interpreters_.end_task(std::move(kept));
    wire::Ended& ended = *update.mutable_ended();
    *ended.mutable_id() = run_.id();
    *ended.mutable_outcome() = outcome_;
    ended.set_loaded_mpi(mpi_detector_.is_mpi_program());
}

void Attempt::set_cause(wire::Outcome::Interruption cause, const std::string& reason) {
    outcome_.set_interruption(cause);
    outcome_.set_reason(reason);
}

}  // namespace pilot
