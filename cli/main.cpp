#include <fcntl.h>

#include <algorithm>
#include <array>
#include <span>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "common/error.h"
#include "common/text.h"

namespace pilot {
namespace {

struct Entry {
    std::string_view name;
    int (*function)(Options&);
    std::string_view summary;
    bool is_internal = false;
};

constexpr auto kCommands = std::to_array<Entry>({
    {"run", commands::run, "Run tasks, show their output, and wait for them"},
    {"start", commands::start, "Start a pilot, or add a block of nodes to it"},
    {"resume", commands::resume, "Start the coordinator again, on this host, and add no block"},
    {"stop", commands::stop, "Give the nodes back and end the pilot"},
    {"submit", commands::submit, "Queue tasks, and print the id of their job"},
    {"mpiexec", commands::mpiexec, "Run an MPI program, with mpiexec's options"},
    {"wait", commands::wait, "Wait until tasks have ended"},
    {"status", commands::status, "Show blocks and jobs"},
    {"tasks", commands::tasks, "List tasks"},
    {"output", commands::output, "Print what tasks wrote"},
    {"events", commands::events, "Print changes of state, as JSON Lines"},
    {"cancel", commands::cancel, "End tasks, and all that they started"},
    {"retry", commands::retry, "Queue failed tasks again"},
    {"forget", commands::forget, "Delete finished jobs and their output"},
    {"why", commands::why, "Say why a task waits, or why it failed"},
    {"workers", commands::workers, "List workers"},
    {"ps", commands::ps, "List the node and pid of each running task"},
    {"signal", commands::signal, "Send a signal to running tasks and their ranks"},
    {"exec", commands::exec, "Run a command on a node of the pilot"},
    {"access", commands::access, "Write a file by which a worker or a client reaches the pilot"},
    {"worker", commands::worker, "Join a pilot as one of its nodes"},
    {"doctor", commands::doctor, "Check a site before it costs queue time"},
    {"sites", commands::sites, "List site files, show one, or import Swift's"},
    {"version", commands::version, "Show the version of pilot and of its libraries"},
    {"coordinator", commands::coordinator, "Be a pilot's coordinator", true},
    {"bootstrap", commands::bootstrap, "Be a block's job script", true},
    {"rsh", commands::rsh, "Start a process on a launcher's own workers", true},
    {"agent", commands::agent, "Be a node of a block", true},
    {"relay", commands::relay, "Serve a coordinator that has come by ssh", true},
    {"directory", commands::directory, "Print the state directory, for other clients", true},
    {"probe", commands::probe, "Be a rank that greets the others", true},
});

std::string overview() {
    std::string text =
        "pilot streams many tasks through one batch job.\n\nUsage: pilot COMMAND [OPTIONS]\n\n";
    for (const Entry& command : kCommands) {
        if (!command.is_internal)
            text += fmt::format("  {:<9} {}\n", command.name, command.summary);
    }
    return text + "\n`pilot COMMAND --help` lists a command's options.\n";
}

const Entry& find_command(const std::string& name) {
    const auto* const found =
        std::ranges::find(kCommands, name == "--version" ? "version" : name, &Entry::name);
    if (found != kCommands.end()) return *found;
    std::vector<std::string_view> names;
    for (const Entry& command : kCommands) {
        if (!command.is_internal) names.push_back(command.name);
    }
    fail("there is no command '{}'; {}`pilot --help` lists them all", name,
         suggestion(name, names, "'"));
}

int dispatch(std::vector<std::string> arguments) {
    // These two may also come before the command.
    auto name = arguments.begin();
    while (name != arguments.end() &&
           (name->starts_with("--dir") || name->starts_with("--connect"))) {
        name += name->find('=') == std::string::npos && name + 1 != arguments.end() ? 2 : 1;
    }
    if (name == arguments.end()) fail("give a command; `pilot --help` lists them");
    if (*name == "help" && name + 1 != arguments.end()) return dispatch({name[1], "--help"});
    if (*name == "help" || *name == "--help" || *name == "-h") {
        print(overview());
        return 0;
    }
    const Entry& command = find_command(*name);
    arguments.erase(name);
    Options options(std::string(command.name), std::string(command.summary), std::move(arguments));
    return command.function(options);
}

/// Otherwise a file that we open could become one of them.
void fill_closed_standard_streams() {
    for (int stream = 0; stream < 3; ++stream) {
        if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
    }
}

}  // namespace
}  // namespace pilot

int main(int argc, char** argv) try {
    pilot::fill_closed_standard_streams();
    const std::span words(argv, static_cast<std::size_t>(argc));
    std::vector<std::string> arguments(words.begin() + 1, words.end());
    if (std::string_view(words.front()).ends_with("pilot-rsh"))
        arguments.insert(arguments.begin(), "rsh");
    return pilot::dispatch(std::move(arguments));
} catch (const pilot::HelpShown&) {
    return 0;
} catch (const std::exception& error) {
    pilot::tell(error.what());
    return pilot::kExitFailure;
}
