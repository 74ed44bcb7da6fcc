#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>

#include "common/os/command.h"

namespace pilot {

/// A command whose exit is awaited on an `io_context`, which must not run again once this object is
/// gone. It needs no handler for SIGCHLD, which workers keep blocked. A child that has not been
/// waited for is killed with this object.
class ChildProcess {
public:
    struct Exit {
        int status = 0;  // as a shell gives it
        bool timed_out = false;
    };

    ChildProcess(boost::asio::io_context& io, const Command& command, std::array<int, 3> stdio,
                 Isolation isolation);
    ChildProcess(const ChildProcess&) = delete;
    ChildProcess& operator=(const ChildProcess&) = delete;
    ~ChildProcess();

    /// Signals its whole process group, if it has one of its own.
    void signal(int number) const;

    /// Runs the `io_context` until the child exits. The child is killed after `timeout`, or as soon
    /// as a stop is requested, which counts as a time-out too.
    Exit wait(Duration timeout, const std::stop_token& stop = {});

private:
    void time_out();

    boost::asio::io_context& io_;
    boost::asio::posix::stream_descriptor exit_{io_};
    boost::asio::steady_timer timer_{io_};
    pid_t pid_;
    bool has_own_group_;
    bool timed_out_ = false;
    std::optional<int> status_;
};

}  // namespace pilot
