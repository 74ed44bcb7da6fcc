#include "worker/worker.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "common/process_tree.h"
#include "common/system.h"
#include "proto/link.h"
#include "worker/attempt.h"
#include "worker/task_environment.h"

namespace pilot {
namespace {

/// poll() does not count time for which the machine was suspended, and the lease does.
constexpr Duration kLongestSleep = 1s;

class Worker {
public:
    Worker(const Post& post, Fd socket, const Lease& lease)
        : post_(post), lease_(lease), agent_(std::move(socket)) {
        go_home();
    }

    void run() {
        while (attempt_ || (has_agent_ && (!has_served_guest_ || agent_.is_backed_up()))) {
            const auto [signals, agent, out, err, pmi, input] = wait();
            const Time now = current_time();
            if (signals.revents != 0) read_signals(now);
            if (attempt_) attempt_->serve({out, err, pmi, input}, now, news_);
            if (agent.revents != 0) serve_agent(now);
            advance(now);
        }
    }

private:
    std::array<pollfd, 6> wait() {
        // While the agent takes no output, the task's writes block.
        const pollfd none{.fd = -1};
        const auto [out, err, pmi, input] =
            attempt_ ? attempt_->streams().watches(!agent_.is_backed_up())
                     : Streams::Watches{none, none, none, none};
        const pollfd agent{
            .fd = has_agent_ ? agent_.descriptor() : -1,
            .events = static_cast<short>(POLLIN | (agent_.is_backed_up() ? POLLOUT : 0))};
        std::array sources{
            pollfd{.fd = signals_.get(), .events = POLLIN}, agent, out, err, pmi, input};
        int timeout = interpreters_.next_due() == kNever
                          ? -1
                          : poll_timeout(interpreters_.next_due() - current_time());
        if (attempt_) {
            const Time now = current_time();
            const Time due =
                std::min(attempt_->next_due(), lease_.end() > now ? lease_.end() : kNever);
            timeout = poll_timeout(std::min(due - now, kLongestSleep));
        }
        ::poll(sources.data(), sources.size(), timeout);
        return sources;
    }

    void read_signals(Time now) {
        std::array<signalfd_siginfo, kStopSignals.size() + 2> received{};
        if (::read(signals_.get(), received.data(), sizeof received) <= 0 || !attempt_) return;
        for (const signalfd_siginfo& info : received) {
            const auto signal = static_cast<int>(info.ssi_signo);
            if (signal == SIGCONT) attempt_->forewarn(now);  // Slurm sends it to all, before TERM
            if (signal != 0 && signal != SIGCHLD && signal != SIGCONT)
                give_up(fmt::format("its worker was sent signal {}", signal_name(signal)), now);
        }
        attempt_->reap(now);
    }

    void serve_agent(Time now) {
        agent_.flush();
        has_agent_ = agent_.fill();
        for (wire::ToWorker message; agent_.take(message);) {
            if (message.job().has_environment())
                inherited_ = inherited_environment(unpack_environment(message.job().environment()),
                                                   current_environment(), post_.node.setup);
            if (message.has_job()) recipe_.emplace(message.job(), inherited_, post_);
            if (message.has_run() && has_agent_) take_on(std::move(*message.mutable_run()), now);
            if (message.has_interrupt()) interrupt(message.interrupt(), now);
            if (!attempt_) continue;
            if (message.has_signal() && holds(message.signal().tasks(), attempt_->task()))
                attempt_->signal(message.signal().number());
            if (message.has_input())
                attempt_->streams().feed(std::move(*message.mutable_input()), news_);
            if (!message.pmi().empty()) attempt_->streams().answer_pmi(message.pmi());
        }
        if (!has_agent_) give_up("its agent died", now);
    }

    void advance(Time now) {
        if (now >= lease_.end()) give_up("its node lost touch with the coordinator", now);
        if (!attempt_) interpreters_.retire_idle(now);
        while (attempt_) {
            attempt_->advance(now, news_);
            if (attempt_->is_announced()) decline_follower();
            if (news_.has_started()) news_.mutable_started()->set_worker(post_.index.value_or(0));
            const bool is_due = attempt_->is_announced() || news_.has_ended() || news_.declined();
            if (is_due && news_.ByteSizeLong() > 0) agent_.send(std::exchange(news_, {}));
            if (!attempt_->is_over()) return;
            attempt_.reset();
            if (std::exchange(is_away_, false)) go_home();
            has_served_guest_ = !post_.index;
            if (follower_) take_on(*std::exchange(follower_, std::nullopt), now);
        }
    }

    void take_on(wire::ToWorker::Run run, Time now) {
        if (attempt_) {
            follower_ = std::move(run);
            return;
        }
        is_away_ = run.has_role();
        if (is_away_) post_.topology.pin({run.role().cpus().begin(), run.role().cpus().end()});
        attempt_.emplace(recipe_.value(), std::move(run), null_device_.get(), interpreters_, now);
    }

    void go_home() const {
        if (post_.index) post_.topology.pin(post_.hardware.workers.at(*post_.index).cpus);
    }

    void decline_follower() {
        if (std::exchange(follower_, std::nullopt)) news_.set_declined(true);
    }

    void interrupt(const wire::ToWorker::Interrupt& order, Time now) {
        if (follower_ && task_of(follower_->id()) == task_of(order.id())) decline_follower();
        if (!attempt_ || attempt_->task() != task_of(order.id())) return;
        const Duration grace = from_seconds(order.grace_seconds());
        if (order.cause() == wire::Outcome::LOST) return attempt_->lose(order.reason(), now, grace);
        attempt_->interrupt(order.cause(), order.reason(), now, grace);
    }

    void give_up(const std::string& reason, Time now) {
        decline_follower();
        if (attempt_) attempt_->lose(reason, now);
    }

    const Post& post_;
    const Lease& lease_;
    Link agent_;
    bool has_agent_ = true;
    bool has_served_guest_ = false;
    bool is_away_ = false;  // on its task's CPUs, which that inherits
    Fd signals_ = watch_blocked_signals();
    Fd null_device_ = open_file("/dev/null", O_RDONLY);
    Environment inherited_;
    Interpreters interpreters_;
    std::optional<Recipe> recipe_;
    std::optional<Attempt> attempt_;
    std::optional<wire::ToWorker::Run> follower_;
    wire::FromWorker news_;
};

}  // namespace

void run_worker(const Post& post, Fd socket, const Lease& lease) {
    use_default_signal_handling();
    become_subreaper();
    Worker(post, std::move(socket), lease).run();
}

}  // namespace pilot
