// The process around the Server: its sockets and signals, its claim on the state directory, its
// disk, its schedulers and its staging. After each batch of events it takes a turn, in which it
// passes on the messages that have come, and advances the server.
#include "coordinator/coordinator.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/os/spawn.h"
#include "common/os/system.h"
#include "common/text.h"
#include "coordinator/blocks/blocks.h"
#include "coordinator/blocks/pools.h"
#include "coordinator/journal/journal_thread.h"
#include "coordinator/journal/repair/damage.h"
#include "coordinator/ownership.h"
#include "coordinator/read_only_mode.h"
#include "coordinator/server.h"
#include "coordinator/staging/staging_server.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr Duration kCheckInterval = 1s;
/// Clients are told when a commit takes longer than this.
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

/// One life of the server, from opening the journal until a stop or a failed write.
class Coordinator {
public:
    Coordinator(const CoordinatorOptions& options, Ownership& ownership, DiskSpace& disk,
                Endpoint& endpoint, Relays& relays, Submissions& submissions)
        : options_(options),
          ownership_(ownership),
          disk_(disk),
          endpoint_(endpoint),
          journal_(options.directory, Journal::Access::kWrite),
          blocks_(options.directory, loop_, endpoint, relays, submissions) {
        journal_.set_disk_full(disk.is_full());
        pools_.adopt(load_blocks(journal_));
        publish_disk_trouble();
        server_.when_space_is_freed([this] {
            disk_.note_deletion();
            look_for_room();
        });
        if (options.stops_at_once || endpoint.is_stopping() || server_.is_stopping())
            stop("it had been told to before its restart");
        loop_.on_signals(std::array{SIGTERM, SIGINT, SIGHUP},
                         [this](int signal) { stop("signal " + signal_name(signal)); });
        if (options.lifeline >= 0) {
            lifeline_.emplace(loop_, options.lifeline).when_readable([this] {
                stop("its command has ended");
            });
        }
    }

    /// If the journal fails, this sets `cancel_blocks` to a function that works without it.
    void run(std::function<void()>& cancel_blocks) try {
        journal_thread_.start();
        while (!server_.has_stopped()) {
            const Time due = take_turn();
            journal_thread_.end_turn();
            messages_.when_readable([this] { endpoint_.listener().on_readable(); });
            loop_.run_once(due);
        }
        staging_server_.remove_values();
    } catch (const StorageError&) {
        cancel_blocks = blocks_.last_resort(server_.blocks().tracker());
        if (const auto loss = ownership_.loss()) abandon(*loss, cancel_blocks);
        throw;
    } catch (const std::runtime_error&) {
        // Nobody will resume a tethered pilot, and its watchdog cannot reach a batch job.
        if (options_.lifeline >= 0) blocks_.last_resort(server_.blocks().tracker())();
        throw;
    }

private:
    /// Returns when the next turn is due.
    Time take_turn() {
        for (int count = 0; count < kMaxMessagesPerTurn && serve_next();) ++count;
        const Time now = current_time();
        if (now >= next_check_) check_surroundings(now);
        if (server_.is_stopping()) {
            endpoint_.set_stopping();
            pools_.close_all();
        }
        if (!disk_.is_full()) pools_.advance(now);
        blocks_.note_connections(server_.blocks().tracker(), now);
        const Time server_due = server_.advance(now);
        blocks_.withdraw_released(server_.blocks().tracker());
        const Time endpoint_due = endpoint_.advance(now);
        if (options_.ends_with_blocks && server_.blocks().all_ended() && pools_.empty())
            stop("its allocation has ended");
        // A send may have used up the descriptor's signal, so a message would go unnoticed.
        if (serve_next()) return now;
        return std::min({next_check_, server_due, endpoint_due});
    }

    void check_surroundings(Time now) {
        next_check_ = now + kCheckInterval;
        if (const auto loss = ownership_.loss())
            abandon(*loss, blocks_.last_resort(server_.blocks().tracker()));
        ownership_.set_timeout(server_.is_stopping() ? kStopTimeout / 10
                                                     : std::max<Duration>(endpoint_.lease(), 1min));
        staging_server_.sweep();
        const Time busy_since = journal_thread_.busy_since();
        if (busy_since == kNever || now - busy_since < kStallTime) {
            look_for_room();
        } else {
            endpoint_.announce_delay(fmt::format("the disk of {} has stalled; waiting for it",
                                                 options_.directory.root.native()));
        }
    }

    /// Lets work go on if a full disk has room again.
    void look_for_room() {
        if (!disk_.is_full()) return;
        journal_thread_.post(
            [this, has_room = disk_.probe()](Journal& journal) -> JournalQueue::Sequel {
                if (!has_room()) return nullptr;
                journal.set_disk_full(false);
                return [this] {
                    spdlog::info("there is room again");
                    disk_.note_room();
                    publish_disk_trouble();
                };
            });
    }

    void publish_disk_trouble() {
        endpoint_.set_trouble(disk_.trouble());
        server_.set_disk_trouble(disk_.trouble());
    }

    void stop(const std::string& reason) {
        server_.begin_stop(reason);
        endpoint_.set_stopping();
    }

    /// Returns whether there was a message.
    bool serve_next() {
        const auto message = endpoint_.listener().receive();
        if (!message) return false;
        if (message->block) {
            serve_agent(*message, *message->block);
        } else {
            serve_client(*message);
        }
        return true;
    }

    void serve_agent(const Listener::Message& received, BlockId block) {
        auto message = endpoint_.parse<wire::FromAgent>(received);
        if (!message) return;
        if (message->has_transfer()) {
            staging_server_.serve(received.route, block, std::move(*message->mutable_transfer()));
        } else {
            server_.on_agent_message(received.route, block, std::move(*message), current_time());
        }
    }

    void serve_client(const Listener::Message& received) {
        auto request = endpoint_.parse<wire::Request>(received);
        if (!request) return;
        if (!request->has_input() && !request->step().has_frame())
            endpoint_.expect_reply(received.route, request->id());
        if (request->has_add_block()) {
            add_block_or_pool(received.route, request->id(), request->add_block());
        } else if (request->has_value()) {
            staging_server_.serve(received.route, std::move(*request));
        } else {
            server_.on_request(received.route, std::move(*request), current_time());
        }
    }

    void add_block_or_pool(const Route& route, std::uint64_t id, const wire::BlockSpec& spec) try {
        server_.check_takes_work();
        wire::Reply reply;
        reply.set_created(site_of(spec).pilot.max_blocks ? pools_.add(spec)
                                                         : server_.add_block(spec, current_time()));
        journal_thread_.then([this, route, id, reply] { endpoint_.reply(route, id, reply); });
    } catch (const std::exception& error) {
        endpoint_.refuse(route, id, as_error(error));
    }

    const CoordinatorOptions& options_;
    Ownership& ownership_;
    DiskSpace& disk_;
    Endpoint& endpoint_;
    EventLoop loop_;
    Journal journal_;
    JournalThread journal_thread_{loop_, journal_,
                                  [this](bool must_look) { ownership_.confirm(must_look); }};
    Blocks blocks_;
    Server server_{journal_, {endpoint_, journal_thread_, host_clock(), blocks_}};
    Pools pools_{server_};
    StagingServer staging_server_{options_.directory, server_, loop_, endpoint_};

    EventLoop::Watch messages_{loop_, endpoint_.listener().descriptor()};
    std::optional<EventLoop::Watch> lifeline_;
    Time next_check_;
};

/// Serves read-only until the disk takes writes again. If the pilot is stopped meanwhile, it
/// cancels the blocks and returns false.
bool await_writable_disk(const CoordinatorOptions& options, Ownership& ownership,
                         Endpoint& endpoint, DiskSpace& disk, const StorageError& error,
                         const std::function<void()>& cancel_blocks) {
    const std::string trouble =
        fmt::format("{}. Work goes on once there is room, and the disk takes writes", error.what());
    const std::optional<std::string> end =
        endpoint.is_stopping() ? "it had been told to"
                               : serve_read_only(options.directory, ownership, endpoint, disk,
                                                 trouble, options.lifeline);
    if (const auto loss = ownership.loss()) abandon(*loss, cancel_blocks);
    if (!end) return true;
    spdlog::info("stopping without the journal: {}", *end);
    cancel_blocks();
    return false;
}

/// Nobody will resume a tethered pilot, so its blocks must not wait for that.
void cancel_if_tethered(const CoordinatorOptions& options,
                        const std::function<void()>& cancel_blocks) {
    if (options.lifeline >= 0 && cancel_blocks) cancel_blocks();
}

/// Serves until the pilot has stopped. After a failed write, all that is in memory is dropped, and
/// read again from the journal.
void serve(const CoordinatorOptions& options, Ownership& ownership,
           const std::function<void()>& on_ready) {
    check_journal(options.directory);
    DiskSpace disk(options.directory);
    Endpoint endpoint(options.directory);
    Relays relays(options.directory, endpoint.loopback_port());
    Submissions submissions;
    std::function<void()> cancel_blocks;
    bool has_served = false;
    while (true) {
        try {
            Coordinator coordinator(options, ownership, disk, endpoint, relays, submissions);
            spdlog::info("started on {}", host_name());
            if (!has_served) on_ready();
            has_served = true;
            coordinator.run(cancel_blocks);
            break;
        } catch (const StorageError& error) {
            using enum StorageError::Kind;
            if (error.kind() == kDamaged || error.kind() == kOther) {
                cancel_if_tethered(options, cancel_blocks);
                throw;
            }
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
    submissions.close();
    relays.close();
    log_out(options.directory);
}

}  // namespace

void run_coordinator(const CoordinatorOptions& options, const std::function<void()>& on_ready) {
    ::umask(077);
    allow_many_descriptors();
    options.directory.create();
    Ownership ownership(options.directory, options.watchdog);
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
