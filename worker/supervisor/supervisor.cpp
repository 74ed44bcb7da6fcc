// The first process on a node. It has one thread, so it can fork its children instead of loading
// the program afresh for each. As their subreaper, it inherits the task of a worker that dies.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <deque>
#include <map>

#include "common/model/walltime.h"
#include "common/os/process_tree.h"
#include "common/os/system.h"
#include "common/text.h"
#include "proto/protocol.h"
#include "worker/agent/agent.h"
#include "worker/mpi/pmix_server.h"
#include "worker/shared_array.h"
#include "worker/staging/values.h"
#include "worker/supervisor/hardware.h"
#include "worker/supervisor_message.h"
#include "worker/task/worker.h"

namespace pilot {
namespace {

constexpr std::uint32_t kMaxGenerations = 20;
constexpr Duration kSweepInterval = 20ms;
/// A process can be stuck in the kernel, as on a dead file server.
constexpr Duration kMaxSweep = 60s;

/// An agent that is still there this long after the lease has ended is stuck.
constexpr Duration kTimeToGiveUp = 2s;

Time time_to_leave(const NodeSettings& settings) {
    if (settings.deadline == kNever) return kNever;
    const Duration left = std::max<Duration>(settings.deadline - current_time(), 0s);
    return settings.deadline - warning_time(left, settings.warn_before);
}

void complain(const NodeSettings& settings, std::string_view message) {
    write_to_stderr(fmt::format("pilot: {}: {}\n", printable(settings.name), printable(message)));
}

Fd take_signals() {
    sigset_t signals;
    ::sigemptyset(&signals);
    for (const int signal : kStopSignals) ::sigaddset(&signals, signal);
    for (const int signal : {SIGCHLD, SIGCONT}) ::sigaddset(&signals, signal);
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    return watch_blocked_signals();
}

class Supervisor {
public:
    explicit Supervisor(const NodeSettings& settings) : settings_(settings) { become_subreaper(); }

    int run() {
        for (std::uint32_t generation = 1;; ++generation) {
            const int status = serve(generation);
            if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
            complain(settings_, has_outlived_lease_
                                    ? "lost touch with the coordinator"
                                    : "the agent died of signal " + signal_name(WTERMSIG(status)));
            if (is_stopping_ || has_outlived_lease_ || generation == kMaxGenerations)
                return kExitFailure;
        }
    }

private:
    /// Returns the agent's wait status, once none of its processes is left.
    int serve(std::uint32_t generation) {
        start_agent(generation);
        for (std::uint32_t index = 0; index < hardware_.workers.size(); ++index)
            start_worker(index);
        while (agent_ != 0) {
            pollfd channel{.fd = channel_.get(),
                           .events = static_cast<short>(POLLIN | (gone_.empty() ? 0 : POLLOUT))};
            await(channel, 1s);
            oom_kills_.expire(current_time());
            tidy_cache(current_time());
            has_outlived_lease_ = current_time() - kTimeToGiveUp >= lease_.end();
            if (has_outlived_lease_ && agent_ != 0) {
                ::kill(agent_, SIGKILL);
                agent_status_ = SIGKILL;
                break;
            }
            if ((channel.revents & ~POLLOUT) != 0) start_helper();
            while (has_orphans_ && agent_ != 0) sweep();
            if ((channel.revents & POLLOUT) != 0 && agent_ != 0 && channel_) report_one_gone();
        }
        // Without their agent, the workers end their tasks and exit.
        channel_.reset();
        const Time deadline = std::min(current_time(), lease_.end()) + kKillGrace + 1s;
        while (!children_.empty() && current_time() < deadline) await_signal();
        for (const auto& [child, index] : children_) occupancy_.vacate(index);
        children_.clear();
        sweep();
        gone_.clear();
        remove_tree(settings_.scratch);
        remove_tree(settings_.stage);
        return agent_status_;
    }

    void tidy_cache(Time now) {
        if (now < next_tidying_) return;
        next_tidying_ = now + 1min;
        expire_values(settings_);
    }

    void start_agent(std::uint32_t generation) {
        auto ends = make_socket_pair();
        channel_ = std::move(ends.first);
        lease_.renew_until(kNever);
        // Other users can see the name, so a successor must not depend on getting it again.
        lending_socket_ = "pilot-" + random_token();
        agent_ = fork_child("pilot-agent", [&] {
            run_agent(
                {settings_, hardware_, lease_, token_, generation, leave_at_, lending_socket_},
                std::move(ends.second), statuses_, occupancy_);
        });
    }

    void start_worker(std::uint32_t index) {
        auto ends = make_socket_pair();
        std::construct_at(&statuses_[index]);
        const pid_t child = fork_child("pilot-worker", [&] {
            ends.first.reset();
            run_worker(
                {settings_, topology_, hardware_, index, lending_address(index), pid_, lease_,
                 statuses_[index], leave_at_, oom_kills_, occupancy_, occupancy_.row_of(index)},
                std::move(ends.second));
        });
        children_[child] = index;
        ends.second.reset();
        send_supervisor_message(channel_.get(),
                                {.index = index, .pid = child, .socket = std::move(ends.first)});
    }

    void start_helper() {
        auto request = receive_supervisor_message(channel_.get());
        if (!request) return channel_.reset();
        try {
            fork_helper(*request);
        } catch (const Error& error) {
            // The user's limit on processes must cost only the task that has reached it.
            complain(settings_, error.what());
            gone_.push_back(request->index);
        }
    }

    void fork_helper(SupervisorMessage& request) {
        const bool is_server = request.kind == SupervisorMessage::Kind::kStartPmixServer;
        const pid_t child = fork_child(is_server ? "pilot-pmix" : "pilot-worker", [&] {
            if (is_server) return run_pmix_server(settings_, topology_, std::move(request.socket));
            WorkerStatus unwatched;
            const bool is_spare = request.kind == SupervisorMessage::Kind::kStartSpareWorker;
            run_worker({settings_, topology_, hardware_,
                        is_spare ? std::optional(request.slot) : std::nullopt,
                        lending_address(request.index), pid_, lease_, unwatched, leave_at_,
                        oom_kills_, occupancy_, occupancy_.row_of(request.index)},
                       std::move(request.socket));
        });
        children_[child] = request.index;
    }

    std::string lending_address(std::uint32_t worker) const {
        return fmt::format("{}:{}", lending_socket_, worker);
    }

    void report_one_gone() {
        const std::uint32_t index = gone_.front();
        gone_.pop_front();
        if (index < hardware_.workers.size()) return start_worker(index);
        send_supervisor_message(channel_.get(),
                                {.kind = SupervisorMessage::Kind::kHelperGone, .index = index});
    }

    pid_t fork_child(const char* name, const std::function<void()>& body) {
        const pid_t child = ::fork();
        if (child < 0) fail_errno("cannot start a process");
        if (child > 0) return child;
        try {
            ::prctl(PR_SET_NAME, name);
            channel_.reset();
            signals_.reset();
            body();
        } catch (const std::exception& error) {
            complain(settings_, error.what());
            ::_exit(kExitFailure);
        }
        ::_exit(0);
    }

    /// Kills every descendant that is not one of our live children, or theirs.
    void sweep() {
        const Time deadline = current_time() + kMaxSweep;
        while (true) {
            std::set<pid_t> spared{agent_};
            for (const auto& [child, index] : children_) spared.insert(child);
            has_orphans_ = false;
            if (signal_descendants({SIGKILL}, spared) == 0) return;
            if (current_time() >= deadline)
                fail("{}: a task's process does not end when it is killed", settings_.name);
            await_signal();
        }
    }

    void await_signal() {
        pollfd nothing{.fd = -1};
        await(nothing, kSweepInterval);
    }

    void await(pollfd& other, Duration timeout) {
        std::array sources{pollfd{.fd = signals_.get(), .events = POLLIN}, other};
        ::poll(sources.data(), sources.size(), poll_timeout(timeout));
        other = sources[1];
        for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
            if (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGCONT) continue;
            is_stopping_ = true;
            if (agent_ != 0) ::kill(agent_, static_cast<int>(info.ssi_signo));
        }
        int status = 0;
        for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            if (child == agent_) {
                agent_ = 0;
                agent_status_ = status;
            } else if (const auto known = children_.extract(child)) {
                gone_.push_back(known.mapped());
                occupancy_.vacate(known.mapped());
                has_orphans_ |= status != 0;
            }
        }
    }

    const NodeSettings& settings_;
    pid_t pid_ = ::getpid();
    Fd signals_ = take_signals();
    Topology topology_;
    std::vector<Fd> cpu_claims_;
    node::Hardware hardware_ =
        survey_hardware(topology_, claim_cores(topology_, settings_, cpu_claims_), settings_,
                        current_environment());
    std::string token_ = random_token();
    std::string lending_socket_;
    SharedArray<Lease> shared_lease_{1};
    Lease& lease_ = shared_lease_[0];
    SharedArray<WorkerStatus> statuses_{hardware_.workers.size()};
    Occupancy occupancy_{hardware_};
    OomKills oom_kills_;
    Time leave_at_ = time_to_leave(settings_);
    Time next_tidying_;
    Fd channel_;  // to the agent
    pid_t agent_ = 0;
    int agent_status_ = 0;
    std::map<pid_t, std::uint32_t> children_;  // workers and helpers, with their index
    std::deque<std::uint32_t> gone_;           // the agent has yet to be told
    bool has_orphans_ = false;
    bool is_stopping_ = false;
    bool has_outlived_lease_ = false;
};

}  // namespace

int run_node(const NodeSettings& settings) { return Supervisor(settings).run(); }

}  // namespace pilot
