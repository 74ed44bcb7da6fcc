#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/model/ids.h"
#include "proto/transport/connection_file.h"

namespace pilot {

/// Names one connection. A peer that reconnects has a new one.
using Route = std::string;

/// The coordinator's end of the channel. Only peers whose keys were admitted get through, and
/// all traffic is encrypted. Nothing here blocks.
class Listener {
public:
    struct Message {
        Route route;
        std::optional<BlockId> block;  // whose agent sent it; nothing for a client
        std::string bytes;
    };

    explicit Listener(const KeyPair& keys);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

    /// Drops all connections and addresses, and keeps the keys that were admitted. The descriptor
    /// changes.
    void reset(const KeyPair& keys);

    void admit_client(const std::string& public_key);
    void admit_block(const std::string& public_key, BlockId block);

    /// Listens on a numeric address and returns the endpoint. Port 0 is any free port.
    std::string bind(const std::string& address, std::uint16_t port);

    /// When this is readable, call on_readable(). Call receive() until it has nothing before
    /// waiting, and again after each send(): ZeroMQ signals changes, not levels.
    int descriptor() const;
    void on_readable();
    /// Makes no system call unless something may have come.
    std::optional<Message> receive();
    /// Returns false if that connection is gone.
    bool send(const Route& route, const std::string& bytes);
    using SharedBytes = std::shared_ptr<std::string>;
    /// Makes no copy, however long the peer takes. The bytes must not change.
    void send_shared(const Route& route, const SharedBytes& bytes);

private:
    struct Sockets;
    std::unique_ptr<Sockets> sockets_;
};

}  // namespace pilot
