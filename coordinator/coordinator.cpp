// The server around the pure core. After each batch of events it takes a turn: it reads the
// messages that have come, and lets the core act on all of them at once.
#include "coordinator/coordinator.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/spawn.h"
#include "common/system.h"
#include "common/text.h"
#include "coordinator/depot.h"
#include "coordinator/jobs_desk.h"
#include "coordinator/journal/damage.h"
#include "coordinator/journal/reports.h"
#include "coordinator/limbo.h"
#include "coordinator/ownership.h"
#include "coordinator/pools.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// How long `stop` tries to get rid of blocks whose scheduler does not answer.
constexpr Duration kStopPatience = 60s;
constexpr Duration kTick = 1s;

class Coordinator {
public:
    Coordinator(const CoordinatorOptions& options, Ownership& ownership, Gateway& gateway,
                Relays& relays)
        : options_(options),
          ownership_(ownership),
          journal_(options.directory, Journal::Access::kWrite),
          gateway_(gateway),
          relays_(relays) {
        const Time now = current_time();
        const StoredFleet stored = load_fleet(journal_);
        pools_.adopt(stored);
        blocks_.adopt(stored, now);
        nodes_.adopt(stored, now);
        for (LiveJob& job : load_unfinished_jobs(journal_)) jobs_.enqueue(std::move(job));

        loop_.on_signals(std::array{SIGTERM, SIGINT, SIGHUP},
                         [this](int signal) { begin_stop("signal " + signal_name(signal)); });
        if (options.lifeline >= 0) {
            lifeline_.emplace(loop_, options.lifeline).when_readable([this] {
                begin_stop("its command has ended");
            });
        }
    }

    /// If the journal fails, it leaves a way to cancel the blocks all the same.
    void run(std::function<void()>& cancel_blocks) try {
        while (!stopped_) {
            const Time due = take_turn();
            messages_.when_readable();
            loop_.run_once(due);
        }
    } catch (const StorageError&) {
        cancel_blocks = blocks_.last_resort();
        throw;
    }

private:
    /// Returns when the next turn is due.
    Time take_turn() {
        while (serve_next()) {
        }
        const Time now = current_time();
        if (now >= next_tick_) {
            nodes_.tick(now);
            dispatcher_.tick(now);
            jobs_.tethers().tick(now);
            depot_.sweep();
            next_tick_ = now + kTick;
        }
        pools_.advance(now);
        nodes_.advance(now);
        blocks_.advance(now);
        if (options_.ends_with_blocks && blocks_.all_ended() && pools_.empty())
            begin_stop("its allocation has ended");
        if (ownership_.is_orphaned()) {
            blocks_.last_resort()();
            ::_exit(0);  // its files' names may be another pilot's by now
        }
        if (stop_deadline_ && (fleet_.is_released(now) || now >= *stop_deadline_)) finish_stop();
        if (serve_next()) return now;  // a send may have used up the descriptor's signal
        return std::min({next_tick_, fleet_.next_due(), planner_.next_due(), nodes_.next_due(),
                         inquiries_.expire(now)});
    }

    /// Returns whether there was a message.
    bool serve_next() {
        const auto message = gateway_.listener().receive();
        if (!message) return false;
        if (message->block) {
            serve_agent(*message);
        } else {
            serve_client(*message);
        }
        return true;
    }

    void serve_agent(const Listener::Message& received) {
        auto message = gateway_.parse<wire::FromAgent>(received);
        if (message && message->has_transfer()) {
            depot_.serve(received.route, *received.block, std::move(*message->mutable_transfer()));
        } else if (message) {
            nodes_.receive(received.route, *received.block, std::move(*message), current_time());
        }
    }

    void serve_client(const Listener::Message& received) {
        auto request = gateway_.parse<wire::Request>(received);
        if (!request) return;
        const std::uint64_t id = request->id();
        try {
            route_request(received.route, std::move(*request));
        } catch (const Error& error) {
            gateway_.refuse(received.route, id, error.what());
        }
    }

    void route_request(const Route& route, wire::Request request) {
        jobs_.tethers().note(route, request, current_time());
        if (is_report(request)) return inquiries_.ask(route, std::move(request), current_time());
        if (request.has_cancel()) return jobs_.cancel(route, std::move(request));
        if (request.has_signal()) return jobs_.signal(route, std::move(request));
        if (request.has_forget()) return jobs_.forget(route, std::move(request));
        if (request.has_input())
            return nodes_.feed(route, request.id(), std::move(*request.mutable_input()));
        // Submissions that are on their way to the disk count as unfinished too.
        if (request.has_stop())
            return journal_thread_.then([this, route, request] { stop(route, request); });
        if (stopping_) fail("the pilot is stopping; `pilot start` starts it again");
        if (request.has_submit()) return jobs_.submit(route, std::move(request));
        if (request.has_retry()) return jobs_.retry(route, std::move(request));
        if (!request.has_add_block()) fail("the coordinator does not know this kind of request");

        wire::Reply reply;
        const wire::BlockSpec& spec = request.add_block();
        reply.set_created(site_of(spec).pilot.max_blocks ? pools_.add(spec)
                                                         : blocks_.add(spec, current_time()));
        journal_thread_.then(
            [this, route, id = request.id(), reply] { gateway_.reply(route, id, reply); });
    }

    void stop(const Route& route, const wire::Request& request) {
        const auto unfinished = request.stop().unfinished();
        if (unfinished == wire::Request::Stop::REFUSE && !stopping_ &&
            dispatcher_.unfinished() > 0) {
            return gateway_.refuse(
                route, request.id(),
                fmt::format(
                    "the pilot has {}; use --drain to finish them, --cancel to cancel them, or "
                    "--keep to keep them for the next start",
                    counted(dispatcher_.unfinished(), "unfinished task")));
        }
        if (unfinished == wire::Request::Stop::CANCEL) {
            for (const JobId job : dispatcher_.jobs_within(Range::everything()))
                dispatcher_.cancel(job, Range::everything(), core::CancelCause::kUser);
        }
        stoppers_.emplace_back(route, request.id());
        begin_stop("a client asked");
    }

    void begin_stop(const std::string& reason) {
        if (std::exchange(stopping_, true)) return;
        spdlog::info("stopping: {}", reason);
        stop_deadline_ = current_time() + kStopPatience;
        jobs_.tethers().cancel_calls();
        pools_.close_all();
        nodes_.dismiss_all();
        fleet_.release_all(current_time());
    }

    void finish_stop() {
        stop_deadline_.reset();
        wire::Reply reply;
        if (!fleet_.is_released(current_time())) {
            reply.set_refusal(fmt::format(
                "the coordinator has stopped, but the scheduler has not confirmed the end of {}; "
                "check, and cancel by hand",
                join(blocks_.scheduler_ids(), ", ")));
            spdlog::error("{}", printable(reply.refusal()));
        }
        journal_thread_.post([](Journal& journal) {  // whose clients were killed
            forget_jobs(journal, {kFirstGuestJob, Range::everything().end});
            return nullptr;
        });
        journal_thread_.then([this, reply] {
            for (const auto& [route, id] : stoppers_) gateway_.reply(route, id, reply);
            stopped_ = true;
        });
    }

    const CoordinatorOptions& options_;
    Ownership& ownership_;
    EventLoop loop_;
    Journal journal_;
    Gateway& gateway_;
    Relays& relays_;
    JournalThread journal_thread_{loop_, journal_, [this] { ownership_.confirm(); }};
    core::Dispatcher dispatcher_;
    core::Fleet fleet_;
    core::Planner planner_;
    Catalog catalog_;
    Services services_{options_.directory, loop_,  gateway_, relays_, journal_thread_,
                       dispatcher_,        fleet_, planner_, catalog_};
    Inquiries inquiries_{services_};
    Nodes nodes_{services_, inquiries_};
    Blocks blocks_{services_, inquiries_};
    Pools pools_{services_, blocks_, nodes_, inquiries_};
    JobsDesk jobs_{services_, nodes_, inquiries_};
    Depot depot_{services_};

    EventLoop::Watch messages_{loop_, gateway_.listener().descriptor()};
    std::optional<EventLoop::Watch> lifeline_;
    Time next_tick_;
    bool stopping_ = false;
    bool stopped_ = false;
    std::optional<Time> stop_deadline_;
    std::vector<std::pair<Route, std::uint64_t>> stoppers_;
};

/// Nothing if `serve` has returned. A failure that more room would not cure is thrown on.
std::optional<std::string> trouble_with(const std::function<void()>& serve,
                                        const bool& has_served) try {
    serve();
    return std::nullopt;
} catch (const StorageError& error) {
    if (error.kind() != StorageError::Kind::kUnwritable || !has_served) throw;
    return fmt::format("{}. Work goes on once there is room; `pilot forget` makes some",
                       error.what());
}

}  // namespace

void run_coordinator(const CoordinatorOptions& options, const std::function<void()>& on_ready) {
    ::umask(077);
    allow_many_descriptors();
    options.directory.create();
    Ownership ownership(options.directory, options.keeper);
    spdlog::drop_all();
    spdlog::set_default_logger(spdlog::basic_logger_mt("coordinator", options.directory.log()));
    spdlog::set_pattern("%Y-%m-%d %T.%e %l: %v");
    spdlog::flush_on(spdlog::level::info);

    bool has_served = false;
    try {
        check_journal(options.directory);
        Gateway gateway(options.directory);
        Relays relays(options.directory, gateway.loopback_port());
        std::function<void()> cancel_blocks = [] {};
        const auto serve = [&] {
            Coordinator coordinator(options, ownership, gateway, relays);
            spdlog::info("started on {}", host_name());
            if (!std::exchange(has_served, true)) on_ready();
            keep_space_in_reserve(options.directory);
            coordinator.run(cancel_blocks);
        };
        // After a failed write, all that is in memory is dropped, and read again from the journal.
        while (const auto trouble = trouble_with(serve, has_served)) {
            spdlog::error("{}", printable(*trouble));
            gateway.drop_connections();
            if (!wait_for_room(options.directory, gateway, *trouble)) {
                cancel_blocks();
                break;
            }
            gateway.drop_connections();
        }
        relays.close();
        log_out(options.directory);
    } catch (const std::exception& error) {
        spdlog::error("{}", printable(error.what()));
        throw;
    }
    spdlog::info("stopped");
    ::unlink(options.directory.reserve().c_str());
    ownership.release();
}

}  // namespace pilot
