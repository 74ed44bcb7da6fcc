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
            if (out.revents != 0) attempt_->read(wire::STDOUT, news_);
            if (err.revents != 0) attempt_->read(wire::STDERR, news_);
            advance(now);
        }
    }

private:
    void advance(Time now) {
        if (now >= lease_.end()) give_up("its node lost touch with the coordinator", now);
        while (attempt_) {
            attempt_->advance(now, news_);
            if (attempt_->is_announced()) decline_follower();
            if (news_.has_started()) news_.mutable_started()->set_worker(seat_.index);
            if (news_.ByteSizeLong() > 0) agent_.send(news_);
            if (!std::exchange(news_, {}).has_ended()) return;
            attempt_.reset();
            if (follower_) take_on(*std::exchange(follower_, std::nullopt), now);
        }
    }

    void take_on(wire::ToWorker::Run run, Time now) {
        if (attempt_) {
            follower_ = std::move(run);
        } else {
            attempt_.emplace(recipe_.value(), std::move(run), null_device_.get(), now);
        }
    }

    void decline_follower() {
        if (std::exchange(follower_, std::nullopt)) news_.set_declined(true);
    }

    void interrupt(const wire::ToWorker::Interrupt& order, Time now) {
        if (follower_ && task_of(follower_->id()) == task_of(order.id())) decline_follower();
        if (attempt_ && attempt_->task() == task_of(order.id()))
            attempt_->interrupt(order.cause(), order.reason(), now);
    }

    void give_up(const std::string& reason, Time now) {
        decline_follower();
        if (attempt_) attempt_->interrupt(wire::Outcome::LOST, reason, now);
    }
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
            give_up(fmt::format("its worker was sent signal {}", signal_name(signal)), now);
        }
        attempt_->reap(now);
    }

    void serve_agent(Time now) {
        agent_.flush();
        has_agent_ = agent_.fill();
        for (wire::ToWorker message; agent_.take(message);) {
            if (message.has_job()) recipe_.emplace(message.job(), seat_);
            if (message.has_run() && has_agent_) take_on(std::move(*message.mutable_run()), now);
            if (message.has_interrupt()) interrupt(message.interrupt(), now);
        }
        if (!has_agent_) give_up("its agent died", now);
    }

    const Seat& seat_;
    const Lease& lease_;
    Link agent_;
    bool has_agent_ = true;
    Fd signals_ = watch_blocked_signals();
    Fd null_device_ = open_file("/dev/null", O_RDONLY);
    std::optional<Recipe> recipe_;
    std::optional<Attempt> attempt_;
    std::optional<wire::ToWorker::Run> follower_;
    wire::FromWorker news_;
};

}  // namespace

void run_worker(const Seat& seat, Fd socket, const Lease& lease) {
    use_default_signal_handling();
    become_subreaper();
    Worker(seat, std::move(socket), lease).run();
}

}  // namespace pilot
