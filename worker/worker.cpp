#include "worker/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "common/process_tree.h"
#include "common/system.h"
#include "worker/attempt.h"
#include "worker/link.h"

namespace pilot {
namespace {

/// poll() does not count time for which the machine was suspended, and the lease does.
constexpr Duration kLongestSleep = 1s;

Fd watch_blocked_signals() {
    sigset_t blocked;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    Fd signals(::signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals) fail_errno("cannot watch signals");
    return signals;
}

class Worker {
public:
    Worker(const Seat& seat, Fd socket, const Lease& lease)
        : seat_(seat), lease_(lease), agent_(std::move(socket)) {}

    void run() {
        while (has_agent_ || attempt_) {
            const auto [signals, agent, out, err] = wait();
            const Time now = current_time();
            if (signals.revents != 0) read_signals(now);
            if (agent.revents != 0) serve_agent(now);
            if (!attempt_) continue;

            wire::FromWorker news;
            if (out.revents != 0) attempt_->read(wire::STDOUT, news);
            if (err.revents != 0) attempt_->read(wire::STDERR, news);
            if (now >= lease_.end())
                attempt_->interrupt(wire::Outcome::LOST, "its node lost touch with the coordinator",
                                    now);
            attempt_->advance(now, news);
            if (news.has_started()) news.mutable_started()->set_worker(seat_.index);
            if (news.has_started() || news.has_ended() || !news.output().empty()) agent_.send(news);
            if (news.has_ended()) attempt_.reset();
        }
    }

private:
    std::array<pollfd, 4> wait() const {
        // While the agent takes no output, the task's writes block.
        const bool reads_output = attempt_ && !agent_.is_backed_up();
        std::array<pollfd, 4> sources{{
            {.fd = signals_.get(), .events = POLLIN},
            {.fd = has_agent_ ? agent_.descriptor() : -1,
             .events = static_cast<short>(POLLIN | (agent_.is_backed_up() ? POLLOUT : 0))},
            {.fd = reads_output ? attempt_->descriptor(wire::STDOUT) : -1, .events = POLLIN},
            {.fd = reads_output ? attempt_->descriptor(wire::STDERR) : -1, .events = POLLIN},
        }};
        int timeout = -1;
        if (attempt_) {
            const Time now = current_time();
            const Time due =
                std::min(attempt_->next_due(), lease_.end() > now ? lease_.end() : kNever);
            timeout = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(
                                           std::clamp<Duration>(due - now, 0s, kLongestSleep))
                                           .count());
        }
        ::poll(sources.data(), sources.size(), timeout);
        return sources;
    }

    void read_signals(Time now) {
        std::array<signalfd_siginfo, 4> received{};
        if (::read(signals_.get(), received.data(), sizeof received) <= 0 || !attempt_) return;
        for (const signalfd_siginfo& info : received) {
            const auto signal = static_cast<int>(info.ssi_signo);
            if (signal == 0 || signal == SIGCHLD) continue;
            attempt_->interrupt(wire::Outcome::LOST,
                                fmt::format("its worker was sent signal {}", signal_name(signal)),
                                now);
        }
        attempt_->reap(now);
    }

    void serve_agent(Time now) {
        agent_.flush();
        has_agent_ = agent_.fill();
        for (wire::ToWorker message; agent_.take(message);) {
            if (message.has_job()) recipe_.emplace(message.job(), seat_);
            if (message.has_run() && has_agent_)
                attempt_.emplace(recipe_.value(), std::move(*message.mutable_run()),
                                 null_device_.get(), now);
            if (message.has_interrupt() && attempt_)
                attempt_->interrupt(message.interrupt().cause(), message.interrupt().reason(), now);
        }
        if (!has_agent_ && attempt_)
            attempt_->interrupt(wire::Outcome::LOST, "its agent died", now);
    }

    const Seat& seat_;
    const Lease& lease_;
    Link agent_;
    bool has_agent_ = true;
    Fd signals_ = watch_blocked_signals();
    Fd null_device_ = open_file("/dev/null", O_RDONLY);
    std::optional<Recipe> recipe_;
    std::optional<Attempt> attempt_;
};

}  // namespace

void run_worker(const Seat& seat, Fd socket, const Lease& lease) {
    become_subreaper();
    Worker(seat, std::move(socket), lease).run();
}

}  // namespace pilot
