#include "common/os/command.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/readable_pipe.hpp>
#include <csignal>

#include "common/os/file.h"
#include "common/os/system.h"

namespace pilot {
namespace {

namespace asio = boost::asio;

constexpr std::size_t kMaxOutput = 256 * kMiB;

}  // namespace

pid_t start_command(const Command& command, std::array<int, 3> stdio, Isolation isolation) {
    const std::string environment = pack(command.environment);
    return spawn({
        .program = find_program(command.argv.at(0), value_of(command.environment, "PATH"),
                                command.directory),
        .argv = command.argv,
        .environment = entries_of(environment),
        .directory = command.directory,
        .stdio = stdio,
        .isolation = isolation,
    });
}

CommandResult run_command(const Command& command, Duration timeout, Isolation isolation) {
    const Time deadline = current_time() + timeout;
    Pipe out = make_pipe();
    Pipe err = make_pipe();
    const pid_t child = start_command(
        command,
        {open_file(command.input.empty() ? "/dev/null" : command.input, O_RDONLY).get(),
         out.write.get(), err.write.get()},
        isolation);

    CommandResult result;
    asio::io_context io;
    asio::readable_pipe out_pipe(io, out.read.release());
    asio::readable_pipe err_pipe(io, err.read.release());
    asio::async_read(out_pipe, asio::dynamic_buffer(result.out, kMaxOutput), [](auto&&...) {});
    asio::async_read(err_pipe, asio::dynamic_buffer(result.err, kMaxOutput), [](auto&&...) {});

    // The end of the output is no sign of the end of the command: a daemon that it starts may
    // hold the pipes for ever. So they stay open here as well, and only the exit counts.
    while (!has_exited(child) && !result.timed_out) {
        io.run_for(5ms);
        result.timed_out = current_time() >= deadline;
    }
    if (result.timed_out) ::kill(isolation == Isolation::kNone ? child : -child, SIGKILL);
    result.status = wait_for_child(child);
    io.poll();
    out_pipe.close();
    err_pipe.close();
    io.run();  // trims the buffers to what was read
    return result;
}

bool has_exited(pid_t child) {
    siginfo_t info{};
    ::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid != 0;
}

int wait_for_child(pid_t child) {
    int status = 0;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace pilot
