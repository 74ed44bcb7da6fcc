#pragma once

#include <sys/epoll.h>

#include <vector>
#include <zmq.hpp>

#include "common/error.h"
#include "common/file.h"

namespace pilot {

/// One descriptor that is readable whenever that of any member is.
class SocketGroup {
public:
    /// Keeps a socket in the group. It must end before the socket does.
    class Member {
    public:
        Member(const SocketGroup& group, const zmq::socket_t& socket)
            : group_(group.descriptor()), socket_(socket.get(zmq::sockopt::fd)) {
            epoll_event event{.events = EPOLLIN};
            if (::epoll_ctl(group_, EPOLL_CTL_ADD, socket_, &event) != 0)
                fail_errno("cannot watch a socket");
        }
        Member(const Member&) = delete;
        Member& operator=(const Member&) = delete;
        ~Member() { ::epoll_ctl(group_, EPOLL_CTL_DEL, socket_, nullptr); }

    private:
        int group_;
        int socket_;
    };

    SocketGroup() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
        if (!epoll_) fail_errno("cannot watch sockets");
    }

    int descriptor() const { return epoll_.get(); }

private:
    Fd epoll_;
};

/// All frames of the next message; none if no message waits.
inline std::vector<zmq::message_t> receive_frames(zmq::socket_t& socket) {
    std::vector<zmq::message_t> frames;
    // Asking for the events, unlike receiving, always clears the socket's descriptor.
    if ((socket.get(zmq::sockopt::events) & ZMQ_POLLIN) == 0) return frames;
    while (frames.empty() || frames.back().more()) {
        if (!socket.recv(frames.emplace_back(), zmq::recv_flags::dontwait)) return {};
    }
    return frames;
}

}  // namespace pilot
