#include "worker/task/worker.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "common/model/task_environment.h"
#include "common/os/process_tree.h"
#include "common/os/system.h"
#include "proto/transport/link.h"
#include "worker/task/attempt.h"

namespace pilot {
namespace {

/// poll() does not count time for which the machine was suspended, and the lease does.
constexpr Duration kMaxSleep = 1s;
/// A task with a time limit is looked at this often. Waking twice as late shows a suspension.
constexpr Duration kSuspensionCheck = 250ms;

class Worker {
public:
    Worker(const WorkerConfig& config, Fd socket)
        : config_(config), lease_(config.lease), agent_(std::move(socket)) {
        go_home();
    }

    void run() {
        while (attempt_ || (has_agent_ && (!has_served_guest_ || agent_.is_backed_up()))) {
            const auto [signals, agent, out, err, pmi, input] = wait();
            const Time now = current_time();
            if (signals.revents != 0) read_signals(now);
            if (attempt_) attempt_->serve({out, err, pmi, input}, now, update_);
            if (agent.revents != 0) serve_agent(now);
            advance(now);
        }
    }

private:
    struct WorkItem {
        std::shared_ptr<const CommandTemplate> command_template;
        wire::ToWorker::Run run;
    };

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
        const Time now = current_time();
        const bool is_timed = attempt_ && command_template_->spec().time_limit_seconds() > 0;
        if (attempt_) {
            const Time due =
                std::min(attempt_->next_due(), lease_.end() > now ? lease_.end() : kNever);
            timeout = poll_timeout(std::min(due - now, is_timed ? kSuspensionCheck : kMaxSleep));
        }
        ::poll(sources.data(), sources.size(), timeout);
        if (const Duration slept = is_timed ? current_time() - now : 0s;
            slept > 2 * kSuspensionCheck)
            attempt_->extend_limit(slept);
        return sources;
    }

    void read_signals(Time now) {
        std::array<signalfd_siginfo, kStopSignals.size() + 2> received{};
        if (::read(signals_.get(), received.data(), sizeof received) <= 0 || !attempt_) return;
        for (const signalfd_siginfo& info : received) {
            const auto signal = static_cast<int>(info.ssi_signo);
            if (signal == SIGCONT) attempt_->forewarn(now);  // Slurm sends it to all, before TERM
            if (signal == 0 || signal == SIGCHLD || signal == SIGCONT) continue;
            give_up(fmt::format("its worker was sent signal {}", signal_name(signal)), now);
            attempt_->await_agents_signal(now);
        }
        attempt_->reap(now);
    }

    void serve_agent(Time now) {
        agent_.flush();
        has_agent_ = agent_.fill();
        for (wire::ToWorker message; agent_.take(message);) {
            if (message.job().has_environment()) inherit(message.job().environment());
            if (message.has_job())
                latest_command_template_ =
                    std::make_shared<CommandTemplate>(message.job(), inherited_, config_);
            if (message.has_run() && has_agent_) {
                pipelined_tasks_.push_back(
                    {latest_command_template_, std::move(*message.mutable_run())});
                if (!attempt_) start_next(now);
            }
            if (message.has_interrupt()) interrupt(message.interrupt(), now);
            if (!attempt_) continue;
            if (message.has_signal() && holds(message.signal().tasks(), attempt_->task()))
                attempt_->signal(message.signal().number(), now);
            if (message.has_input())
                attempt_->streams().feed(std::move(*message.mutable_input()), update_);
            if (!message.pmi().empty()) attempt_->streams().answer_pmi(message.pmi());
        }
        if (!has_agent_) give_up("its agent died", now);
    }

    void inherit(const std::string& of_submitter) {
        Environment environment =
            inherited_environment(unpack_environment(of_submitter), current_environment(),
                                  config_.node.block_environment);
        config_.node.setup.variables.apply_to(environment);
        inherited_ = std::make_shared<Environment>(std::move(environment));
    }

    void advance(Time now) {
        if (now >= lease_.end()) give_up("its node lost touch with the coordinator", now);
        if (!attempt_) interpreters_.retire_idle(now);
        while (attempt_) {
            attempt_->advance(now, update_);
            if (attempt_->is_announced()) decline_pipelined_tasks();
            if (update_.has_started())
                update_.mutable_started()->set_worker(config_.index.value_or(0));
            const bool is_due =
                attempt_->is_announced() || update_.has_ended() || update_.declined() > 0;
            if (is_due && (update_.has_ended() || update_.ByteSizeLong() > 0))
                agent_.send(std::exchange(update_, {}));
            // If the next began unreported and this worker died, the agent would take it for
            // unstarted.
            if (!attempt_->is_over() || (!pipelined_tasks_.empty() && agent_.is_backed_up()))
                return;
            attempt_.reset();
            if (std::exchange(is_away_, false)) go_home();
            has_served_guest_ = !config_.index;
            if (!pipelined_tasks_.empty()) start_next(now = current_time());
        }
    }

    void start_next(Time now) {
        auto [command_template, run] = std::move(pipelined_tasks_.front());
        pipelined_tasks_.pop_front();
        if (std::exchange(command_template_, command_template) != command_template)
            ::umask(config_.node.setup.umask.value_or(command_template->spec().umask()));
        is_away_ = run.has_role();
        if (is_away_) config_.topology.pin({run.role().cpus().begin(), run.role().cpus().end()});
        attempt_.emplace(*command_template_, std::move(run), null_device_.get(), interpreters_,
                         now);
    }

    void go_home() const {
        if (config_.index) config_.topology.pin(config_.hardware.workers.at(*config_.index).cpus);
    }

    void decline_pipelined_tasks() {
        update_.set_declined(update_.declined() +
                             static_cast<std::uint32_t>(pipelined_tasks_.size()));
        pipelined_tasks_.clear();
    }

    void interrupt(const wire::ToWorker::Interrupt& order, Time now) {
        ++config_.status.interrupts_read;
        const auto is_meant = [&](const WorkItem& work_item) {
            return task_of(work_item.run.id()) == task_of(order.id());
        };
        if (std::ranges::any_of(pipelined_tasks_, is_meant)) decline_pipelined_tasks();
        if (!attempt_ || attempt_->task() != task_of(order.id())) return;
        const Duration grace = from_seconds(order.grace_seconds());
        if (order.cause() == wire::Outcome::LOST || order.cause() == wire::Outcome::EVICTED)
            return attempt_->lose(order.cause(), order.reason(), now, grace);
        attempt_->interrupt(order.cause(), order.reason(), now, grace);
    }

    void give_up(const std::string& reason, Time now) {
        decline_pipelined_tasks();
        if (attempt_) attempt_->lose(wire::Outcome::LOST, reason, now);
    }

    const WorkerConfig& config_;
    const Lease& lease_;
    Link agent_;
    bool has_agent_ = true;
    bool has_served_guest_ = false;
    bool is_away_ = false;  // on its task's CPUs, which that inherits
    Fd signals_ = watch_blocked_signals();
    Fd null_device_ = open_file("/dev/null", O_RDONLY);
    std::shared_ptr<const Environment> inherited_;
    Interpreters interpreters_;
    std::shared_ptr<const CommandTemplate> latest_command_template_;
    std::shared_ptr<const CommandTemplate> command_template_;  // of the attempt
    std::optional<Attempt> attempt_;
    std::deque<WorkItem> pipelined_tasks_;
    wire::FromWorker update_;
};

}  // namespace

void run_worker(const WorkerConfig& config, Fd socket) {
    use_default_signal_handling();
    become_subreaper();
    Worker(config, std::move(socket)).run();
}

}  // namespace pilot
