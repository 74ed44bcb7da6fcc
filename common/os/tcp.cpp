#include "common/os/tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <bit>
#include <memory>

namespace pilot {
namespace {

using AddressInfo = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressInfo numeric_address(const std::string& address, std::uint16_t port) {
    const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (::getaddrinfo(address.c_str(), std::to_string(port).c_str(), &wanted, &found) != 0)
        fail("'{}' is not an address", address);
    return {found, ::freeaddrinfo};
}

/// Accepted sockets inherit its options.
Fd socket_for(const addrinfo& address) {
    Fd socket(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const int on = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return socket;
}

}  // namespace

Fd listen_on_tcp(const std::string& address, std::uint16_t port) {
    const AddressInfo own = numeric_address(address, port);
    Fd socket = socket_for(*own);
    if (::bind(socket.get(), own->ai_addr, own->ai_addrlen) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0)
        fail_errno("cannot listen on {}, port {}", address, port);
    return socket;
}

std::uint16_t own_port_of(const Fd& socket) {
    sockaddr_in6 address{};  // IPv4 has its port in the same place
    socklen_t size = sizeof address;
    ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address),
                  &size);  // NOLINT(*-reinterpret-cast)
    return ntohs(address.sin6_port);
}

Fd accept_tcp(const Fd& listener) {
    return Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

Fd connect_tcp(const std::string& address, std::uint16_t port) {
    const AddressInfo other = numeric_address(address, port);
    Fd socket = socket_for(*other);
    [[maybe_unused]] const int is_under_way =
        ::connect(socket.get(), other->ai_addr, other->ai_addrlen);
    return socket;
}

}  // namespace pilot
