#include "worker/attempt.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/process_tree.h"
#include "common/system.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// An attempt that ends sooner is reported once, and is never seen running.
constexpr Duration kAnnounceAfter = 10ms;
/// Lets what the task has left behind finish by itself, such as the `tee` of `exec > >(tee log)`.
constexpr Duration kLingerTime = 200ms;
/// A process may fork between our finding it and our killing it.
constexpr Duration kKillAgainAfter = 50ms;
constexpr std::size_t kTailBytes = 2 * kKiB;

double seconds_in(const timeval& time) {
    return to_seconds(std::chrono::seconds(time.tv_sec) + Duration(time.tv_usec));
}

}  // namespace

Attempt::Attempt(const Recipe& recipe, wire::ToWorker::Run run, int null_device, Time now)
    : recipe_(recipe), run_(std::move(run)) {
    outcome_.set_started(unix_time());
    const wire::JobSpec& spec = recipe.spec();
    if (spec.stdout_path().empty()) captures_[wire::STDOUT].pipe = make_pipe();
    if (spec.stderr_path().empty()) captures_[wire::STDERR].pipe = make_pipe();

    try {
        pid_ = first_pid_ = recipe.start(
            run_, {null_device, captures_[0].pipe.write.get(), captures_[1].pipe.write.get()});
    } catch (const SpawnError& error) {
        outcome_.set_exit_code(error.exit_code());
        outcome_.set_reason(error.what());
        outcome_.set_ended(unix_time());
        return;
    }
    has_processes_ = true;
    announce_at_ = now + kAnnounceAfter;
    if (spec.time_limit_seconds() > 0) limit_at_ = now + from_seconds(spec.time_limit_seconds());
}

void Attempt::read(wire::Stream stream, wire::FromWorker& news) {
    Capture& capture = captures_.at(static_cast<std::size_t>(stream));
    std::array<char, 64 * kKiB> buffer;
    const ssize_t count = ::read(capture.pipe.read.get(), buffer.data(), buffer.size());
    if (count <= 0) return;
    const std::string_view data(buffer.data(), static_cast<std::size_t>(count));
    wire::Output& piece = *news.add_output();
    *piece.mutable_id() = run_.id();
    piece.set_stream(stream);
    piece.set_offset(capture.offset);
    piece.set_data(data.data(), data.size());
    capture.offset += data.size();
    if (stream == wire::STDERR) {
        stderr_tail_ += data;
        stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), kTailBytes));
    }
}

void Attempt::reap(Time now) {
    int status = 0;
    rusage usage{};
    pid_t child = 0;
    while ((child = ::wait4(-1, &status, WNOHANG, &usage)) > 0) {
        outcome_.set_cpu_seconds(outcome_.cpu_seconds() + seconds_in(usage.ru_utime) +
                                 seconds_in(usage.ru_stime));
        outcome_.set_max_rss_bytes(
            std::max(outcome_.max_rss_bytes(), static_cast<std::uint64_t>(usage.ru_maxrss) * kKiB));
        if (child != pid_) continue;
        note_exit(status);
        if (kill_at_ == kNever) terminate_at_ = now + kLingerTime;
    }
    has_processes_ = child == 0;
}

void Attempt::note_exit(int status) {
    pid_ = 0;
    limit_at_ = kNever;
    outcome_.set_ended(unix_time());
    if (WIFSIGNALED(status)) {
        outcome_.set_signal(WTERMSIG(status));
    } else {
        outcome_.set_exit_code(WEXITSTATUS(status));
    }
}

void Attempt::interrupt(wire::Outcome::Interruption cause, const std::string& reason, Time now) {
    if (pid_ == 0 || outcome_.interruption() != wire::Outcome::NONE) return;
    outcome_.set_interruption(cause);
    outcome_.set_reason(reason);
    limit_at_ = kNever;
    terminate(now);
}

void Attempt::terminate(Time now) {
    signal_descendants(SIGTERM);
    signal_descendants(SIGCONT);  // a stopped process would not notice
    terminate_at_ = kNever;
    kill_at_ = now + kKillGrace;
}

void Attempt::advance(Time now, wire::FromWorker& news) {
    if (!has_processes_) return conclude(news);
    if (now >= announce_at_) announce(news);
    if (now >= limit_at_) {
        interrupt(wire::Outcome::TIME_LIMIT,
                  fmt::format("it reached its time limit of {}",
                              format_duration(from_seconds(recipe_.spec().time_limit_seconds()))),
                  now);
    }
    if (now >= terminate_at_) terminate(now);
    if (now >= kill_at_) {
        signal_descendants(SIGKILL);
        kill_at_ = now + kKillAgainAfter;
    }
}

Time Attempt::next_due() const {
    return std::min({announce_at_, limit_at_, terminate_at_, kill_at_});
}

void Attempt::announce(wire::FromWorker& news) {
    announce_at_ = kNever;
    wire::Started& started = *news.mutable_started();
    *started.mutable_id() = run_.id();
    started.set_pid(first_pid_);
    started.set_time(outcome_.started());
}

void Attempt::conclude(wire::FromWorker& news) {
    std::array<pollfd, 2> pipes{{{.fd = descriptor(wire::STDOUT), .events = POLLIN},
                                 {.fd = descriptor(wire::STDERR), .events = POLLIN}}};
    while (::poll(pipes.data(), pipes.size(), 0) > 0) {
        read(pipes[0].revents != 0 ? wire::STDOUT : wire::STDERR, news);
    }
    if (!has_succeeded(outcome_) && first_pid_ != 0) {
        const Path file = recipe_.path_of(wire::STDERR, run_);
        outcome_.set_stderr_tail(file.empty() ? stderr_tail_ : read_tail(file, kTailBytes));
    }
    *news.mutable_ended()->mutable_id() = run_.id();
    *news.mutable_ended()->mutable_outcome() = std::move(outcome_);
}

}  // namespace pilot
