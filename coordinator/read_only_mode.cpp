

#include "coordinator/read_only_mode.h"

#include <csignal>

#include "common/os/event_loop.h"
#include "common/os/system.h"
#include "coordinator/journal/forget.h"
#include "coordinator/journal/read/queries.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr Duration kProbeInterval = 1s;
wire::Reply forget_now(const StateDirectory& directory, const wire::Request& request) {
    Reserve(directory).release(Reserve::kBytes);
    Journal journal(directory, Journal::Access::kWrite);
    journal.set_disk_full(true);
    Forgetting forgetting(journal, Selection(journal, request));
    for (bool is_done = false; !is_done; journal.commit()) {
        journal.begin();
        is_done = forgetting.step(journal);
    }
    wire::Reply reply;
    reply.set_affected(forgetting.count());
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
    if (!is_query(request))
        fail(ReasonCode::kCannotStore, "nothing can be stored just now: {}", trouble);
    Journal journal(directory, Journal::Access::kRead);
    wire::Reply reply = answer_query(journal, Selection(journal, request), request, false).value();
    reply.set_trouble(trouble);
    return reply;
} catch (const std::exception& error) {
    wire::Reply refusal;
    set_refusal(refusal, as_error(error));
    return refusal;
}

/// Returns whether the message asks the pilot to stop.
bool serve_message(const StateDirectory& directory, Ownership& ownership, Endpoint& endpoint,
                   const Listener::Message& received, const std::string& trouble) {
    if (!received.block) {
        if (!ownership.is_in_sight()) return false;  // the client will send it again
        const auto request = endpoint.parse<wire::Request>(received);
        if (!request) return false;
        wire::Reply reply = answer(directory, *request, trouble);
        if (asks_about_coordinator(*request)) reply.mutable_coordinator();
        endpoint.reply(received.route, request->id(), std::move(reply));
        return is_stop_that_keeps(*request);
    }
    if (const auto message = endpoint.parse<wire::FromAgent>(received);
        message && message->has_sent_microseconds()) {
        wire::ToAgent renewal;
        renewal.set_renewed_microseconds(message->sent_microseconds());
        endpoint.send(received.route, std::move(renewal));
    }
    return false;
}

}  // namespace

// NOLINTBEGIN(misc-const-correctness): clang-tidy 19 misses every change to these variables.
std::optional<std::string> serve_read_only(const StateDirectory& directory, Ownership& ownership,
                                           Endpoint& endpoint, DiskSpace& disk,
                                           const std::string& trouble, int lifeline) {
    EventLoop loop;
    std::optional<std::string> end;
    loop.on_signals(std::array{SIGTERM, SIGINT, SIGHUP},
                    [&](int signal) { end = "signal " + signal_name(signal); });
    std::optional<EventLoop::Watch> lifeline_watch;
    if (lifeline >= 0)
        lifeline_watch.emplace(loop, lifeline).when_readable([&] {
            end = "its command has ended";
        });
    EventLoop::Watch messages(loop, endpoint.listener().descriptor());
    const std::function<bool()> has_room = disk.probe();
    Time probe_at = current_time() + kProbeInterval;
    while (!end) {
        // A flood of messages must not keep handshakes, signals and the probe waiting.
        const auto message = endpoint.listener().receive();
        if (message && serve_message(directory, ownership, endpoint, *message, trouble))
            return "a client asked";
        if (current_time() >= probe_at) {
            if (ownership.is_in_sight() && has_room()) return std::nullopt;
            end = ownership.loss();
            probe_at = current_time() + kProbeInterval;
        }
        messages.when_readable([&] { endpoint.listener().on_readable(); });
        if (!end) loop.run_once(message ? current_time() : probe_at);
    }
    return end;
}
// NOLINTEND(misc-const-correctness)

}  // namespace pilot
