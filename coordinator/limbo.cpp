#include "coordinator/limbo.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "common/event_loop.h"
#include "common/system.h"
#include "coordinator/journal/jobs.h"
#include "coordinator/journal/reports.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr Duration kProbeInterval = 1s;
constexpr std::size_t kReserveBytes = kMiB;
/// Enough to get on for a while, and not to be back here at once.
constexpr std::size_t kRoomBytes = 2 * kMiB;

bool can_store(const Path& file, std::size_t bytes) {
    const Fd made(::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    const bool has_room = made && ::posix_fallocate(made.get(), 0, static_cast<off_t>(bytes)) == 0;
    if (!has_room) ::unlink(file.c_str());
    return has_room;
}

bool has_room(const StateDirectory& directory) {
    const Path probe = directory.root / "probe";
    return can_store(directory.reserve(), kReserveBytes) && can_store(probe, kRoomBytes) &&
           ::unlink(probe.c_str()) == 0;
}

wire::Reply forget_now(const StateDirectory& directory, const wire::Request& request) {
    ::unlink(directory.reserve().c_str());
    Journal journal(directory, Journal::Access::kWrite);
    wire::Reply reply;
    journal.begin();
    reply.set_affected(forget_jobs(journal, Selection(journal, request)));
    journal.commit();
    return reply;
}

/// Any other kind of stop would have to store something, or to know more than is stored.
bool is_stop_that_keeps(const wire::Request& request) {
    return request.stop().unfinished() == wire::Request::Stop::KEEP;
}

wire::Reply answer(const StateDirectory& directory, const wire::Request& request,
                   const std::string& trouble) try {
    if (request.has_forget()) return forget_now(directory, request);
    if (request.has_input() || is_stop_that_keeps(request)) return {};
    if (!is_report(request)) fail("nothing can be stored just now: {}", trouble);
    Journal journal(directory, Journal::Access::kRead);
    wire::Reply reply = report(journal, Selection(journal, request), request, false).value();
    reply.set_trouble(trouble);
    return reply;
} catch (const std::runtime_error& error) {
    wire::Reply refusal;
    refusal.set_refusal(error.what());
    return refusal;
}

/// Returns whether it was told to stop.
bool serve(const StateDirectory& directory, Gateway& gateway, const Listener::Message& received,
           const std::string& trouble) {
    if (!received.block) {
        const auto request = gateway.parse<wire::Request>(received);
        if (request) gateway.reply(received.route, *request, answer(directory, *request, trouble));
        return request && is_stop_that_keeps(*request);
    }
    if (const auto message = gateway.parse<wire::FromAgent>(received);
        message && message->has_sent_microseconds()) {
        wire::ToAgent renewal;
        renewal.set_renewed_microseconds(message->sent_microseconds());
        gateway.send(received.route, std::move(renewal));
    }
    return false;
}

}  // namespace

void keep_space_in_reserve(const StateDirectory& directory) {
    can_store(directory.reserve(), kReserveBytes);
}

// NOLINTBEGIN(misc-const-correctness): it misses every change to these variables
bool wait_for_room(const StateDirectory& directory, Gateway& gateway, const std::string& trouble) {
    EventLoop loop;
    bool is_told_to_stop = false;
    loop.on_signals(std::array{SIGTERM, SIGINT, SIGHUP},
                    [&](int /*signal*/) { is_told_to_stop = true; });
    EventLoop::Watch messages(loop, gateway.listener().descriptor());
    for (Time probe_at = current_time() + kProbeInterval; !is_told_to_stop;
         loop.run_once(probe_at)) {
        while (const auto message = gateway.listener().receive()) {
            if (serve(directory, gateway, *message, trouble)) return false;
        }
        messages.when_readable();
        if (current_time() < probe_at) continue;
        if (has_room(directory)) return true;
        if (!std::filesystem::exists(directory.owners())) return false;
        probe_at = current_time() + kProbeInterval;
    }
    return false;
}
// NOLINTEND(misc-const-correctness)

}  // namespace pilot
