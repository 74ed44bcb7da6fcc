#include "worker/agent/agent.h"

#include <unistd.h>

#include <csignal>
#include <deque>
#include <set>
#include <thread>

#include "common/os/spawn.h"
#include "common/os/system.h"
#include "proto/protocol.h"
#include "worker/agent/definitions.h"
#include "worker/agent/parts.h"

namespace pilot {
namespace {

using node::WorkerIndex;
using Interruption = wire::Outcome::Interruption;

/// How long a leaving agent waits, beyond its tasks' grace, for its goodbye to be stored.
constexpr Duration kGoodbyeTimeout = 5s;

constexpr Duration kShortestNap = 500us;

/// Tasks that have been warned are killed this long before the walltime, so that it can be said.
constexpr Duration kTimeToReport = 2s;

constexpr std::size_t kSignalsRemembered = 10'000;

wire::AttemptId attempt_of(const node::Task& task) {
    wire::AttemptId id;
    set_attempt(id, task.id, task.attempt);
    return id;
}

class Agent final : CoordinatorLink::Party {
public:
    Agent(const AgentConfig& agent_config, Fd channel, Lease& lease)
        : agent_config_(agent_config),
          worker_pool_(loop_, std::move(channel), size_,
                       {.on_message = [this](WorkerIndex worker,
                                             wire::FromWorker& update) { hear(worker, update); },
                        .on_silence =
                            [this](WorkerIndex worker) {
                                if (worker < size_) local_queue_.worker_down(worker);
                            },
                        .on_gone = [this](WorkerIndex worker,
                                          const WorkerWatch& watch) { note_gone(worker, watch); },
                        .on_supervisor_gone =
                            [this] {
                                leave(wire::Outcome::LOST,
                                      fmt::format("the supervisor on {} died", name()));
                            }}),
          coordinator_link_(agent_config.settings, *this, lease, current_time()) {
        for (WorkerIndex worker = 0; worker < size_; ++worker) local_queue_.worker_up(worker);
        loop_.on_signals(kStopSignals, [this](int signal) {
            leave(wire::Outcome::EVICTED,
                  fmt::format("{} was sent signal {}", name(), signal_name(signal)));
        });
    }

    void run() {
        for (Time now = take_turn(); !is_done(now); now = take_turn()) {
            worker_pool_.listen(
                [&](WorkerIndex worker) { return coordinator_link_.takes_output(worker, now); });
            coordinator_.when_readable([this] { may_have_mail_ = true; });
            // Waking for each result would take a twentieth of the workers' cores.
            if (const Duration nap = local_queue_.slack() / 2; nap >= kShortestNap)
                std::this_thread::sleep_for(nap);
            loop_.run_once(std::min({coordinator_link_.next_due(), parts_.next_due(),
                                     exit_reason_ ? give_up_at_ : leave_at_}));
        }
    }

private:
    Outbox& outbox() { return coordinator_link_.outbox(); }
    const std::string& name() const { return agent_config_.settings.name; }

    Time take_turn() {
        const Time now = current_time();
        coordinator_link_.check_lease(now);
        if (now >= next_watch_) {
            worker_pool_.kill_stuck_workers(agent_config_.statuses, now);
            next_watch_ = now + (kHeartbeat * 9 / 10);  // the heartbeat wakes the agent
        }
        if (now >= leave_at_) {
            const Duration left = agent_config_.settings.deadline - now;
            leave(wire::Outcome::EVICTED, "it reached its walltime",
                  std::max(left - kTimeToReport, left / 2));
        }
        do {
            if (may_have_mail_) coordinator_link_.receive(now);
            advance(now);
            may_have_mail_ = coordinator_link_.send(now);
        } while (may_have_mail_);
        return now;
    }

    void advance(Time now) {
        parts_.advance(now);
        node::LocalQueueEffects effects = local_queue_.advance(now);
        for (auto& [worker, task] : effects.start) {
            wire::ToWorker::Run run;
            *run.mutable_id() = attempt_of(task);
            run.set_number(task.number);
            run.set_line(std::move(task.line));
            worker_pool_.run(worker, std::move(run), jobs_.at(task.id.job));
        }
        worker_pool_.flush();
        if (!effects.returned.empty()) {
            add_ranges(effects.returned, *outbox().draft().mutable_returned());
            outbox().flush_soon();
        }
        if (exit_reason_ && local_queue_.is_idle() && parts_.empty() &&
            !std::exchange(has_said_goodbye_, true)) {
            outbox().draft().set_goodbye(*exit_reason_);
            outbox().flush_soon();
        }
    }

    bool is_done(Time now) {
        return exit_reason_ && (!coordinator_link_.has_joined() || now >= give_up_at_ ||
                                (has_said_goodbye_ && outbox().is_empty()));
    }

    void leave(Interruption cause, const std::string& reason, Duration grace = kKillGrace) {
        if (exit_reason_) return;
        exit_reason_ = reason;
        give_up_at_ = current_time() + std::max(grace, kKillGrace) + kGoodbyeTimeout;
        worker_pool_.set_grace(grace);
        if (cause == wire::Outcome::EVICTED) outbox().note_eviction();
        for (const auto& [worker, task] : local_queue_.close())
            worker_pool_.interrupt(worker, attempt_of(task), cause, reason);
        parts_.close(cause, reason);
        outbox().draft().set_leaving(true);
        outbox().flush_soon();
    }

    // The coordinator.

    wire::Hello introduce(Time now) const override {
        wire::Hello hello;
        hello.set_supervisor(agent_config_.supervisor);
        hello.set_generation(agent_config_.generation);
        *hello.mutable_info() = describe();
        if (leave_at_ != kNever) hello.set_seconds_left(to_seconds(leave_at_ - now));
        return hello;
    }

    void list_holdings(Time now) override {
        advance(now);  // a task that is left out must not be returned again later
        node::TaskSets holdings = local_queue_.holdings();
        parts_.add_holdings(holdings);
        jobs_.begin_conversation(holdings);
        wire::Report& report = outbox().draft();
        add_ranges(holdings, *report.mutable_holdings()->mutable_tasks());
        report.set_leaving(exit_reason_.has_value());
        parts_.repeat_exchanges();
    }

    void obey(const wire::Order& order) override {
        switch (order.kind_case()) {
            case wire::Order::kDefine:
                jobs_.define(order.define());
                break;
            case wire::Order::kUndefine:
                jobs_.undefine(order.undefine());
                break;
            case wire::Order::kGrant:
                accept(order.grant());
                break;
            case wire::Order::kLaunch:
                parts_.launch(jobs_.at(order.launch().task().job()), order.launch());
                break;
            case wire::Order::kExchange:
                parts_.receive(order.exchange());
                break;
            case wire::Order::kInput:
                parts_.feed(order.input());
                break;
            case wire::Order::kRecall:
                recall(order.recall());
                break;
            case wire::Order::kCancel:
                cancel(order.cancel());
                break;
            case wire::Order::kSignal:
                pass_signal(order.signal());
                break;
            case wire::Order::kDismiss:
                leave(wire::Outcome::RELEASED, order.dismiss());
                break;
            case wire::Order::KIND_NOT_SET:
                fail("the coordinator has given an order that this agent does not know");
        }
    }

    void accept(const wire::Order::Grant& grant) {
        const wire::JobSpec& spec = jobs_.at(grant.job())->spec();
        const node::TaskLimits terms{.time_limit = time_needed_by(spec),
                                     .counts_failures = spec.max_fails() > 0};
        // A grant that has crossed the report of a failure may be one that the failure cancels.
        const bool is_outdated =
            terms.counts_failures && !outbox().is_stored(last_counted_failure_);
        for (int index = 0; index < grant.numbers_size(); ++index) {
            const TaskId task{grant.job(), grant.first_position() + static_cast<Position>(index)};
            if (is_outdated) {
                local_queue_.give_back(task);
                continue;
            }
            local_queue_.grant({.id = task,
                                .attempt = grant.attempt(),
                                .number = grant.numbers(index),
                                .line = grant.lines().empty() ? "" : grant.lines(index),
                                .terms = terms});
        }
    }

    void recall(std::uint64_t count) {
        local_queue_.recall(count);
        outbox().draft().set_answers_recall(true);
        outbox().flush_soon();
    }

    void cancel(const wire::TaskRange& tasks) {
        for (const auto& [worker, task] : local_queue_.cancel(tasks.job(), range_of(tasks))) {
            worker_pool_.interrupt(worker, attempt_of(task), wire::Outcome::CANCELLED,
                                   "it was cancelled");
        }
        parts_.cancel(tasks);
    }

    void pass_signal(const wire::Order::Signal& order) {
        wire::FromAgent confirmation;
        confirmation.set_signal_taken(order.token());
        coordinator_link_.pass_on(std::move(confirmation));
        const auto [known, is_new] = signals_.insert(order.SerializeAsString());
        if (!is_new) return;
        signals_by_age_.push_back(known);
        if (signals_by_age_.size() > kSignalsRemembered) {
            signals_.erase(signals_by_age_.front());
            signals_by_age_.pop_front();
        }

        wire::ToWorker message;
        *message.mutable_signal() = order;
        for (WorkerIndex worker = 0; worker < size_; ++worker) {
            if (local_queue_.task_of(worker)) worker_pool_.send(worker, message);
        }
        parts_.signal(order);
    }

    wire::NodeInfo describe() const {
        const node::Hardware& hardware = agent_config_.hardware;
        wire::NodeInfo info;
        info.set_name(name());
        info.set_agent_pid(::getpid());
        info.set_cores(hardware.cores);
        info.set_gpus(static_cast<std::uint32_t>(hardware.gpus.size()));
        info.set_memory(hardware.memory);
        info.set_block_nodes(agent_config_.settings.block_nodes);
        for (WorkerIndex index = 0; index < size_; ++index) {
            wire::NodeInfo::Worker& worker = *info.add_workers();
            worker.set_pid(worker_pool_.pid_of(index));
            worker.mutable_cpus()->Add(hardware.workers[index].cpus.begin(),
                                       hardware.workers[index].cpus.end());
        }
        return info;
    }

    // The workers.

    void hear(WorkerIndex worker, wire::FromWorker& update) {
        if (parts_.hear(worker, update)) return;
        if (update.has_started()) {
            started_[worker] = update.started().time();
            *outbox().draft().add_started() = std::move(*update.mutable_started());
        }
        for (wire::Output& piece : *update.mutable_output())
            outbox().add_output(worker, std::move(piece));
        if (update.declined() > 0) local_queue_.declined(worker, update.declined());
        if (update.has_ended()) finish(worker, std::move(*update.mutable_ended()));
    }

    void finish(WorkerIndex worker, wire::Ended ended) {
        const wire::Outcome& outcome = ended.outcome();
        const bool was_short = std::exchange(started_[worker], 0) == 0 && outcome.ended() > 0;
        const bool has_failed = !has_succeeded(outcome);
        if (has_failed && local_queue_.task_of(worker).value().terms.counts_failures)
            last_counted_failure_ = outbox().next_sequence();
        local_queue_.ended(
            worker, has_failed,
            was_short ? from_seconds(outcome.ended() - outcome.started()) : Duration::max());
        outbox().add_ended(std::move(ended));
        if (local_queue_.is_short_of_work()) outbox().flush_soon();
    }

    void note_gone(WorkerIndex worker, const WorkerWatch& watch) {
        const auto outcome_of = [&](const wire::AttemptId& id) {
            wire::Outcome lost;
            lost.set_interruption(wire::Outcome::LOST);
            lost.set_reason(fmt::format("its worker on {} died", name()));
            return watch.outcome_of(id).value_or(lost);
        };
        parts_.worker_gone(worker, outcome_of);
        if (worker >= size_) return;
        if (const auto& task = local_queue_.task_of(worker)) {
            wire::Ended ended;
            *ended.mutable_id() = attempt_of(*task);
            *ended.mutable_outcome() = outcome_of(ended.id());
            ended.mutable_outcome()->set_started(started_[worker]);
            if (started_[worker] > 0) ended.mutable_outcome()->set_ended(unix_time());
            finish(worker, std::move(ended));
        }
        local_queue_.worker_up(worker);
        *outbox().draft().mutable_info() = describe();
    }

    const AgentConfig& agent_config_;
    WorkerIndex size_ = static_cast<WorkerIndex>(agent_config_.hardware.workers.size());
    EventLoop loop_;
    Time leave_at_ = agent_config_.leave_at;
    Time next_watch_;
    node::LocalQueue local_queue_{size_, leave_at_};
    WorkerPool worker_pool_;
    CoordinatorLink coordinator_link_;
    Parts parts_{agent_config_.settings, agent_config_.hardware, loop_,
                 local_queue_,           worker_pool_,           coordinator_link_};
    EventLoop::Watch coordinator_{loop_, coordinator_link_.descriptor()};
    Definitions jobs_;
    std::vector<double> started_ = std::vector<double>(size_);  // each worker's plain task
    std::optional<std::string> exit_reason_;                    // why it is leaving
    std::uint64_t last_counted_failure_ = 0;                    // the report that tells of it
    std::set<std::string> signals_;  // the orders that have been carried out
    std::deque<std::set<std::string>::iterator> signals_by_age_;
    bool may_have_mail_ = true;
    bool has_said_goodbye_ = false;
    Time give_up_at_ = kNever;
};

}  // namespace

void run_agent(const AgentConfig& agent_config, Fd channel, Lease& lease) {
    allow_many_descriptors();
    Agent agent(agent_config, std::move(channel), lease);
    // They were held back while there was no handler.
    sigset_t none;
    ::sigemptyset(&none);
    ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
    agent.run();
}

}  // namespace pilot
