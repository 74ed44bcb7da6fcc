// Plain sockets that never block. Addresses are numeric.
#pragma once

#include <cstdint>
#include <string>

#include "common/os/file.h"

namespace pilot {

/// Port 0 is any free one.
Fd listen_on_tcp(const std::string& address, std::uint16_t port);
std::uint16_t own_port_of(const Fd& socket);
/// Not open if no one was waiting.
Fd accept_tcp(const Fd& listener);
/// A refusal shows when the socket is first used.
Fd connect_tcp(const std::string& address, std::uint16_t port);

}  // namespace pilot
