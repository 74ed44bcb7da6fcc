#include <algorithm>

#include "cli/commands.h"
#include "cli/remote.h"
#include "cli/terminal.h"

namespace pilot::commands {

int access(Options& options) {
    const Target target(options);
    bool is_for_client = false;
    Path file;
    options.operands("FILE", 1, 1, "The file to write",
                     [&](const std::string& name) { file = name; });
    options.flag("--client", "For a client, which can do all that you can", is_for_client);
    options.parse();
    if (!is_for_client) fail("say whom the file is for, with --client");

    const auto owner = Remote(target).owner();
    if (!owner || !owner->may_be_alive())
        fail("no pilot runs in {}; `pilot start` starts one", target.directory().root.native());
    Connection connection = read_connection_file(target.directory().connection());
    if (std::ranges::all_of(connection.endpoints, is_loopback)) {
        tell(
            "this pilot listens on loopback only; for a client on another host, forward its port, "
            "or start it with --listen");
    } else {
        std::erase_if(connection.endpoints, is_loopback);
    }
    write_connection_file(file, connection);
    return 0;
}

}  // namespace pilot::commands
