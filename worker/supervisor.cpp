// The first process on a node. It has one thread, so it can fork its children instead of loading
// the program afresh for each. As their subreaper, it inherits the task of a worker that dies.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "common/process_tree.h"
#include "common/system.h"
#include "common/text.h"
#include "proto/protocol.h"
#include "worker/agent.h"
#include "worker/link.h"
#include "worker/worker.h"

namespace pilot {
namespace {

constexpr std::uint32_t kMostGenerations = 5;
constexpr Duration kSweepInterval = 20ms;
/// A process can be stuck in the kernel, as on a dead file server.
constexpr Duration kLongestSweep = 60s;

sigset_t block_signals() {
    sigset_t signals;
    ::sigemptyset(&signals);

    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&signals, signal);
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
    return signals;
}

class Supervisor {
public:
    explicit Supervisor(const NodeSettings& settings) : settings_(settings) { become_subreaper(); }

    int run() {
        for (std::uint32_t generation = 1;; ++generation) {
            const int status = serve(generation);
            if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
            fmt::print(stderr, "pilot: {}: the agent died of signal {}\n",
                       printable(settings_.name), signal_name(WTERMSIG(status)));
            if (is_stopping_ || generation == kMostGenerations) return kExitFailure;
        }
    }

private:
    /// Returns the agent's wait status, once none of its processes is left.
    int serve(std::uint32_t generation) {
        start_agent(generation);
        for (std::uint32_t index = 0; index < workers_.size(); ++index) start_worker(index);
        while (agent_ != 0) {
            await_signal(1h);
            if (agent_ == 0 || std::ranges::count(workers_, 0) == 0) continue;
            sweep();
            for (std::uint32_t index = 0; index < workers_.size() && agent_ != 0; ++index) {
                if (workers_[index] == 0) start_worker(index);
            }
        }
        // Without their agent, the workers end their tasks and exit.
        channel_.reset();
        const Time deadline = current_time() + kKillGrace + 1s;
        while (std::ranges::any_of(workers_, std::identity()) && current_time() < deadline)
            await_signal(kSweepInterval);
        std::ranges::fill(workers_, 0);
        sweep();
        return agent_status_;
    }

    void start_agent(std::uint32_t generation) {
        auto ends = make_socket_pair();
        channel_ = std::move(ends.first);
        lease_.renew_until(kNever);
        agent_ = fork_child("pilot-agent", [&] {
            run_agent(
                {settings_, token_, generation, static_cast<std::uint32_t>(cpus_.size()), shares_},
                std::move(ends.second), lease_);
        });
    }

    void start_worker(std::uint32_t index) {
        auto ends = make_socket_pair();
        workers_[index] = fork_child("pilot-worker", [&] {
            ends.first.reset();
            topology_.pin(shares_[index]);
            run_worker({settings_, index, shares_[index].size()}, std::move(ends.second), lease_);
        });
        ends.second.reset();
        send_worker(channel_.get(),
                    {.index = index, .pid = workers_[index], .socket = std::move(ends.first)});
    }

    pid_t fork_child(const char* name, const std::function<void()>& body) {
        const pid_t child = ::fork();
        if (child < 0) fail_errno("cannot start a process");
        if (child > 0) return child;
        try {
            ::prctl(PR_SET_NAME, name);
            channel_.reset();
            body();
        } catch (const std::exception& error) {
            fmt::print(stderr, "pilot: {}: {}\n", printable(settings_.name),
                       printable(error.what()));
            ::_exit(kExitFailure);
        }
        ::_exit(0);
    }

    /// Kills every descendant that is not the agent, a live worker or the task of one.
    void sweep() {
        const Time deadline = current_time() + kLongestSweep;
        while (true) {
            std::set<pid_t> spared(workers_.begin(), workers_.end());
            spared.insert(agent_);
            if (signal_descendants(SIGKILL, spared) == 0) return;
            if (current_time() >= deadline)
                fail("{}: a task's process does not end when it is killed", settings_.name);
            await_signal(kSweepInterval);
        }
    }

    void await_signal(Duration timeout) {
        const timespec limit{.tv_sec = timeout / 1s,
                             .tv_nsec = std::chrono::nanoseconds(timeout % 1s).count()};
        const int signal = ::sigtimedwait(&signals_, nullptr, &limit);
        if (signal > 0 && signal != SIGCHLD) {
            is_stopping_ = true;
            if (agent_ != 0) ::kill(agent_, signal);
        }
        int status = 0;
        for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            std::ranges::replace(workers_, child, 0);
            if (child != agent_) continue;
            agent_ = 0;
            agent_status_ = status;
        }
    }

    const NodeSettings& settings_;
    sigset_t signals_ = block_signals();
    Topology topology_;
    Cpus cpus_ = topology_.usable_cpus(settings_.granted_cores);
    std::vector<Cpus> shares_ =
        share_out(cpus_, settings_.workers.value_or(static_cast<std::uint32_t>(cpus_.size())));
    std::string token_ = random_token();
    Lease lease_;
    Fd channel_;  // to the agent
    pid_t agent_ = 0;
    int agent_status_ = 0;
    std::vector<pid_t> workers_ = std::vector<pid_t>(shares_.size());  // 0: none
    bool is_stopping_ = false;
};

}  // namespace

int run_node(const NodeSettings& settings) { return Supervisor(settings).run(); }

}  // namespace pilot
