#include "bootstrap/job/launchers.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <thread>

#include "common/os/system.h"
#include "proto/protocol.h"

namespace pilot {

void become(const Command& command) {
    const std::string program =
        find_program(command.argv.at(0), value_of(command.environment, "PATH"), "");
    const std::string packed = pack(command.environment);
    std::vector<const char*> environment = entries_of(packed);
    std::vector<const char*> argv;
    argv.reserve(command.argv.size() + 1);
    for (const std::string& argument : command.argv) argv.push_back(argument.c_str());
    argv.push_back(nullptr);
    environment.push_back(nullptr);
    ::execve(program.c_str(), const_cast<char* const*>(argv.data()),
             const_cast<char* const*>(environment.data()));
    fail_errno("cannot run {}", program);
}

int run_launchers(const std::vector<Command>& commands) {
    sigset_t awaited;
    ::sigemptyset(&awaited);
    ::sigaddset(&awaited, SIGCHLD);
    for (const int signal : kStopSignals) ::sigaddset(&awaited, signal);
    ::pthread_sigmask(SIG_BLOCK, &awaited, nullptr);

    std::set<pid_t> running;
    const Fd nothing = open_file("/dev/null", O_RDONLY);
    for (const Command& command : commands)
        running.insert(start_command(command, {nothing.get(), 1, 2}, Isolation::kGroup));

    int worst = 0;
    Time stopped_at = kNever;
    while (!running.empty()) {
        const int signal = ::sigwaitinfo(&awaited, nullptr);
        if (signal > 0 && signal != SIGCHLD && stopped_at == kNever) {
            stopped_at = current_time();
            for (const pid_t launcher : running) ::kill(launcher, SIGTERM);
        }
        std::erase_if(running, [&](pid_t launcher) {
            if (!has_exited(launcher)) return false;
            worst = std::max(worst, wait_for_child(launcher));
            return true;
        });
    }
    // pbsdsh passes TERM on and exits, and the end of the script would kill the agents at once.
    if (worst != 0 && stopped_at != kNever)
        std::this_thread::sleep_for(stopped_at + kKillGrace + 1s - current_time());
    return worst;
}

}  // namespace pilot
