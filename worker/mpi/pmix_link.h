#pragma once

#include <map>

#include "proto/pmix.pb.h"
#include "worker/peer.h"

namespace pilot {

/// The agent's link to one PMIx server, which ends when this does. The worlds that it serves
/// share it.
class PmixLink {
public:
    /// Given nothing if the server has died.
    using Handler = std::function<void(const wire::FromPmix*)>;

    PmixLink(EventLoop& loop, Fd socket) : peer_(loop, std::move(socket)) { listen(); }

    void join(const std::string& nspace, const wire::ToPmix::Register& world, Handler handler);
    void leave(const std::string& nspace);
    void send(const wire::ToPmix& message) { peer_.send(message); }
    /// Takes what the server has said so far.
    void hear();

    /// Whether new worlds should go to a new server, so that this one's memory is given back.
    bool is_spent() const;

private:
    void listen();

    Peer peer_;
    std::map<std::string, Handler> worlds_;
    std::uint64_t wear_ = 0;
};

}  // namespace pilot
