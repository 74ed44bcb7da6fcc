#include "worker/agent.h"

#include <unistd.h>

#include <csignal>

#include "common/spawn.h"
#include "common/system.h"
#include "proto/protocol.h"
#include "worker/crew.h"
#include "worker/uplink.h"

namespace pilot {
namespace {

using node::WorkerIndex;
using Interruption = wire::Outcome::Interruption;

/// How long a leaving agent waits, beyond its tasks' grace, for its goodbye to be stored.
constexpr Duration kGoodbyePatience = 5s;

/// Early enough to end the tasks and to say so, before the scheduler ends everything.
Time time_to_leave(Time deadline, Time now) {
    return deadline == kNever
               ? kNever
               : deadline - std::clamp<Duration>((deadline - now) / 10, 0s, kKillGrace + 1s);
}

void add_ranges(const node::TaskSets& sets,
                google::protobuf::RepeatedPtrField<wire::TaskRange>& ranges) {
    for (const auto& [job, tasks] : sets) {
        for (const Range& range : tasks.ranges()) set_range(*ranges.Add(), job, range);
    }
}

class Agent final : Uplink::Party {
public:
    Agent(const Commission& commission, Fd channel, Lease& lease)
        : commission_(commission),
          channel_(std::move(channel)),
          uplink_(commission.settings, *this, lease, current_time()) {
        loop_.on_signals({SIGTERM, SIGINT, SIGHUP}, [this](int signal) {
            leave(wire::Outcome::LOST, fmt::format("{} was sent signal {}",
                                                   commission_.settings.name, signal_name(signal)));
        });
        for (std::size_t count = 0; count < commission.shares.size(); ++count) {
            if (!take_worker()) fail("the supervisor has died");
        }
    }

    void run() {
        watch_supervisor();
        for (Time now = take_turn(); !is_done(now); now = take_turn()) {
            if (!outbox().is_full() || farewell_) crew_.listen();
            coordinator_.when_readable([this] { may_have_mail_ = true; });
            loop_.run_once(std::min(uplink_.next_due(), farewell_ ? give_up_at_ : leave_at_));
        }
    }

private:
    Outbox& outbox() { return uplink_.outbox(); }

    Time take_turn() {
        const Time now = current_time();
        if (now >= leave_at_) leave(wire::Outcome::LOST, "it reached its walltime");
        do {
            if (may_have_mail_) uplink_.receive(now);
            advance(now);
            may_have_mail_ = uplink_.send(now);
        } while (may_have_mail_);
        return now;
    }

    void advance(Time now) {
        const node::RosterEffects effects = roster_.advance(now);
        for (const node::Assignment& assignment : effects.start)
            crew_.run(assignment, jobs_.at(assignment.task.id.job));
        if (!effects.returned.empty()) {
            add_ranges(effects.returned, *outbox().draft().mutable_returned());
            outbox().hurry();
        }
        if (farewell_ && roster_.is_idle() && !std::exchange(has_said_goodbye_, true)) {
            outbox().draft().set_goodbye(*farewell_);
            outbox().hurry();
        }
    }

    bool is_done(Time now) {
        return farewell_ && (!uplink_.has_joined() || now >= give_up_at_ ||
                             (has_said_goodbye_ && outbox().is_empty()));
    }

    void leave(Interruption cause, const std::string& reason) {
        if (farewell_) return;
        farewell_ = reason;
        give_up_at_ = current_time() + kKillGrace + kGoodbyePatience;
        crew_.interrupt(roster_.close(), cause, reason);
        outbox().draft().set_leaving(true);
        outbox().hurry();
    }

    // The coordinator.

    wire::Hello introduce(Time now) const override {
        wire::Hello hello;
        hello.set_supervisor(commission_.supervisor);
        hello.set_generation(commission_.generation);
        *hello.mutable_info() = describe();
        if (leave_at_ != kNever) hello.set_seconds_left(to_seconds(leave_at_ - now));
        return hello;
    }

    void list_holdings(Time now) override {
        advance(now);  // a task that is left out must not be returned again later
        wire::Report& report = outbox().draft();
        add_ranges(roster_.holdings(), *report.mutable_holdings()->mutable_tasks());
        report.set_leaving(farewell_.has_value());
    }

    void obey(const wire::Order& order) override {
        switch (order.kind_case()) {
            case wire::Order::kDefine:
                jobs_[order.define().id()] = order.define();
                break;
            case wire::Order::kUndefine:
                jobs_.erase(order.undefine());
                break;
            case wire::Order::kGrant:
                accept(order.grant());
                break;
            case wire::Order::kDismiss:
                leave(wire::Outcome::RELEASED, order.dismiss());
                break;
            case wire::Order::kRecall:
                roster_.recall(order.recall());
                outbox().draft().set_answers_recall(true);
                outbox().hurry();
                break;
            case wire::Order::kCancel:
                crew_.interrupt(roster_.cancel(order.cancel().job(), range_of(order.cancel())),
                                wire::Outcome::CANCELLED, "it was cancelled");
                break;
            case wire::Order::KIND_NOT_SET:
                fail("the coordinator has given an order that this agent does not know");
        }
    }

    void accept(const wire::Order::Grant& grant) {
        const wire::JobSpec& spec = jobs_.at(grant.job()).spec();
        const node::JobTerms terms{.time_limit = from_seconds(spec.time_limit_seconds()),
                                   .counts_failures = spec.max_fails() > 0};
        for (int index = 0; index < grant.numbers_size(); ++index) {
            roster_.grant(
                {.id = {grant.job(), grant.first_position() + static_cast<Position>(index)},
                 .attempt = grant.attempt(),
                 .number = grant.numbers(index),
                 .line = grant.lines().empty() ? "" : grant.lines(index),
                 .terms = terms});
        }
    }

    wire::NodeInfo describe() const {
        wire::NodeInfo info;
        info.set_name(commission_.settings.name);
        info.set_agent_pid(::getpid());
        info.set_cores(commission_.cores);
        for (WorkerIndex index = 0; index < commission_.shares.size(); ++index) {
            wire::NodeInfo::Worker& worker = *info.add_workers();
            worker.set_pid(crew_.pid_of(index));
            for (const std::uint32_t cpu : commission_.shares[index]) worker.add_cpus(cpu);
        }
        return info;
    }

    // The workers.

    void hear(WorkerIndex worker, wire::FromWorker& news) {
        if (news.has_started()) {
            started_[worker] = news.started().time();
            *outbox().draft().add_started() = std::move(*news.mutable_started());
        }
        for (wire::Output& piece : *news.mutable_output()) outbox().add_output(std::move(piece));
        if (news.declined()) roster_.declined(worker);
        if (news.has_ended()) finish(worker, std::move(*news.mutable_ended()));
    }

    void finish(WorkerIndex worker, wire::Ended ended) {
        const bool was_short = std::exchange(started_[worker], 0) == 0;
        roster_.ended(worker, !has_succeeded(ended.outcome()), was_short);
        *outbox().draft().add_ended() = std::move(ended);
        if (roster_.is_short_of_work()) outbox().hurry();
    }

    void watch_supervisor() {
        supervisor_.when_readable([this] {
            if (!take_worker())
                return leave(wire::Outcome::LOST,
                             fmt::format("the supervisor on {} died", commission_.settings.name));
            *outbox().draft().mutable_info() = describe();
            watch_supervisor();
        });
    }

    /// A replacement is the supervisor's word that all of its predecessor's processes are gone.
    bool take_worker() {
        auto handle = receive_worker(channel_.get());
        if (!handle) return false;
        const WorkerIndex worker = handle->index;
        crew_.enlist(std::move(*handle));
        if (const auto& task = roster_.task_of(worker)) report_loss(worker, *task);
        roster_.worker_up(worker);
        return true;
    }

    void report_loss(WorkerIndex worker, const node::Task& task) {
        wire::Ended ended;
        set_attempt(*ended.mutable_id(), task.id, task.attempt);
        ended.mutable_outcome()->set_interruption(wire::Outcome::LOST);
        ended.mutable_outcome()->set_reason(
            fmt::format("its worker on {} died", commission_.settings.name));
        ended.mutable_outcome()->set_started(started_[worker]);
        finish(worker, std::move(ended));
    }

    const Commission& commission_;
    Fd channel_;
    EventLoop loop_;
    Time leave_at_ = time_to_leave(commission_.settings.deadline, current_time());
    node::Roster roster_{static_cast<std::uint32_t>(commission_.shares.size()), leave_at_};
    Crew crew_{
        loop_,
        commission_.shares.size(),
        {.on_message = [this](WorkerIndex worker, wire::FromWorker& news) { hear(worker, news); },
         .on_gone = [this](WorkerIndex worker) { roster_.worker_down(worker); }}};
    Uplink uplink_;
    EventLoop::Watch coordinator_{loop_, uplink_.descriptor()};
    EventLoop::Watch supervisor_{loop_, channel_.get()};
    std::unordered_map<JobId, wire::JobDefinition> jobs_;
    std::vector<double> started_ =
        std::vector<double>(commission_.shares.size());  // each worker's task
    std::optional<std::string> farewell_;                // why it is leaving
    bool may_have_mail_ = true;
    bool has_said_goodbye_ = false;
    Time give_up_at_ = kNever;
};

}  // namespace

void run_agent(const Commission& commission, Fd channel, Lease& lease) {
    allow_many_descriptors();
    Agent agent(commission, std::move(channel), lease);
    // They were held back while there was no handler.
    sigset_t none;
    ::sigemptyset(&none);
    ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
    agent.run();
}

}  // namespace pilot
