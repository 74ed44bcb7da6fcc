#pragma once

#include <poll.h>

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "common/duration.h"
#include "proto/relay.pb.h"
#include "proto/transport/link.h"

namespace pilot {

/// What a relay prints before its first message, since login scripts may print anything.
inline constexpr std::string_view kRelayGreeting = "\n-- pilot relay --\n";

/// Either end of a relay's one connection. It carries calls, and TCP streams that it never looks
/// into. Streams are read only while the connection keeps up, and in turns.
class Tunnel {
public:
    struct Handlers {
        std::function<void(wire::Relayed)> on_message;  // that is not about a stream
        std::function<Fd()> dial;                       // for a stream that the other end opens
    };

    Tunnel(Fd socket, Handlers handlers)
        : link_(std::move(socket)), handlers_(std::move(handlers)) {}

    /// Returns when the connection ends, is closed, or has been silent for `timeout`: whether it
    /// was the last.
    bool run(Duration timeout);
    /// In a handler.
    void accept_from(Fd listener) { listeners_.push_back(std::move(listener)); }

    // From any thread.
    void send(wire::Relayed message);
    void close();

private:
    struct Stream {
        Fd socket;
        std::string unwritten;
        bool is_closing = false;
    };

    std::vector<pollfd> wait();
    void receive(wire::Relayed message);
    /// False once it has ended.
    bool serve(std::uint64_t id, Stream& stream, short events);
    void accept_all(const Fd& listener);

    Link link_;
    Handlers handlers_;
    std::vector<Fd> listeners_;
    std::map<std::uint64_t, Stream> streams_;
    std::uint64_t last_stream_ = 0;
    Time accept_at_;

    std::pair<Fd, Fd> wakeup_ = make_socket_pair();
    std::mutex mutex_;
    std::vector<wire::Relayed> unsent_;
    std::atomic<bool> is_closed_ = false;
};

}  // namespace pilot
