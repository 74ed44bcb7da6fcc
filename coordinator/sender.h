#pragma once

#include <string>
#include <vector>

#include "proto/protocol.h"
#include "proto/transport/listener.h"

namespace pilot {

inline wire::Reply refusal_of(const Error& error) {
    wire::Reply refusal;
    set_refusal(refusal, error);
    return refusal;
}

/// Carries the server's messages to clients and agents. Nothing here blocks or calls back, and a
/// message for a connection that has closed is dropped.
class Sender {
public:
    virtual ~Sender() = default;

    /// Answers the request with this id. If the reply has a `coordinator`, the sender fills it in.
    virtual void reply(const Route& route, std::uint64_t request, wire::Reply reply) = 0;
    /// The route is empty for a node that has not connected since a restart.
    virtual void send(const Route& route, wire::ToAgent message) = 0;
    /// Sends one message to many agents. Later messages may overtake it.
    virtual void broadcast(const std::vector<Route>& routes, wire::ToAgent message) = 0;
    /// Returns whether a client's connection is still open.
    virtual bool probe(const Route& route) = 0;

    void refuse(const Route& route, std::uint64_t request, const Error& error) {
        reply(route, request, refusal_of(error));
    }
};

/// Whether the reply to this request is to have a `coordinator`.
inline bool asks_about_coordinator(const wire::Request& request) {
    return request.has_blocks() || request.jobs().with_blocks();
}

}  // namespace pilot
