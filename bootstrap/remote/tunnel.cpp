#include "bootstrap/remote/tunnel.h"

#include <sys/socket.h>

#include <array>

#include "common/os/system.h"
#include "common/os/tcp.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr std::size_t kTurnBytes = 32 * kKiB;
constexpr short kHasEnded = POLLHUP | POLLERR;

}  // namespace

bool Tunnel::run(Duration timeout) {
    Time heard_at = current_time();
    for (Time beat_at = heard_at; !is_closed_;) {
        const std::vector<pollfd> found = wait();
        const Time now = current_time();
        auto events = found.begin() + 2;
        for (const Fd& listener : listeners_) {
            if ((events++)->revents != 0) accept_all(listener);
        }
        for (auto stream = streams_.begin(); events != found.end(); ++events) {
            const bool lives = serve(stream->first, stream->second, events->revents);
            stream = lives ? std::next(stream) : streams_.erase(stream);
        }
        link_.flush();
        if ((found[0].revents & ~POLLOUT) != 0) {
            if (!link_.fill()) return false;
            heard_at = now;
            for (wire::Relayed message; link_.take(message);) receive(std::move(message));
        }
        if (now - heard_at >= timeout) return true;
        if (now >= beat_at) {
            link_.send(wire::Relayed());
            beat_at = now + kHeartbeat;
        }
        std::array<char, 256> wakeups{};
        ::recv(wakeup_.first.get(), wakeups.data(), wakeups.size(), MSG_DONTWAIT);
        const std::scoped_lock lock(mutex_);
        for (const wire::Relayed& message : std::exchange(unsent_, {})) link_.send(message);
    }
    return false;
}

void Tunnel::send(wire::Relayed message) {
    const std::scoped_lock lock(mutex_);
    unsent_.push_back(std::move(message));
    ::send(wakeup_.second.get(), "!", 1, MSG_DONTWAIT);
}

void Tunnel::close() {
    is_closed_ = true;
    send({});
}

std::vector<pollfd> Tunnel::wait() {
    const bool has_room = !link_.is_backed_up();
    const auto watch = [](int descriptor, bool reads, bool writes) {
        return pollfd{.fd = reads || writes ? descriptor : -1,
                      .events = static_cast<short>((reads ? POLLIN : 0) | (writes ? POLLOUT : 0))};
    };
    std::vector<pollfd> sources{watch(link_.descriptor(), true, !has_room),
                                watch(wakeup_.first.get(), true, false)};
    for (const Fd& listener : listeners_)
        sources.push_back(watch(listener.get(), has_room && current_time() >= accept_at_, false));
    for (const auto& [id, stream] : streams_) {
        sources.push_back(watch(stream.socket.get(), has_room && !stream.is_closing,
                                !stream.unwritten.empty() || stream.is_closing));
    }
    ::poll(sources.data(), sources.size(), poll_timeout(kHeartbeat));
    return sources;
}

void Tunnel::receive(wire::Relayed message) {
    if (message.has_call() || message.has_answer()) return handlers_.on_message(std::move(message));
    if (message.opens() && handlers_.dial) streams_[message.stream()].socket = handlers_.dial();
    const auto stream = streams_.find(message.stream());
    if (stream == streams_.end()) return;
    stream->second.unwritten += message.data();
    stream->second.is_closing |= message.closes();
}

bool Tunnel::serve(std::uint64_t id, Stream& stream, short events) {
    if (events == 0) return true;
    const int socket = stream.socket.get();
    wire::Relayed message;
    message.set_stream(id);
    if (!stream.unwritten.empty()) {
        const ssize_t count =
            ::send(socket, stream.unwritten.data(), stream.unwritten.size(), MSG_NOSIGNAL);
        if (count > 0) stream.unwritten.erase(0, static_cast<std::size_t>(count));
        if (count < 0 && errno != EAGAIN) stream.unwritten.clear();
    }
    if (stream.is_closing) return !stream.unwritten.empty();
    if ((events & (POLLIN | kHasEnded)) == 0) return true;

    std::string& data = *message.mutable_data();
    data.resize(kTurnBytes);
    const ssize_t count = ::recv(socket, data.data(), data.size(), 0);
    if (count < 0 && errno == EAGAIN) return true;
    data.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    message.set_closes(count <= 0);
    link_.send(message);
    return count > 0;
}

void Tunnel::accept_all(const Fd& listener) {
    while (Fd socket = accept_tcp(listener)) {
        streams_[++last_stream_].socket = std::move(socket);
        wire::Relayed message;
        message.set_stream(last_stream_);
        message.set_opens(true);
        link_.send(message);
    }
    if (errno != EAGAIN) accept_at_ = current_time() + kHeartbeat;  // out of descriptors
}

}  // namespace pilot
