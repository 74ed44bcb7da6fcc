// Many agents in one process, each with the real core and a real socket. Their tasks only take
// time.
//
// Usage: swarm CONNECTION_FILE AGENTS WORKERS TASK_SECONDS SPREAD FENCE_BYTES
// A task takes up to SPREAD times TASK_SECONDS more or less, so that tasks end out of order.
// It prints "joined" whenever all have been welcomed, and "fenced" when all have passed a fence.
// When the pilot stops, it prints how many tasks each report and each grant has held.
#include <cstdio>
#include <list>
#include <random>

#include "common/os/spawn.h"
#include "common/os/system.h"
#include "worker/agent/coordinator_socket.h"
#include "worker/agent/node_files.h"

namespace pilot {
namespace {

/// A real worker announces only the tasks that take this long.
constexpr Duration kAnnounceAfter = 10ms;

struct Swarm {
    std::uint32_t agents;
    std::uint32_t workers;
    double task_seconds;
    double spread;
    /// What each node gives to a fence.
    std::size_t fence_bytes;

    std::minstd_rand random{std::random_device()()};
    std::uint64_t welcomes = 0;
    std::uint64_t fences = 0;
    std::uint64_t tasks = 0;
    std::uint64_t reports = 0;
    std::uint64_t grants = 0;

    void count(std::uint64_t& counter, const char* word) const {
        if (++counter % agents == 0) write_all(1, fmt::format("{}\n", word), "to stdout");
    }
};

/// Stands in for a node's workers, and for a PMIx server whose one world passes one fence.
class TimedWorkers final : public ProcessPort, public PmixConnection {
public:
    explicit TimedWorkers(Swarm& swarm) : swarm_(swarm) {}

    /// Returns whether it has given the core anything.
    bool deliver_to(AgentCore& core, Time now) {
        const bool has_events = !pmix_events_.empty() || next_due() <= now;
        for (const wire::FromPmix& event : std::exchange(pmix_events_, {})) world_(&event);
        for (; next_due() <= now; events_.erase(events_.begin()))
            core.on_worker_message(events_.begin()->second.first, events_.begin()->second.second);
        return has_events;
    }
    Time next_due() const { return events_.empty() ? kNever : events_.begin()->first; }

private:
    std::int32_t agent_pid() const override { return 0; }
    std::int32_t pid_of(WorkerIndex /*worker*/) const override { return 0; }
    void flush() override {}
    WorkerIndex spawn_worker(std::optional<std::uint32_t> /*slot*/) override {
        fail("the swarm runs no steps, and its tasks wait for none");
    }
    void resume(WorkerIndex /*worker*/) override {}
    void close(WorkerIndex /*worker*/) override {}
    void tell_client(ClientId /*client*/, const wire::StepMessage& /*message*/) override {}
    std::shared_ptr<PmixConnection> pmix_server() override {
        return {std::shared_ptr<void>(), this};
    }

    void send(WorkerIndex worker, const wire::ToWorker& message) override {
        if (!message.has_run()) return;
        if (message.run().setup().has_rank()) {
            ranks_.emplace_back(worker, message.run().id());
            return;
        }
        ++swarm_.tasks;
        std::uniform_real_distribution factor(1 - swarm_.spread, 1 + swarm_.spread);
        succeed(worker, message.run().id(),
                from_seconds(swarm_.task_seconds * factor(swarm_.random)));
    }

    void succeed(WorkerIndex worker, const wire::AttemptId& id, Duration run_time) {
        const Time start = std::max(current_time(), free_at_.at(worker));
        const double started = unix_time();
        free_at_[worker] = start + run_time;
        if (run_time >= kAnnounceAfter) {
            wire::Started& announcement = *add_event(start, worker).mutable_started();
            *announcement.mutable_id() = id;
            announcement.set_worker(worker);
            announcement.set_pid(1);
            announcement.set_time(started);
        }
        wire::Ended& ended = *add_event(start + run_time, worker).mutable_ended();
        *ended.mutable_id() = id;
        wire::Outcome& outcome = *ended.mutable_outcome();
        outcome.set_exit_code(0);
        outcome.set_started(started);
        outcome.set_ended(started + to_seconds(run_time));
        outcome.set_cpu_seconds(to_seconds(run_time));
        outcome.set_max_rss_bytes(5 * kMiB);
    }

    wire::FromWorker& add_event(Time time, WorkerIndex worker) {
        return events_.emplace(time, std::pair(worker, wire::FromWorker()))->second.second;
    }

    void join(const std::string& /*nspace*/, const wire::ToPmix::Register& world,
              Handler handler) override {
        world_ = std::move(handler);
        wire::FromPmix::Registered& registered = *pmix_events_.emplace_back().mutable_registered();
        for (std::uint32_t rank = 0; rank < RankMap(world.launch()).local_count(); ++rank)
            registered.add_variables();
        pmix_events_.emplace_back().mutable_fence();
        pmix_events_.back().set_data(std::string(swarm_.fence_bytes, 'x'));
    }
    void leave(const std::string& /*nspace*/) override {}
    void receive() override {}
    void send(const wire::ToPmix& /*answer*/) override {
        swarm_.count(swarm_.fences, "fenced");
        for (const auto& [worker, id] : std::exchange(ranks_, {})) succeed(worker, id, 0s);
    }

    Swarm& swarm_;
    std::vector<Time> free_at_ = std::vector<Time>(swarm_.workers);
    std::multimap<Time, std::pair<WorkerIndex, wire::FromWorker>> events_;
    Handler world_;
    std::vector<wire::FromPmix> pmix_events_;
    std::vector<std::pair<WorkerIndex, wire::AttemptId>> ranks_;
};

class CountingSocket final : public CoordinatorSocket {
public:
    CountingSocket(Swarm& swarm, EventLoop& loop, const Path& connection_file)
        : CoordinatorSocket(loop, connection_file), swarm_(swarm) {}

    void send(const wire::FromAgent& message) override {
        wire::Report report;
        if (!report.ParseFromString(message.report())) fail("a report cannot be read");
        if (report.has_holdings()) swarm_.count(swarm_.welcomes, "joined");
        if (!report.ended().empty()) ++swarm_.reports;
        CoordinatorSocket::send(message);
    }

private:
    void deliver(const wire::ToAgent& message, AgentCore& core, Time now) override {
        swarm_.grants += static_cast<std::uint64_t>(
            std::ranges::count_if(message.orders(), &wire::Order::has_grant));
        CoordinatorSocket::deliver(message, core, now);
    }

    Swarm& swarm_;
};

/// A subjob's ranks do not run here, so they need no directory.
class NoDirectories final : public NodeFiles {
    TemporaryPath make_directory(const Subjob& /*subjob*/, const std::string& /*hosts*/) override {
        return nullptr;
    }
};

class SwarmAgent {
public:
    SwarmAgent(Swarm& swarm, EventLoop& loop, NodeSettings settings, const node::Hardware& hardware)
        : settings_(std::move(settings)),
          config_{settings_, hardware, lease_, settings_.name},
          socket_(swarm, loop, settings_.connection_file),
          workers_(swarm) {}

    bool has_left() const { return core_.is_done(current_time()); }

    /// Returns when the next turn is due.
    Time take_turn(Time now) {
        if (!socket_.may_have_messages() && now < due_) return due_;
        workers_.deliver_to(core_, now);
        do {
            socket_.take_turn(core_, now);
        } while (workers_.deliver_to(core_, now));
        due_ = std::min(core_.next_due(), workers_.next_due());
        return due_;
    }

private:
    NodeSettings settings_;
    Lease lease_;
    AgentConfig config_;
    CountingSocket socket_;
    TimedWorkers workers_;
    NoDirectories files_;
    AgentCore core_{config_, {socket_, workers_, files_}, current_time()};
    Time due_;
};

void run(Swarm swarm, const Path& connection_file) {
    allow_many_descriptors();
    node::Hardware hardware{.cores = swarm.workers,
                            .memory = swarm.workers * kGiB,
                            .gpus = {8, {"0"}},
                            .resources = {{"scratch", swarm.workers * kUnit}}};
    for (std::uint32_t cpu = 0; cpu < swarm.workers; ++cpu) hardware.workers.push_back({{cpu}});
    EventLoop loop;
    std::list<SwarmAgent> agents;
    while (agents.size() < swarm.agents) {
        agents.emplace_back(swarm, loop,
                            NodeSettings{.name = fmt::format("node{}", agents.size() + 1),
                                         .connection_file = connection_file,
                                         .block_nodes = swarm.agents,
                                         .lease = 2min},
                            hardware);
    }
    for (Time due; !agents.empty(); agents.remove_if(std::mem_fn(&SwarmAgent::has_left))) {
        loop.run_once(due);
        due = kNever;
        for (SwarmAgent& agent : agents) due = std::min(due, agent.take_turn(current_time()));
    }
    fmt::print("{} {}\n", swarm.tasks / std::max<std::uint64_t>(swarm.reports, 1),
               swarm.tasks / std::max<std::uint64_t>(swarm.grants, 1));
}

}  // namespace
}  // namespace pilot

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv, std::next(argv, argc));
    const auto number = [&](std::size_t index) {
        return static_cast<std::uint32_t>(std::stoul(words.at(index)));
    };
    pilot::run({.agents = number(2),
                .workers = number(3),
                .task_seconds = std::stod(words.at(4)),
                .spread = std::stod(words.at(5)),
                .fence_bytes = number(6)},
               words.at(1));
    return 0;
} catch (const std::exception& error) {
    std::fputs((std::string(error.what()) + "\n").c_str(), stderr);  // NOLINT(cert-err33-c)
    return 1;
}
