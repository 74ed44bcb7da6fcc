#include "worker/task/attempt.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/os/process_tree.h"
#include "common/os/system.h"
#include "worker/mpi/libraries.h"

namespace pilot {
namespace {

/// A plain task that ends sooner is reported once, and is never seen running.
constexpr Duration kAnnounceAfter = 10ms;

double seconds_in(const timeval& time) {
    return to_seconds(std::chrono::seconds(time.tv_sec) + Duration(time.tv_usec));
}

}  // namespace

Attempt::Attempt(const CommandTemplate& command_template, wire::ToWorker::Run run, int null_device,
                 Interpreters& interpreters, Time now)
    : command_template_(command_template),
      run_(std::move(run)),
      null_device_(null_device),
      interpreters_(interpreters),
      started_at_(now) {
    outcome_.set_started(unix_time());
    if (!is_staged(command_template.spec())) {
        start_task(now);
        return;
    }
    run_.set_directory(
        staging_.emplace(command_template.node(), command_template.spec(), run_).directory());
    start_transfer_client(Phase::kFetching);
    if (run_.role().has_rank() || pid_ == 0) return;  // other ranks go by a rank's announcement
    first_pid_ = pid_;
    announce_at_ = now + kAnnounceAfter;
}

void Attempt::start_transfer_client(Phase phase) try {
    Staging& staging = staging_.value();
    if (phase == Phase::kFetching) pid_ = staging.start_fetching();
    if (phase == Phase::kDelivering) pid_ = staging.start_delivering();
    if (phase == Phase::kSalvaging) pid_ = staging.start_salvaging();
    phase_ = phase;
    has_processes_ = true;
} catch (const Error& error) {
    outcome_.set_interruption(wire::Outcome::FAULT);
    outcome_.set_reason(error.what());
}

bool Attempt::has_transfer_client_succeeded() {
    outcome_.set_ended(unix_time());
    if (outcome_.interruption() != wire::Outcome::NONE) return false;
    if (transfer_client_status_ == 0) return true;
    const bool was_killed = WIFSIGNALED(transfer_client_status_);
    outcome_.set_interruption(was_killed ? wire::Outcome::LOST : wire::Outcome::FAULT);
    outcome_.set_reason(was_killed ? "its files' transfer was ended by signal " +
                                         signal_name(WTERMSIG(transfer_client_status_))
                                   : staging_.value().complaint());
    return false;
}

void Attempt::advance_staging(Time now) {
    const Staging& staging = staging_.value();
    // These were for the processes that have just ended.
    termination_ = {};
    look_at_ = kNever;
    if (phase_ == Phase::kFetching) {
        phase_ = Phase::kTask;
        if (has_transfer_client_succeeded()) start_task(now);
        if (has_processes_) return;
    }
    std::optional<bool> have_all_succeeded = false;
    const bool is_delivered = phase_ == Phase::kDelivering && has_transfer_client_succeeded();
    if (phase_ == Phase::kTask) {
        try {
            have_all_succeeded =
                staging.leave(has_succeeded(outcome_) && outcome_.warning() == wire::Outcome::NONE);
        } catch (const Error& error) {
            outcome_.set_interruption(wire::Outcome::FAULT);
            outcome_.set_reason(error.what());
        }
    }
    if (phase_ == Phase::kSalvaging && transfer_client_status_ != 0)
        lost_logs_ = staging.complaint();
    if (have_all_succeeded == true && !command_template_.spec().stage_out().empty())
        start_transfer_client(Phase::kDelivering);
    // A lost attempt is run again, and its node may have no way to the coordinator.
    if (have_all_succeeded == false && !is_delivered && phase_ != Phase::kSalvaging &&
        outcome_.interruption() != wire::Outcome::LOST && staging.has_logs())
        start_transfer_client(Phase::kSalvaging);
    if (has_processes_) return;
    phase_ = Phase::kDone;
    must_clear_away_ = have_all_succeeded.has_value();
}

void Attempt::start_task(Time now) {
    if (current_time() >=
        command_template_.config().lease.end()) {  // the task may have run elsewhere by now
        outcome_.set_interruption(wire::Outcome::LOST);
        outcome_.set_reason("its node lost touch with the coordinator");
        return;
    }
    const Duration limit = from_seconds(command_template_.spec().time_limit_seconds());
    if (limit > 0s)
        command_template_.config().status.set_deadline(now + limit, wire::Outcome::TIME_LIMIT);
    Launch launch;
    started_at_ = now;
    try {
        if (auto warm = is_warm_call() ? interpreters_.take(command_template_.interpreter_key())
                                       : std::nullopt) {
            streams_.adopt(std::move(warm->channels));
            pid_ = first_pid_ = warm->pid;
        } else {
            streams_.connect(launch, null_device_);
            pid_ = first_pid_ = command_template_.start(run_, launch, script_);
        }
        if (command_template_.spec().kind() == wire::JobSpec::CALL)
            streams_.call(command_template_.call_of(run_));
    } catch (const Error& error) {
        const auto* const spawn_error = dynamic_cast<const SpawnError*>(&error);
        outcome_.set_exit_code(spawn_error != nullptr ? spawn_error->exit_code()
                                                      : SpawnError::kCannotRun);
        outcome_.set_reason(error.what());
        outcome_.set_ended(unix_time());
        return;
    }
    has_processes_ = true;
    announce_at_ = run_.has_role() || staging_ ? now : now + kAnnounceAfter;
    if (limit > 0s) limit_.start(limit, now);
    if (run_.role().has_rank() && !run_.role().is_alone()) {
        program_ = Path(launch.directory) / launch.program;
        look_for_mpi(now);
    }
}

void Attempt::serve(const Streams::Watches& found, Time now, wire::FromWorker& update) try {
    streams_.serve(found, update);
    const std::optional<int> status = streams_.answer_status();
    if (!status || !is_warm_call() || pid_ == 0 || is_terminating()) return;
    outcome_.set_exit_code(*status);
    outcome_.set_ended(unix_time());
    is_interpreter_free_ = true;
    has_processes_ = false;
    pid_ = 0;
    limit_ = {};
} catch (const Error& error) {
    interrupt(wire::Outcome::FAULT, error.what(), now);
    outcome_.set_interruption(wire::Outcome::FAULT);
    outcome_.set_reason(error.what());
}

void Attempt::reap(Time now) {
    int status = 0;
    rusage usage{};
    pid_t child = 0;
    while ((child = ::wait4(-1, &status, WNOHANG | WCONTINUED, &usage)) > 0) {
        if (WIFCONTINUED(status)) {
            if (child == pid_) limit_.resume(now);
            continue;
        }
        if (interpreters_.forget(child)) continue;
        outcome_.set_cpu_seconds(outcome_.cpu_seconds() + seconds_in(usage.ru_utime) +
                                 seconds_in(usage.ru_stime));
        outcome_.set_max_rss_bytes(
            std::max(outcome_.max_rss_bytes(), static_cast<std::uint64_t>(usage.ru_maxrss) * kKiB));
        if (child != pid_ && is_terminating() && WIFEXITED(status) && WEXITSTATUS(status) < 128)
            outcome_.set_has_child_exited(true);
        if (child != pid_) continue;
        note_exit(status, now);
        if (!run_.role().lingers()) termination_.on_first_exit(now);
    }
    has_processes_ =
        child == 0 && (interpreters_.pids().empty() || !descendants(interpreters_.pids()).empty());
}

void Attempt::note_exit(int status, Time now) {
    pid_ = 0;
    transfer_client_status_ = status;
    if (phase_ != Phase::kTask) return;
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
    if (has_misread) {
        outcome_.set_interruption(wire::Outcome::LOST);
        outcome_.set_reason("its script was rewritten while it was read");
        return;
    }
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
    hold_.on_exit(now - started_at_,
                  signal == SIGKILL || std::ranges::count(kStopSignals, signal) > 0, now);
}

void Attempt::forewarn(Time now) { hold_.on_warning(now); }

void Attempt::lose(wire::Outcome::Interruption cause, const std::string& reason, Time now,
                   Duration grace) {
    interrupt(cause, reason, now, grace);
    if (!hold_.is_active()) return;
    hold_.release();
    outcome_.set_interruption(cause);
    outcome_.set_reason(reason);
}

void Attempt::await_agents_signal(Time now) {
    if (outcome_.interruption() == wire::Outcome::LOST) hold_.renew(now);
}

void Attempt::interrupt(wire::Outcome::Interruption cause, const std::string& reason, Time now,
                        Duration grace) {
    // The ranks of a subjob that has failed are all cancelled, and their logs are wanted.
    if (phase_ == Phase::kSalvaging && cause != wire::Outcome::LOST) return;
    if (is_terminating()) termination_.on_term(now, grace);
    const bool is_ending = !has_processes_ || termination_.state() != Termination::State::kRunning;
    const bool has_work_left = staging_ && phase_ < Phase::kDelivering &&
                               (phase_ == Phase::kFetching || has_succeeded(outcome_));
    if (outcome_.interruption() == wire::Outcome::NONE &&
        (has_work_left || (!is_ending && pid_ != 0))) {
        outcome_.set_interruption(cause);
        outcome_.set_reason(reason);
    }
    if (is_ending) return;
    limit_ = {};
    terminate(now, grace);
    post_deadline();
}

void Attempt::signal(int number, Time now) {
    if (pid_ == 0 || phase_ != Phase::kTask) return;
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
    const Time end = std::min(limit_.end(), command_template_.config().leave_at);
    const bool is_pending = command_template_.spec().has_early_signal() &&
                            outcome_.warning() == wire::Outcome::NONE && pid_ != 0 &&
                            phase_ == Phase::kTask && !is_terminating() && end != kNever;
    return is_pending ? end - from_seconds(command_template_.spec().early_signal().lead_seconds())
                      : kNever;
}

void Attempt::post_deadline() const {
    WorkerStatus& status = command_template_.config().status;
    if (outcome_.interruption() == wire::Outcome::NONE)
        return status.set_deadline(limit_.end(), wire::Outcome::TIME_LIMIT);
    status.set_deadline(termination_.kill_at(), outcome_.interruption());
}

void Attempt::terminate(Time now, Duration grace) {
    // Shells on a terminal ignore TERM, and a stopped process notices nothing.
    const std::size_t count =
        signal_descendants({command_template_.spec().has_terminal() ? SIGHUP : SIGTERM, SIGCONT},
                           interpreters_.pids());
    if (termination_.state() == Termination::State::kLingering)
        outcome_.set_leftovers(static_cast<std::uint32_t>(count));
    termination_.on_term(now, grace);
}

void Attempt::advance(Time now, wire::FromWorker& update) {
    if (now >= hold_.next_due()) hold_.release();
    if (staging_ && phase_ != Phase::kDone && !has_processes_ && !hold_.is_active())
        advance_staging(now);
    const bool has_ended =
        !hold_.is_active() && (!has_processes_ || (pid_ == 0 && run_.role().lingers()));
    const bool has_written_much =
        announce_at_ != kNever && !update.output().empty() && update.ByteSizeLong() > 32 * kKiB;
    if ((now >= announce_at_ || has_written_much) && (!has_ended || run_.has_role()))
        announce(update);
    if (has_ended && !has_concluded_) conclude(update);
    if ((pid_ == 0 || phase_ == Phase::kSalvaging) && !has_concluded_ && run_.role().has_rank() &&
        !std::exchange(has_told_exit_, true))
        *update.mutable_exited() = outcome_;
    if (!has_processes_) {
        termination_ = {};
        look_at_ = kNever;
    } else {
        act_on_timers(now);
    }
    post_deadline();
}

void Attempt::act_on_timers(Time now) {
    if (now >= early_signal_due()) {
        outcome_.set_warning(limit_.end() <= command_template_.config().leave_at
                                 ? wire::Outcome::TIME_LIMIT
                                 : wire::Outcome::EVICTED);
        signal(command_template_.spec().early_signal().number(), now);
    }
    if (now >= look_at_) look_for_mpi(now);
    if (now >= limit_.end()) {
        const double limit = command_template_.spec().time_limit_seconds();
        interrupt(
            wire::Outcome::TIME_LIMIT,
            "it reached its time limit of " +
                (limit < 60 ? fmt::format("{:g}s", limit) : format_duration(from_seconds(limit))),
            now);
    }
    if (termination_.is_due(Termination::State::kLingering, now)) terminate(now);
    if (termination_.is_due(Termination::State::kTerminating, now)) {
        signal_descendants({SIGKILL}, interpreters_.pids());
        termination_.on_kill(now);
    }
}

Time Attempt::next_due() const {
    return std::min({announce_at_, limit_.end(), termination_.next_due(), look_at_,
                     hold_.next_due(), early_signal_due()});
}

void Attempt::announce(wire::FromWorker& update) {
    announce_at_ = kNever;
    wire::Started& started = *update.mutable_started();
    *started.mutable_id() = run_.id();
    started.set_pid(first_pid_);
    started.set_time(outcome_.started());
    if (run_.role().has_rank()) started.set_rank(run_.role().rank());
}

// Often enough to see even the shortest MPI program, and ever less often as the rank goes on.
void Attempt::look_for_mpi(Time now) {
    loaded_mpi_ = now > started_at_ && descendant_has_mpi_loaded(interpreters_.pids());
    look_at_ =
        loaded_mpi_ ? kNever : now + std::clamp<Duration>((now - started_at_) / 50, 5ms, 250ms);
}

void Attempt::conclude(wire::FromWorker& update) {
    has_concluded_ = true;
    try {
        streams_.drain(update);
    } catch (const Error& error) {
        outcome_.set_interruption(wire::Outcome::FAULT);
        outcome_.set_reason(error.what());
    }
    // A rank that exits well may still be at fault, which only the agent knows.
    if ((!has_succeeded(outcome_) || run_.role().has_rank()) && first_pid_ != 0)
        outcome_.set_stderr_tail(streams_.stderr_tail());
    if (!lost_logs_.empty())
        *outcome_.mutable_stderr_tail() += "pilot: its log is lost: " + lost_logs_ + "\n";
    if (must_clear_away_) staging_.value().clear_away();
    if (command_template_.spec().kind() == wire::JobSpec::CALL && has_succeeded(outcome_) &&
        !streams_.answer_status()) {
        outcome_.set_interruption(wire::Outcome::FAULT);
        outcome_.set_reason("its interpreter exited without an answer");
    }
    if (is_interpreter_free_)
        interpreters_.put_back(
            {command_template_.interpreter_key(), first_pid_, streams_.release(), current_time()});
    wire::Ended& ended = *update.mutable_ended();
    *ended.mutable_id() = run_.id();
    *ended.mutable_outcome() = outcome_;
    ended.set_loaded_mpi(loaded_mpi_ || (!program_.empty() && is_linked_with_mpi(program_)));
}

}  // namespace pilot
