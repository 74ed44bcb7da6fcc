#include <fcntl.h>

#include <csignal>

#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/output/terminal.h"
#include "cli/slurm/commands.h"
#include "client/json_error.h"
#include "common/error.h"
#include "common/model/slurm_commands.h"
#include "common/model/task_commands.h"
#include "common/os/file.h"

namespace pilot {
namespace {

std::string overview() {
    std::string text =
        "pilot streams many tasks through one batch job.\n\nUsage: pilot COMMAND [OPTIONS]\n";
    for (const auto& [heading, commands] : command_groups()) {
        text += fmt::format("\n{}:\n", heading);
        for (const CommandEntry& command : commands)
            text += fmt::format("  {:<11} {}\n", command.name, command.summary);
    }
    return text + "\n`pilot COMMAND --help` lists a command's options, with an example.\n";
}

int dispatch(std::vector<std::string> arguments) {
    // The options --dir and --connect may also come before the command.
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
    const CommandEntry& command = find_command(*name == "--version" ? "version" : *name);
    arguments.erase(name);
    Options options(std::string(command.name), command.summary, command.example,
                    std::move(arguments));
    try {
        return command.function(options);
    } catch (const HelpAsked&) {
        print(options.help());
        return 0;
    }
}

/// Runs the command line. With --json-errors before it, a failure is told as a line of JSON.
int run_command_line(std::vector<std::string> arguments) {
    const bool wants_json = !arguments.empty() && arguments.front() == "--json-errors";
    if (!wants_json) return dispatch(std::move(arguments));
    try {
        return dispatch({arguments.begin() + 1, arguments.end()});
    } catch (const std::exception& error) {
        write_to_stderr(format_json_error(as_error(error)));
        return kExitFailure;
    }
}

/// If stdin, stdout or stderr were closed, a file that we open could take its number.
void fill_closed_standard_streams() {
    for (int stream = 0; stream < 3; ++stream) {
        if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
    }
}

}  // namespace
}  // namespace pilot

int main(int argc, char** argv) try {
    pilot::fill_closed_standard_streams();
    // A parent that ignores SIGCHLD passes that on, and the status of every child would be lost.
    static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
    // A write beyond `ulimit -f` is to fail. Unlike SIG_IGN, a handler does not outlast an exec().
    static_cast<void>(std::signal(SIGXFSZ, [](int) {}));
    const std::span words(argv, static_cast<std::size_t>(argc));
    std::vector<std::string> arguments(words.begin() + 1, words.end());
    const std::string name = pilot::Path(words.front()).filename();
    if (pilot::is_slurm_command(name)) return pilot::slurm::run(name, arguments);
    if (name == pilot::kRemoteShell) arguments.insert(arguments.begin(), "rsh");
    if (std::ranges::count(pilot::kMpiLaunchers, name) > 0) {
        if (const auto status = pilot::commands::run_real_mpirun(name, arguments)) return *status;
        arguments.insert(arguments.begin(), "mpiexec");
    }
    return pilot::run_command_line(std::move(arguments));
} catch (const std::exception& error) {
    pilot::tell(error.what());
    return pilot::kExitFailure;
}
