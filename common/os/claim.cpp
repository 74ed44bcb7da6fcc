#include "common/os/claim.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace pilot {

Fd claim_name(const std::string& name) {
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!socket) fail_errno("cannot make a socket");
    sockaddr_un address{.sun_family = AF_UNIX};  // abstract, so nothing is left after a crash
    name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    // NOLINTNEXTLINE(*-reinterpret-cast)
    const auto* const generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket.get(), generic, sizeof address) != 0 && errno == EADDRINUSE) socket.reset();
    return socket;
}

}  // namespace pilot
