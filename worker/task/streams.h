#pragma once

#include <poll.h>

#include <array>

#include "worker/task/command_template.h"

namespace pilot {

/// A task's standard streams, and a rank's PMI-1 socket and log, from the worker's side. The task's
/// ends stay open here as well, so that its exit wakes the worker once, and no write can hit a
/// closed pipe.
class Streams {
public:
    using Watches = std::array<pollfd, 5>;

    /// Those of an interpreter, between its calls.
    using Channels = std::array<Pipe, 3>;

    Streams(const CommandTemplate& command, const wire::ToWorker::Run& run)
        : command_(command), run_(run) {}

    /// Opens them, and gives `launch` the task's ends. Throws an Error.
    void connect(Launch& launch, int null_device);

    void adopt(Channels channels);
    Channels take_channels();
    /// An interpreter's stdin is a socket, on which it also answers.
    void call(std::string request);
    /// Nothing until its whole answer has come.
    std::optional<int> answer_status() const;
    /// An interpreter that is going to exit shuts its socket down for reading before it answers.
    bool takes_more_calls() const;

    Watches watches(bool takes_output) const;
    /// Does what the watches have found possible. Throws an Error if a file cannot be written.
    void serve(const Watches& found, wire::FromWorker& update);
    /// Takes what the task has written so far, to the last byte.
    void drain(wire::FromWorker& update);

    void feed(wire::Input input, wire::FromWorker& update);
    void answer_pmi(const std::string& reply) const;

    std::string stderr_tail() const;
    /// Appends a line to a batch job's stderr file if the job could not start, was cancelled or has
    /// reached its time limit. Users of Slurm look for the cause there.
    void explain_end(const wire::Outcome& outcome) const;

private:
    struct Capture {
        Pipe pipe;
        Fd shared_file;
        std::uint64_t offset = 0;
        std::string unfinished_line;
    };

    void connect_output(wire::Stream stream, Launch& launch);
    void connect_terminal(Launch& launch);
    void read(wire::Stream stream, wire::FromWorker& update);
    void read_log(wire::FromWorker& update);
    void take(wire::Stream stream, std::string_view data, wire::FromWorker& update);
    void emit(wire::Stream stream, std::string_view data, wire::FromWorker& update);
    void write_input(wire::FromWorker& update);
    void read_answer(wire::FromWorker& update);
    void read_pmi(wire::FromWorker& update);
    Capture& capture_of(wire::Stream stream) {
        return captures_.at(static_cast<std::size_t>(stream));
    }

    const CommandTemplate& command_;
    const wire::ToWorker::Run& run_;
    std::array<Capture, 3> captures_;
    bool is_call_ = false;
    std::string answer_head_;  // its status, and its size in eight bytes
    std::string stderr_tail_;
    Pipe input_;
    std::optional<wire::Input> pending_input_;
    std::uint64_t input_offset_ = 0;  // of the next byte to write
    std::pair<Fd, Fd> pmi_;
    /// The PMIx server writes the rank's MPI errors to this pipe.
    Fd log_;
    int task_stderr_ = -1;
};

}  // namespace pilot
