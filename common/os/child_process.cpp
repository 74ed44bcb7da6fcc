#include "common/os/child_process.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/asio/post.hpp>
#include <csignal>
#include <thread>

#include "common/os/file.h"

namespace pilot {
namespace {

/// A child that hangs in the kernel, as on a dead file server, may outlast even SIGKILL.
constexpr Duration kTimeToDie = 1s;

#ifdef SYS_pidfd_open
constexpr long kPidfdOpen = SYS_pidfd_open;
#else
constexpr long kPidfdOpen = 434;
#endif

/// Returns a descriptor that becomes readable when the child exits.
Fd watch_exit(pid_t child) {
    Fd pidfd(static_cast<int>(::syscall(kPidfdOpen, child, 0)));
    if (pidfd) return pidfd;

    // Kernels before 5.3 have no pidfd. There a thread holds a pipe open until the child exits.
    Pipe pipe = make_pipe();
    std::thread([child, held = std::move(pipe.write)] {
        siginfo_t info{};
        while (::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOWAIT) != 0 &&
               errno == EINTR) {
        }
    }).detach();
    return std::move(pipe.read);
}

void kill_and_reap(pid_t child) {
    ::kill(child, SIGKILL);
    wait_for_child(child);
}

}  // namespace

ChildProcess::ChildProcess(boost::asio::io_context& io, const Command& command,
                           std::array<int, 3> stdio, Isolation isolation)
    : io_(io),
      pid_(start_command(command, stdio, isolation)),
      has_own_group_(isolation != Isolation::kNone) {
    try {
        exit_.assign(watch_exit(pid_).release());
    } catch (const std::runtime_error&) {
        kill_and_reap(pid_);
        throw;
    }
}

ChildProcess::~ChildProcess() {
    if (!status_) kill_and_reap(pid_);
}

void ChildProcess::signal(int number) const {
    if (!status_) ::kill(has_own_group_ ? -pid_ : pid_, number);
}

ChildProcess::Exit ChildProcess::wait(Duration timeout, const std::stop_token& stop) {
    exit_.async_wait(boost::asio::posix::stream_descriptor::wait_read,
                     [this](const boost::system::error_code& error) {
                         status_ = !error && has_exited(pid_) ? wait_for_child(pid_) : kExitFailure;
                     });
    timer_.expires_after(timeout);
    timer_.async_wait([this](const boost::system::error_code& error) {
        if (!error) time_out();
    });
    const std::stop_callback on_stop(stop,
                                     [this] { boost::asio::post(io_, [this] { time_out(); }); });
    io_.restart();
    while (!status_) io_.run_one();
    timer_.cancel();
    return {.status = *status_, .timed_out = timed_out_};
}

void ChildProcess::time_out() {
    if (status_) return;
    timed_out_ = true;
    signal(SIGKILL);
    timer_.expires_after(kTimeToDie);
    timer_.async_wait([this](const boost::system::error_code& error) {
        if (!error) status_ = 128 + SIGKILL;
    });
}

}  // namespace pilot
