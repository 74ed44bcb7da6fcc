#pragma once

#include <map>

#include "coordinator/state_directory.h"
#include "proto/client.pb.h"
#include "proto/listener.h"

namespace pilot {

/// The coordinator's keys and addresses, which it keeps across restarts where it can. It listens
/// on loopback, and elsewhere only once a block needs that.
class Gateway {
public:
    explicit Gateway(StateDirectory directory);

    Listener& listener() { return listener_; }
    void reply(const Route& route, std::uint64_t request, wire::Reply reply);
    void refuse(const Route& route, std::uint64_t request, const std::string& reason);

    /// Lets a block's agents in, and returns how they reach us. `listen` holds interfaces,
    /// addresses or names; if it is empty, agents on other hosts are given all our addresses.
    Connection admit_block(BlockId block, const KeyPair& keys,
                           const std::vector<std::string>& listen, bool is_local);

    /// The one that reaches furthest.
    const std::string& endpoint() const { return for_clients_.endpoints.back(); }

private:
    std::string listen_on(const std::string& address);

    StateDirectory directory_;
    KeyPair keys_;
    Listener listener_;
    Connection for_clients_;
    std::map<std::string, std::uint16_t> former_ports_;  // by address
};

}  // namespace pilot
