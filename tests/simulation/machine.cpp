#include "tests/simulation/machine.h"

namespace pilot::simulation {
namespace {

constexpr Duration kWarningTime = 8s;
/// The agent and its workers answer each other this many times in one step.
constexpr int kRoundsPerStep = 3;

node::Hardware make_hardware() {
    node::Hardware hardware{.cores = kWorkers,
                            .memory = kMemory,
                            .gpu_variables = {kGpuVariable},
                            .resources = {{kScratch, kScratchOfNode}}};
    for (std::uint32_t cpu = 0; cpu < kWorkers; ++cpu) hardware.workers.push_back({{cpu}});
    for (std::uint32_t gpu = 0; gpu < kGpus; ++gpu)
        hardware.gpus.push_back({fmt::format("gpu{}", gpu)});
    return hardware;
}

}  // namespace

Machine::Machine(const World& world, NodeSettings settings, Connect connect)
    : world_(world),
      settings_(std::move(settings)),
      hardware_(make_hardware()),
      connect_(std::move(connect)) {
    start_agent();
}

Machine::~Machine() { power_off(); }

void Machine::step() {
    const Time now = world_.clock.now();
    for (int round = 0; round < kRoundsPerStep; ++round) {
        if (agent_ && now >= frozen_until_) step_agent(now);
        for (const auto& [index, worker] : workers_) {
            if (round == 0 || !world_.dice.one_in(4)) worker->step(agent_.has_value());
        }
    }
    if (agent_ || is_down() || std::ranges::any_of(workers_ | std::views::values, &Worker::is_busy))
        return;
    workers_.clear();
    if (restarts_agent_) start_agent();
}

void Machine::step_agent(Time now) try {
    pmix_->receive();
    for (const WorkerIndex worker : std::exchange(closed_, {})) remove_worker(worker);
    for (const WorkerIndex worker : workers_ | std::views::keys) {
        if (!world_.dice.one_in(5)) read_worker(worker);
    }
    read_coordinator(now);
    agent_->advance(now);
    if (!agent_->is_done(now)) return;
    require(reported_ends_.empty() || now - leaves_at_ >= kKillGrace,
            "an agent that leaves waits for its results to be stored");
    end_agent();
} catch (const Error&) {
    world_.ledger.count(now >= life_->lease.end() ? "a lease ends" : "a node is turned away");
    end_agent();
}

void Machine::read_worker(WorkerIndex worker) {
    for (auto& outbox = workers_.at(worker)->outbox; !outbox.empty(); outbox.pop_front()) {
        if (auto* const message = std::get_if<wire::FromWorker>(&outbox.front())) {
            agent_->on_worker_message(worker, *message);
        } else if (std::get<Worker::Loan>(outbox.front()) == Worker::Loan::kLend) {
            agent_->on_lend(worker);
        } else {
            agent_->on_claim(worker);
        }
    }
}

void Machine::read_coordinator(Time now) {
    if (!wire_ && now >= cut_until_) {
        wire_ = connect_();
        if (wire_) agent_->on_connected(now);
    }
    while (const auto message = wire_ ? wire_->down.receive(now) : std::nullopt) {
        const auto stored = reported_ends_.upper_bound(message->stored());
        for (auto report = reported_ends_.begin(); report != stored; ++report) {
            for (const wire::AttemptId& id : report->second)
                world_.ledger.end_acknowledged(id, life_);
        }
        reported_ends_.erase(reported_ends_.begin(), stored);
        if (std::ranges::any_of(message->orders(), &wire::Order::has_shut_down))
            leaves_at_ = std::min(leaves_at_, now);
        agent_->on_message(*message, now);
    }
    // An agent may take a while to notice that its connection has broken.
    if (wire_ && wire_->is_broken && !world_.dice.one_in(4)) agent_->on_disconnected(now);
}

void Machine::cut_off(Time until) {
    cut_until_ = until;
    if (wire_) wire_->is_broken = true;
}

void Machine::kill_agent() {
    if (!agent_) return;
    end_agent();
    restarts_agent_ = true;
}

void Machine::kill_worker() {
    if (agent_ && world_.clock.now() >= frozen_until_)
        remove_worker(world_.dice.pick(workers_).first);
}

void Machine::remove_worker(WorkerIndex worker) {
    if (!workers_.contains(worker)) return;
    read_worker(worker);
    agent_->on_worker_closed(worker);
    workers_.erase(worker);
    if (worker < kWorkers) start_worker(worker, worker);
    agent_->on_worker_gone(worker, {}, world_.clock.unix_time());
}

void Machine::run_short_of_memory() {
    if (!agent_ || world_.clock.now() < frozen_until_) return;
    for (const WorkerIndex worker : workers_ | std::views::keys) read_worker(worker);
    for (const MemoryUser& user : agent_->memory_users()) {
        if (user.reserved >= kMemory / 2 || !workers_.at(user.worker)->may_run_short()) continue;
        world_.ledger.count("a task is ended for memory");
        return agent_->end_for_memory(user.worker, kMemory / 3, kMemory / 2);
    }
}

void Machine::send_term() {
    if (!agent_ || world_.clock.now() < frozen_until_) return;
    leaves_at_ = std::min(leaves_at_, world_.clock.now());
    agent_->leave(wire::Outcome::EVICTED, "it was sent TERM", world_.clock.now());
}

void Machine::power_off() {
    end_agent();
    workers_.clear();
}

void Machine::start_agent() {
    restarts_agent_ = false;
    life_ = std::make_shared<AgentLife>();
    config_.emplace(
        AgentConfig{settings_, hardware_, life_->lease, settings_.name, ++generation_,
                    settings_.deadline == kNever ? kNever : settings_.deadline - kWarningTime});
    closed_.clear();
    leaves_at_ = config_->leave_at;
    for (WorkerIndex worker = 0; worker < kWorkers; ++worker) start_worker(worker, worker);
    agent_.emplace(*config_, AgentPorts{*this, *this, files_}, world_.clock.now());
}

void Machine::end_agent() {
    agent_.reset();
    life_->has_ended = true;
    reported_ends_.clear();
    dial();
}

void Machine::start_worker(WorkerIndex worker, std::uint32_t slot) {
    workers_[worker] = std::make_unique<Worker>(Worker::Node{world_, life_, files_, usage_}, slot);
}

WorkerIndex Machine::spawn_worker(std::optional<std::uint32_t> slot) {
    world_.ledger.count("a spare worker starts");
    require(workers_.size() < std::size_t{kWorkers} * (kMaxDepth + 4),
            "a node's processes are bounded");
    start_worker(next_spare_, slot.value());
    return next_spare_++;
}

void Machine::resume(WorkerIndex worker) {
    if (workers_.contains(worker)) workers_.at(worker)->resume();
}

void Machine::dial() {
    if (wire_) wire_->is_broken = true;
    wire_ = nullptr;
}

void Machine::send(const wire::FromAgent& message) {
    wire::Report report;
    require(report.ParseFromString(message.report()), "a report can be read");
    for (const wire::Ended& ended : report.ended()) {
        reported_ends_[report.sequence()].push_back(ended.id());
        require(ended.outcome().interruption() != wire::Outcome::RELEASED,
                "no block is released under a task");
        if (ended.outcome().interruption() == wire::Outcome::EVICTED)
            world_.ledger.count("a task is evicted");
    }
    if (wire_ && !wire_->is_broken) wire_->up.send(message, world_.clock.now(), world_.dice);
}

void Machine::send(WorkerIndex worker, const wire::ToWorker& message) {
    if (workers_.contains(worker)) workers_.at(worker)->inbox.push_back(message);
}

}  // namespace pilot::simulation
