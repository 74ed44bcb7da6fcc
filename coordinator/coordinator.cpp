// The server around the pure core. After each batch of events it takes a turn: it reads the
// messages that have come, and lets the core act on all of them at once.
#include "coordinator/coordinator.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/os/spawn.h"
#include "common/os/system.h"
#include "common/text.h"
#include "coordinator/blocks/pools.h"
#include "coordinator/clients/job_service.h"
#include "coordinator/journal/forget.h"
#include "coordinator/journal/read/reports.h"
#include "coordinator/journal/repair/damage.h"
#include "coordinator/ownership.h"
#include "coordinator/read_only_mode.h"
#include "coordinator/staging/staging_server.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// How long `stop` tries to get rid of blocks whose scheduler does not answer.
constexpr Duration kStopTimeout = 60s;
constexpr Duration kTick = 1s;
/// Clients are told of a commit that takes longer.
constexpr Duration kStallTime = 3s;
/// A flood of messages must not keep the rest of a turn waiting.
constexpr int kMaxMessagesPerTurn = 1024;
constexpr std::uint64_t kRoomForLog = 64 * kKiB;

/// Ends the process without closing the journal, whose files' names may be another pilot's by now.
[[noreturn]] void abandon(const std::string& reason, const std::function<void()>& cancel_blocks) {
    spdlog::error("ending: {}", printable(reason));
    cancel_blocks();
    ::_exit(kExitFailure);
}

class Coordinator {
public:
    Coordinator(const CoordinatorOptions& options, Ownership& ownership, DiskSpace& disk,
                Endpoint& endpoint, Relays& relays)
        : options_(options),
          ownership_(ownership),
          disk_(disk),
          journal_(options.directory, Journal::Access::kWrite),
          endpoint_(endpoint),
          relays_(relays) {
        const Time now = current_time();
        journal_.set_disk_full(disk.is_full());
        endpoint_.set_trouble(disk.trouble());
        dispatcher_.set_paused(disk.is_full());
        const StoredBlocks stored = load_blocks(journal_);
        const std::optional<bool> stop_cancels = find_stop(journal_);
        pools_.adopt(stored);
        blocks_.adopt(stored, now);
        sessions_.adopt(stored, now);
        load_unfinished_jobs(journal_, [&](LiveJob job) { jobs_.enqueue(std::move(job)); });
        if (stop_cancels || options.stops_at_once || endpoint.is_stopping())
            begin_stop("it had been told to before its restart", stop_cancels.value_or(false));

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
        if (const auto loss = ownership_.loss()) abandon(*loss, cancel_blocks);
        throw;
    }

private:
    /// Returns when the next turn is due.
    Time take_turn() {
        for (int count = 0; count < kMaxMessagesPerTurn && serve_next();) ++count;
        const Time now = current_time();
        if (now >= next_tick_) tick(now);
        if (!disk_.is_full()) pools_.advance(now);
        sessions_.advance(now);
        blocks_.advance(now);
        if (options_.ends_with_blocks && blocks_.all_ended() && pools_.empty())
            begin_stop("its allocation has ended");
        if (stop_deadline_ && (block_tracker_.is_released(now) || now >= *stop_deadline_))
            finish_stop();
        if (serve_next()) return now;  // a send may have used up the descriptor's signal
        return std::min({next_tick_, block_tracker_.next_due(), autoscaler_.next_due(),
                         sessions_.next_due(), dispatcher_.next_due(), query_service_.expire(now)});
    }

    void tick(Time now) {
        next_tick_ = now + kTick;
        if (const auto loss = ownership_.loss()) abandon(*loss, blocks_.last_resort());
        ownership_.set_timeout(endpoint_.is_stopping()
                                   ? kStopTimeout / 10
                                   : std::max<Duration>(endpoint_.lease(), 1min));
        sessions_.tick(now);
        dispatcher_.tick(now);
        jobs_.client_leases().tick(now);
        staging_server_.sweep();
        if (const Time since = journal_thread_.busy_since();
            since != kNever && now - since >= kStallTime)
            endpoint_.announce_delay(fmt::format("the disk of {} has stalled; waiting for it",
                                                 options_.directory.root.native()));
        if (!is_tidying_) tidy_journal();
    }

    /// Completes deletions that were interrupted, and looks for room on a full disk. As any commit
    /// does, it also notices a journal that has been deleted.
    void tidy_journal() {
        is_tidying_ = true;
        journal_thread_.post(
            forget_in_steps(journal_thread_, Forgetting(),
                            [this](const wire::Reply& /*reply*/) { is_tidying_ = false; }));
        jobs_.resume_if_room();
    }

    /// Returns whether there was a message.
    bool serve_next() {
        const auto message = endpoint_.listener().receive();
        if (!message) return false;
        if (message->block) {
            serve_agent(*message);
        } else {
            serve_client(*message);
        }
        return true;
    }

    void serve_agent(const Listener::Message& received) {
        auto message = endpoint_.parse<wire::FromAgent>(received);
        if (message && message->has_transfer()) {
            staging_server_.serve(received.route, *received.block,
                                  std::move(*message->mutable_transfer()));
        } else if (message) {
            sessions_.receive(received.route, *received.block, std::move(*message), current_time());
        }
    }

    void serve_client(const Listener::Message& received) {
        auto request = endpoint_.parse<wire::Request>(received);
        if (!request) return;
        const std::uint64_t id = request->id();
        if (!request->has_input()) endpoint_.expect_reply(received.route, id);
        try {
            route_request(received.route, std::move(*request));
        } catch (const std::exception& error) {
            endpoint_.refuse(received.route, id, error.what());
        }
    }

    void route_request(const Route& route, wire::Request request) {
        jobs_.client_leases().note(route, request, current_time());
        if (is_report(request))
            return query_service_.ask(route, std::move(request), current_time());
        if (request.has_cancel()) return jobs_.cancel(route, std::move(request));
        if (request.has_signal()) return jobs_.signal(route, std::move(request));
        if (request.has_forget()) return jobs_.forget(route, std::move(request));
        if (request.has_input())
            return sessions_.feed(route, request.id(), std::move(*request.mutable_input()));
        if (request.has_stop()) return stop(route, request);
        if (endpoint_.is_stopping()) fail("the pilot is stopping; `pilot start` starts it again");
        if (disk_.is_full() && !request.has_submit())
            fail("nothing can be stored just now: {}", disk_.trouble());
        if (request.has_submit()) return jobs_.submit(route, std::move(request));
        if (request.has_retry()) return jobs_.retry(route, std::move(request));
        if (!request.has_add_block()) fail("the coordinator does not know this kind of request");

        wire::Reply reply;
        const wire::BlockSpec& spec = request.add_block();
        reply.set_created(site_of(spec).pilot.max_blocks ? pools_.add(spec)
                                                         : blocks_.add(spec, current_time()));
        journal_thread_.then(
            [this, route, id = request.id(), reply] { endpoint_.reply(route, id, reply); });
    }

    void stop(const Route& route, const wire::Request& request) {
        const auto unfinished = request.stop().unfinished();
        if (unfinished == wire::Request::Stop::REFUSE && !endpoint_.is_stopping()) {
            if (dispatcher_.unfinished() > 0) {
                return endpoint_.refuse(
                    route, request.id(),
                    fmt::format(
                        "the pilot has {}; use --drain to finish them, --cancel to cancel them, or "
                        "--keep to keep them for the next start",
                        counted(dispatcher_.unfinished(), "unfinished task")));
            }
            if (jobs_.has_unstored_work())
                return journal_thread_.then([this, route, request] { stop(route, request); });
        }
        begin_stop("a client asked", unfinished == wire::Request::Stop::CANCEL);
        journal_thread_.then(
            [this, route, id = request.id()] { stoppers_.emplace_back(route, id); });
    }

    /// Submissions are refused from now on. The rest follows when those under way have been stored.
    void begin_stop(const std::string& reason, bool cancels = false) {
        if (stopping_ && !cancels) return;
        spdlog::info("stopping: {}", reason);
        stopping_ = true;
        endpoint_.set_stopping();
        journal_thread_.post([this, cancels](Journal& journal) {
            note_stop(journal, cancels);
            return [this, cancels] { release_all(cancels); };
        });
    }

    void release_all(bool cancels) {
        if (cancels) {
            for (const JobId job : dispatcher_.jobs_within(Range::everything()))
                dispatcher_.cancel(job, Range::everything(), jobs_.cause_of_cancelling());
        }
        stop_deadline_ = current_time() + kStopTimeout;
        jobs_.client_leases().cancel_calls();
        pools_.close_all();
        sessions_.dismiss_all();
        block_tracker_.release_all(current_time());
    }

    void finish_stop() {
        stop_deadline_.reset();
        wire::Reply reply;
        if (!block_tracker_.is_released(current_time())) {
            reply.set_refusal(fmt::format(
                "the coordinator has stopped, but the scheduler has not confirmed the end of {}; "
                "check, and cancel by hand",
                join(blocks_.scheduler_ids(), ", ")));
            spdlog::error("{}", printable(reply.refusal()));
        }
        RangeSet guests;  // whose clients were killed
        guests.insert({kFirstGuestJob, Range::everything().end});
        journal_thread_.post(
            forget_in_steps(journal_thread_, Forgetting(guests),
                            [this, reply](const wire::Reply& /*of_forgetting*/) {
                                journal_thread_.post([this, reply](Journal& journal) {
                                    clear_stop(journal);
                                    return [this, reply] {
                                        for (const auto& [route, id] : stoppers_)
                                            endpoint_.reply(route, id, reply);
                                        stopped_ = true;
                                    };
                                });
                            }));
    }

    const CoordinatorOptions& options_;
    Ownership& ownership_;
    DiskSpace& disk_;
    EventLoop loop_;
    Journal journal_;
    Endpoint& endpoint_;
    Relays& relays_;
    JournalThread journal_thread_{loop_, journal_,
                                  [this](bool looks_again) { ownership_.confirm(looks_again); }};
    core::Dispatcher dispatcher_;
    core::BlockTracker block_tracker_;
    core::Autoscaler autoscaler_;
    JobDefinitions job_definitions_;
    QueryService query_service_{disk_, endpoint_, journal_thread_, dispatcher_, job_definitions_};
    AgentSessions sessions_{disk_,          endpoint_,        journal_thread_, dispatcher_,
                            block_tracker_, job_definitions_, query_service_};
    Blocks blocks_{options_.directory, loop_,         endpoint_,      relays_,
                   journal_thread_,    dispatcher_,   block_tracker_, autoscaler_,
                   job_definitions_,   query_service_};
    Pools pools_{journal_thread_, dispatcher_, block_tracker_, autoscaler_,
                 blocks_,         sessions_,   query_service_};
    JobService jobs_{disk_,       endpoint_,        journal_thread_, dispatcher_,
                     autoscaler_, job_definitions_, sessions_,       query_service_};
    StagingServer staging_server_{options_.directory, loop_, endpoint_, dispatcher_,
                                  job_definitions_};

    EventLoop::Watch messages_{loop_, endpoint_.listener().descriptor()};
    std::optional<EventLoop::Watch> lifeline_;
    Time next_tick_;
    bool is_tidying_ = false;
    bool stopping_ = false;
    bool stopped_ = false;
    std::optional<Time> stop_deadline_;
    std::vector<std::pair<Route, std::uint64_t>> stoppers_;
};

/// Answers questions meanwhile. Returns false, with the blocks cancelled, if the pilot is stopped.
bool await_writable_disk(const CoordinatorOptions& options, Ownership& ownership,
                         Endpoint& endpoint, DiskSpace& disk, const StorageError& error,
                         const std::function<void()>& cancel_blocks) {
    const std::string trouble =
        fmt::format("{}. Work goes on once there is room, and the disk takes writes", error.what());
    const std::optional<std::string> end =
        endpoint.is_stopping()
            ? "it had been told to"
            : serve_read_only(options.directory, ownership, endpoint, disk, trouble);
    if (const auto loss = ownership.loss()) abandon(*loss, cancel_blocks);
    if (!end) return true;
    spdlog::info("stopping without the journal: {}", *end);
    cancel_blocks();
    return false;
}

/// Serves until the pilot has stopped. After a failed write, all that is in memory is dropped, and
/// read again from the journal.
void serve(const CoordinatorOptions& options, Ownership& ownership,
           const std::function<void()>& on_ready) {
    check_journal(options.directory);
    DiskSpace disk(options.directory);
    Endpoint endpoint(options.directory);
    Relays relays(options.directory, endpoint.loopback_port());
    std::function<void()> cancel_blocks;
    bool has_served = false;
    while (true) {
        try {
            Coordinator coordinator(options, ownership, disk, endpoint, relays);
            spdlog::info("started on {}", host_name());
            if (!has_served) on_ready();
            has_served = true;
            coordinator.run(cancel_blocks);
            break;
        } catch (const StorageError& error) {
            using enum StorageError::Kind;
            if (error.kind() == kDamaged || error.kind() == kOther) throw;
            const bool can_go_on = error.kind() == kRestored ||
                                   (error.kind() == kFull && disk.note_full(error.what()));
            if (!can_go_on && !has_served) throw;
            spdlog::error("{}", printable(error.what()));
            endpoint.drop_connections();
            if (can_go_on) continue;
            if (!await_writable_disk(options, ownership, endpoint, disk, error, cancel_blocks))
                break;
            disk.note_room();
            endpoint.drop_connections();
        }
    }
    disk.close();
    relays.close();
    log_out(options.directory);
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

    preallocate(options.directory.log(),
                std::filesystem::file_size(options.directory.log()) + kRoomForLog);
    if (const std::optional<Owner>& former = ownership.predecessor())
        spdlog::warn("the coordinator with pid {} on {} has ended without stopping",
                     former->process.pid, printable(former->host));
    try {
        serve(options, ownership, on_ready);
    } catch (const std::exception& error) {
        spdlog::error("ending: {}", printable(error.what()));
        throw;
    }
    spdlog::info("stopped");
    ownership.release();
}

}  // namespace pilot
