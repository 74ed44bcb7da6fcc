// Many agents in one process, on the real sockets and with the agent's own coordinator link and
// local queue. Their tasks only take time.
//
// Usage: swarm CONNECTION_FILE AGENTS WORKERS TASK_SECONDS FENCE_BYTES
// It prints "joined" whenever all have been welcomed, and "fenced" when all have passed a fence.
// When the pilot stops, it prints how many tasks each report and each grant has held.
#include <cstdio>
#include <list>

#include "common/os/event_loop.h"
#include "common/os/spawn.h"
#include "common/os/system.h"
#include "proto/protocol.h"
#include "worker/agent/coordinator_link.h"
#include "worker/agent/core/local_queue.h"

namespace pilot {
namespace {

/// As a real worker does.
constexpr Duration kAnnounceAfter = 10ms;

struct Swarm {
    std::uint32_t agents;
    std::uint32_t workers;
    Duration task_time;
    std::size_t fence_bytes;  // from each node

    std::uint64_t welcomes = 0;
    std::uint64_t fences = 0;
    std::uint64_t tasks = 0;
    std::uint64_t reports = 0;
    std::uint64_t grants = 0;

    void count(std::uint64_t& counter, const char* word) const {
        if (++counter % agents == 0) write_all(1, fmt::format("{}\n", word), "to stdout");
    }
};

class Drone final : CoordinatorLink::Party {
public:
    Drone(Swarm& swarm, EventLoop& loop, NodeSettings settings)
        : swarm_(swarm),
          settings_(std::move(settings)),
          pending_messages_(loop, coordinator_link_.descriptor()) {
        for (node::WorkerIndex worker = 0; worker < swarm.workers; ++worker)
            local_queue_.worker_up(worker);
    }

    bool has_left() { return is_leaving_ && outbox().is_empty(); }

    /// Returns when the next is due.
    Time take_turn(Time now) {
        if (!has_mail_ && now < due_) return due_;
        do {
            coordinator_link_.receive(now);
            work(now);
        } while (coordinator_link_.send(now));
        has_mail_ = false;
        pending_messages_.when_readable([this] { has_mail_ = true; });
        return due_ = std::min(coordinator_link_.next_due(),
                               running_.empty() ? kNever : running_.front().end);
    }

private:
    struct Run {
        node::WorkerIndex worker;
        Time end;
        double started;
    };

    Outbox& outbox() { return coordinator_link_.outbox(); }

    void work(Time now) {
        for (; !running_.empty() && running_.front().end <= now; running_.pop_front()) {
            const node::Task& task = local_queue_.task_of(running_.front().worker).value();
            if (outbox().draft().ended().empty()) ++swarm_.reports;
            set_attempt(succeed(running_.front().started, swarm_.task_time), task.id, task.attempt);
            local_queue_.ended(running_.front().worker, false);
            ++swarm_.tasks;
            if (local_queue_.is_short_of_work()) outbox().flush_soon();
        }
        const node::LocalQueueEffects effects = local_queue_.advance(now);
        const double started = unix_time();
        for (const auto& [worker, task] : effects.start) {
            running_.push_back({worker, now + swarm_.task_time, started});
            if (swarm_.task_time < kAnnounceAfter) continue;
            wire::Started& update = *outbox().draft().add_started();
            set_attempt(*update.mutable_id(), task.id, task.attempt);
            update.set_worker(worker);
            update.set_pid(1);
            update.set_time(started);
        }
        if (!effects.returned.empty())
            add_ranges(effects.returned, *outbox().draft().mutable_returned());
    }

    wire::AttemptId& succeed(double started, Duration taken) {
        wire::Ended& ended = *outbox().draft().add_ended();
        wire::Outcome& outcome = *ended.mutable_outcome();
        outcome.set_exit_code(0);
        outcome.set_started(started);
        outcome.set_ended(started + to_seconds(taken));
        outcome.set_cpu_seconds(to_seconds(taken));
        outcome.set_max_rss_bytes(5 * kMiB);
        return *ended.mutable_id();
    }

    wire::Hello introduce(Time /*now*/) const override {
        wire::Hello hello;
        hello.set_supervisor(settings_.name);
        wire::NodeInfo& info = *hello.mutable_info();
        info.set_name(settings_.name);
        info.set_cores(swarm_.workers);
        info.set_block_nodes(swarm_.agents);
        for (std::uint32_t cpu = 0; cpu < swarm_.workers; ++cpu) info.add_workers()->add_cpus(cpu);
        return hello;
    }

    void list_holdings(Time now) override {
        work(now);
        add_ranges(local_queue_.holdings(), *outbox().draft().mutable_holdings()->mutable_tasks());
        swarm_.count(swarm_.welcomes, "joined");
    }

    void obey(const wire::Order& order) override {
        if (order.has_grant()) accept(order.grant());
        if (order.has_launch()) enter_fence(order.launch());
        if (order.has_cancel()) local_queue_.cancel(order.cancel().job(), range_of(order.cancel()));
        if (order.has_recall()) {
            local_queue_.recall(order.recall());
            outbox().draft().set_answers_recall(true);
        }
        if (order.has_exchange()) {
            succeed(unix_time(), 0s) = order.exchange().id();
            swarm_.count(swarm_.fences, "fenced");
        }
        if (order.has_dismiss() && !std::exchange(is_leaving_, true))
            outbox().draft().set_goodbye(order.dismiss());
    }

    void accept(const wire::Order::Grant& grant) {
        ++swarm_.grants;
        Position position = grant.first_position();
        for (const std::uint64_t number : grant.numbers())
            local_queue_.grant(
                {.id = {grant.job(), position++}, .attempt = grant.attempt(), .number = number});
    }

    void enter_fence(const wire::Order::Launch& launch) {
        wire::FromAgent message;
        wire::Exchange& exchange = *message.mutable_exchange();
        const wire::Order::Grant& task = launch.task();
        set_attempt(*exchange.mutable_id(), {task.job(), task.first_position()}, task.attempt());
        for (int part = 0; part < launch.parts_size(); ++part)
            exchange.mutable_fence()->add_parts(static_cast<std::uint32_t>(part));
        exchange.set_data(std::string(swarm_.fence_bytes, 'x'));
        coordinator_link_.pass_on(std::move(message));
    }

    Swarm& swarm_;
    NodeSettings settings_;
    Lease lease_;
    node::LocalQueue local_queue_{swarm_.workers, kNever};
    CoordinatorLink coordinator_link_{settings_, *this, lease_, current_time()};
    EventLoop::Watch pending_messages_;
    std::deque<Run> running_;
    Time due_;
    bool has_mail_ = true;
    bool is_leaving_ = false;
};

void run(Swarm swarm, const Path& connection_file) {
    allow_many_descriptors();
    EventLoop loop;
    std::list<Drone> drones;
    while (drones.size() < swarm.agents) {
        drones.emplace_back(swarm, loop,
                            NodeSettings{.name = fmt::format("node{}", drones.size() + 1),
                                         .connection_file = connection_file,
                                         .lease = 2min});
    }
    for (Time due; !drones.empty(); drones.remove_if(std::mem_fn(&Drone::has_left))) {
        loop.run_once(std::exchange(due, kNever));
        for (Drone& drone : drones) due = std::min(due, drone.take_turn(current_time()));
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
                .task_time = pilot::from_seconds(std::stod(words.at(4))),
                .fence_bytes = number(5)},
               words.at(1));
    return 0;
} catch (const std::exception& error) {
    std::fputs((std::string(error.what()) + "\n").c_str(), stderr);  // NOLINT(cert-err33-c)
    return 1;
}
