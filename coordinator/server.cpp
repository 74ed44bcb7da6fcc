#include "coordinator/server.h"

#include <spdlog/spdlog.h>

#include "common/error.h"
#include "common/text.h"
#include "coordinator/clients/job_depth.h"
#include "coordinator/clients/many_submissions.h"
#include "coordinator/journal/pilot_state.h"
#include "coordinator/journal/read/queries.h"

namespace pilot {
namespace {

constexpr Duration kTick = 1s;
constexpr Duration kSignOfLifeInterval = 30s;

}  // namespace

Server::Server(Journal& journal, const Ports& ports)
    : sender_(ports.sender),
      queue_(ports.queue),
      clock_(ports.clock),
      blocks_(ports.schedulers, pipeline_, dispatcher_, definitions_) {
    journal.roll_back();
    dispatcher_.set_forecast(
        std::bind_front(&core::Autoscaler::expects_block_for, &blocks_.autoscaler()));
    const StoredBlocks stored = load_blocks(journal);
    blocks_.adopt(stored, clock_.now());
    sessions_.adopt(stored, clock_.now());
    for (const auto& [name, total] : load_limits(journal)) dispatcher_.set_limit(name, total);
    load_unfinished_jobs(journal, [&](LiveJob job) { enqueue(std::move(job)); });
    if (const std::optional<bool> cancels = find_stop(journal))
        begin_stop("it had been told to before its restart", *cancels);
}

void Server::on_request(const Route& route, wire::Request request, Time now) {
    const std::uint64_t id = request.id();
    try {
        leases_.on_request(route, request, now);
        route_request(route, std::move(request), now);
    } catch (const std::exception& error) {
        sender_.refuse(route, id, as_error(error));
    }
}

void Server::route_request(const Route& route, wire::Request request, Time now) {
    if (request.has_processes() || request.has_stacks())
        return inspections_.ask(route, std::move(request));
    if (is_query(request)) {
        // Clients are to learn of a full disk at once, and not to wait in silence.
        if (!disk_trouble_.empty()) request.clear_patience_milliseconds();
        return queries_.ask(route, std::move(request), now);
    }
    switch (request.kind_case()) {
        case wire::Request::kSubmit: {
            RequestRunner::Respond respond = requests_.responder(route, request.id());
            return submit(route, std::move(request), std::move(respond));
        }
        case wire::Request::kSubmitMany: {
            RequestRunner::Respond respond = requests_.responder(route, request.id());
            return split_submissions(std::move(request), std::move(respond),
                                     std::bind_front(&Server::submit, this, route));
        }
        case wire::Request::kRetry:
            check_takes_work();
            return jobs_.retry(route, std::move(request));
        case wire::Request::kUpdate:
            check_takes_work();
            return jobs_.update(route, std::move(request));
        case wire::Request::kSetLimit:
            check_takes_work();
            return limits_.set(route, std::move(request));
        case wire::Request::kCancel:
            return jobs_.cancel(route, std::move(request), cancel_cause());
        case wire::Request::kRequeue:
            check_takes_work();
            return jobs_.cancel(route, std::move(request), core::CancelCause::kRequeue);
        case wire::Request::kHold:
        case wire::Request::kRelease:
            check_takes_work();
            return jobs_.change_holds(route, std::move(request),
                                      [this] { blocks_.autoscaler().advance_soon(); });
        case wire::Request::kSignal:
            return signals_.signal(route, std::move(request));
        case wire::Request::kForget:
            return forgets_.forget(route, std::move(request), leases_.executors_besides(route));
        case wire::Request::kInput:
            dispatch(now);  // The job's launch must come before its input.
            return stdin_.feed(route, request.id(), std::move(*request.mutable_input()));
        case wire::Request::kStep:
            return steps_.on_request(route, std::move(request), now);
        case wire::Request::kStop:
            return on_stop_request(route, request);
        default:
            fail("the coordinator does not know this kind of request");
    }
}

void Server::submit(const Route& route, wire::Request request, RequestRunner::Respond respond) {
    // On a full disk, a submission that was stored before is still confirmed.
    if (is_stopping_) check_takes_work();
    set_depth(request, definitions_);
    jobs_.submit(route, std::move(request), disk_trouble_, std::move(respond));
}

void Server::check_takes_work() const {
    if (is_stopping_) fail("the pilot is stopping; `pilot start` starts it again");
    if (!disk_trouble_.empty())
        fail(ReasonCode::kCannotStore, "nothing can be stored just now: {}", disk_trouble_);
}

void Server::enqueue(LiveJob job) {
    const JobId id = job.snapshot.job;
    leases_.on_job(id, job.spec, clock_.now());
    const bool has_changed =
        definitions_.add(id, std::move(job.spec), std::move(job.environment), std::move(job.tasks));
    if (has_changed) orders_.redefine(id);
    dispatcher_.add(job.snapshot);
    blocks_.autoscaler().advance_soon();
    queries_.job_queued();
}

void Server::on_forgotten() {
    if (on_space_freed_) on_space_freed_();
    queries_.wake_all();
}

core::CancelCause Server::cancel_cause() const {
    return disk_trouble_.empty() ? core::CancelCause::kUser : core::CancelCause::kFullDisk;
}

void Server::on_agent_message(const Route& route, BlockId block, wire::FromAgent message,
                              Time now) {
    if (message.has_hello()) on_hello(route, block, message.hello(), now);
    const std::optional<NodeId> node = sessions_.on_message(route, now, clock_.unix_time());
    if (!node) return;
    if (message.has_report()) reports_.push(*node, std::move(*message.mutable_report()));
    if (message.has_inspection()) inspections_.on_answer(*node, message.inspection());
    if (message.has_overdue()) inspections_.on_overdue(*node, message.overdue());
    if (message.has_exchange()) fences_.receive(*node, std::move(*message.mutable_exchange()));
    if (message.has_signal_taken()) signals_.confirm(*node, message.signal_taken());
    if (message.has_step()) steps_.on_frame(*node, std::move(*message.mutable_step()), now);
    if (message.has_input_taken()) stdin_.confirm(message.input_taken());
    if (message.has_sent_microseconds()) {
        // A renewal waits for no commit, since a slow disk must not cost a node its lease.
        wire::ToAgent renewal;
        renewal.set_renewed_microseconds(message.sent_microseconds());
        sender_.send(route, std::move(renewal));
    }
}

void Server::on_hello(const Route& route, BlockId block, const wire::Hello& hello, Time now) {
    // What the node has reported on its former connection comes first.
    if (const auto known = sessions_.find_node(block, hello)) reports_.read_all_of(*known);
    const std::optional<NodeId> node = sessions_.on_hello(route, block, hello, now);
    if (!node) return;
    reports_.drop_deferred(*node);
    fences_.node_rejoined(*node);
}

void Server::send_exchange(NodeId id, const wire::Exchange& exchange) {
    *orders_.add_order(id).mutable_exchange() = exchange;
}

void Server::broadcast_exchange(const std::vector<NodeId>& ids, wire::Exchange exchange) {
    wire::ToAgent message;
    *message.add_orders()->mutable_exchange() = std::move(exchange);
    sender_.broadcast(sessions_.routes_of(ids), std::move(message));
}

Time Server::advance(Time now) {
    if (now >= next_tick_) tick(now);
    blocks_.advance(now);
    dispatch(now);
    if (stop_deadline_ && (blocks_.tracker().is_released(now) || now >= *stop_deadline_))
        finish_stop(now);
    return std::min({next_tick_, blocks_.next_due(), dispatcher_.next_due(), queries_.expire(now)});
}

void Server::tick(Time now) {
    next_tick_ = now + kTick;
    inspections_.tick(now);
    signals_.tick(now);
    reports_.tick(now);
    steps_.tick(now);
    dispatcher_.tick(now);
    for (const ExecutorId executor : leases_.tick(now)) {
        forgets_.forget_jobs_of(executor);
        if (on_executor_gone_) on_executor_gone_(executor);
    }
    forgets_.tick();
    if (sessions_.has_connections() && now >= next_sign_of_life_) {
        next_sign_of_life_ = now + kSignOfLifeInterval;
        queue_.post([](Journal& journal) {
            store_sign_of_life(journal);
            return nullptr;
        });
    }
}

void Server::dispatch(Time now) {
    const auto may_read = [&] { return reports_.has_unread() && pipeline_.has_room(); };
    do {
        commit(may_read() ? reports_.read_batch() : 0, now);
    } while (may_read());
}

void Server::commit(std::size_t weight, Time now) {
    core::Effects effects = dispatcher_.advance(now);
    for (const core::Order& order : effects.orders) {
        orders_.encode(order);
        if (const auto* const launch = std::get_if<core::order::Launch>(&order.what))
            fences_.repeat_fetches(order.node, launch->task);
    }
    for (const JobId job : effects.retired) {
        stdin_.drop(job);
        orders_.retire(job);
    }
    for (const core::Record& entry : effects.records) {
        if (const auto* const aside = std::get_if<core::record::SetAside>(&entry))
            sessions_.log_quarantine(*aside);
        if (const auto* const ended = std::get_if<core::record::GangEnded>(&entry))
            fences_.forget(ended->task);
        if (const auto* const gone = std::get_if<core::record::NodeGone>(&entry))
            sessions_.remove(gone->node, now);
    }
    pipeline_.commit(std::move(effects), orders_.take_messages(), weight);
}

void Server::release_block(BlockId block, const std::string& reason, Time now) {
    blocks_.tracker().release(block, reason, now);
    sessions_.shut_down_block(block, reason);
}

void Server::set_disk_trouble(std::string trouble) {
    disk_trouble_ = std::move(trouble);
    dispatcher_.set_paused(!disk_trouble_.empty());
    reports_.set_disk_full(!disk_trouble_.empty());
}

// A stop has three phases. begin_stop() refuses new work and stores the wish. Once that is durable,
// and with it every earlier submission, release_all() gives the blocks back. When they have ended,
// finish_stop() clears the wish and answers the clients that have asked.

void Server::on_stop_request(const Route& route, const wire::Request& request) {
    const auto unfinished = request.stop().unfinished();
    if (unfinished == wire::Request::Stop::REFUSE && !is_stopping_) {
        if (dispatcher_.unfinished() > 0) {
            const Error refusal(
                fmt::format("the pilot has {}; use --drain to finish them, --cancel to cancel "
                            "them, or --keep to keep them for the next start",
                            counted(dispatcher_.unfinished(), "unfinished task")),
                ReasonCode::kUnfinishedTasks);
            return sender_.refuse(route, request.id(), refusal);
        }
        if (requests_.has_unstored_work())
            return queue_.then([this, route, request] { on_stop_request(route, request); });
    }
    begin_stop("a client asked", unfinished == wire::Request::Stop::CANCEL);
    queue_.then([this, route, id = request.id()] { stop_requests_.emplace_back(route, id); });
}

void Server::begin_stop(const std::string& reason, bool cancels) {
    if (is_stopping_ && !cancels) return;
    spdlog::info("stopping: {}", reason);
    is_stopping_ = true;
    queue_.post([this, cancels](Journal& journal) {
        store_stop(journal, cancels);
        return [this, cancels] { release_all(cancels); };
    });
}

void Server::release_all(bool cancels) {
    const Time now = clock_.now();
    if (cancels) {
        for (const JobId job : dispatcher_.jobs_within(Range::everything()))
            dispatcher_.cancel(job, Range::everything(), cancel_cause());
    }
    leases_.cancel_calls();
    dispatch(now);  // The orders to cancel must come before those to shut down.
    sessions_.shut_down_all();
    blocks_.tracker().release_all(now);
    stop_deadline_ = now + kStopTimeout;
}

void Server::finish_stop(Time now) {
    stop_deadline_.reset();
    wire::Reply reply;
    if (!blocks_.tracker().is_released(now)) {
        set_refusal(reply, Error(fmt::format("the coordinator has stopped, but the scheduler has "
                                             "not confirmed the end of {}; "
                                             "check, and cancel by hand",
                                             blocks_.describe_live_blocks()),
                                 ReasonCode::kUnconfirmed));
        spdlog::error("{}", printable(reply.refusal()));
    }
    queue_.post([this, reply](Journal& journal) {
        clear_stop(journal);
        return [this, reply] {
            for (const auto& [route, id] : stop_requests_) sender_.reply(route, id, reply);
            has_stopped_ = true;
        };
    });
}

}  // namespace pilot
