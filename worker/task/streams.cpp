#include "worker/task/streams.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "proto/protocol.h"
#include "proto/staging.h"

namespace pilot {
namespace {

constexpr std::size_t kTailBytes = 2 * kKiB;
constexpr std::size_t kAnswerHeadBytes = 9;
/// A rank's longer line is passed on in pieces, between which other ranks' lines may come.
constexpr std::size_t kMaxWholeLine = 4 * kMiB;

/// With `truncates` the file starts afresh, and what an earlier attempt has left in it is kept.
Fd open_output(const Path& path, bool truncates, std::uint32_t attempt, int flags) {
    if (truncates) keep_earlier_output(path, attempt);
    std::error_code ignored;  // opening the file says it better
    std::filesystem::create_directories(path.parent_path(), ignored);
    // A pipe without a reader must not hold up the worker.
    Fd file = open_file(
        path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | (truncates ? O_TRUNC : 0), 0666);
    ::fcntl(file.get(), F_SETFL, flags);
    return file;
}

/// NFS appends at the right place only under a lock. File systems without locks do so anyway.
void append_to_shared(int file, std::string_view data) {
    struct flock lock{.l_type = F_WRLCK};
    ::fcntl(file, F_SETLKW, &lock);
    write_all(file, data, "the subjob's output file");
    lock.l_type = F_UNLCK;
    ::fcntl(file, F_SETLK, &lock);
}

winsize size_of(const wire::Window& window) {
    return {.ws_row = static_cast<unsigned short>(window.rows()),
            .ws_col = static_cast<unsigned short>(window.columns())};
}

std::string local_time_as_in_slurm() {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    std::array<char, 32> text{};
    return {text.data(),
            std::strftime(text.data(), text.size(), "%FT%T", ::localtime_r(&now, &local))};
}

}  // namespace

void Streams::connect(Launch& launch, int null_device) {
    const wire::JobSpec& spec = command_.spec();
    if (spec.has_terminal()) return connect_terminal(launch);
    const bool is_first = run_.setup().rank() == 0;
    if (is_first && !spec.input_path().empty())
        input_.read = open_file(spec.input_path(), O_RDONLY);
    if ((is_first || run_.setup().reads_input()) && spec.live_input()) {
        input_ = make_pipe();
        ::fcntl(input_.write.get(), F_SETFL, O_NONBLOCK);
    }
    if (spec.kind() == wire::JobSpec::CALL) {
        std::tie(input_.read, input_.write) = make_socket_pair();
        ::fcntl(input_.write.get(), F_SETFL, O_NONBLOCK);
    }
    launch.stdio[0] = input_.read ? input_.read.get() : null_device;
    connect_output(wire::STDOUT, launch);
    connect_output(wire::STDERR, launch);
    if (run_.setup().has_rank()) {
        pmi_ = make_socket_pair();
        launch.extra = pmi_.second.get();
    }
    task_stderr_ = launch.stdio[2];
    if (const char* const log = run_.setup().log_pipe().c_str(); *log != '\0') {
        if (::mkfifo(log, 0600) != 0) fail_errno("cannot make {}", log);
        log_ = open_file(log, O_RDWR | O_NONBLOCK);
    }
}

void Streams::connect_output(wire::Stream stream, Launch& launch) {
    Capture& capture = capture_of(stream);
    int& task_end = launch.stdio.at(stream == wire::STDOUT ? 1 : 2);
    const bool appends = command_.spec().append();
    const std::uint32_t attempt = run_.id().attempt();
    const Path path = command_.path_of(stream, run_);
    if (!path.empty()) check_directory(command_.base_of(run_));  // or it would be created
    if (path.empty()) {
        capture.pipe = make_pipe();
    } else if (ranks_share_file(command_.spec(), stream)) {
        // The worker itself writes there, and must never be held up by a reader.
        if (std::error_code absent; std::filesystem::is_fifo(path, absent))
            fail("ranks cannot share the pipe {}; put {{rank}} in the path", path.native());
        capture.pipe = make_pipe();
        capture.shared_file =
            open_output(path, run_.setup().rank() == 0 && !appends, attempt, O_APPEND);
    } else if (std::error_code absent;
               stream == wire::STDERR &&
               std::filesystem::equivalent(path, command_.path_of(wire::STDOUT, run_), absent)) {
        task_end = launch.stdio[1];
        return;
    } else {
        capture.pipe.write = open_output(path, !appends, attempt, appends ? O_APPEND : 0);
    }
    task_end = capture.pipe.write.get();
}

void Streams::connect_terminal(Launch& launch) {
    int ours = -1;
    int theirs = -1;
    const winsize size = size_of(command_.spec().terminal());
    if (::openpty(&ours, &theirs, nullptr, nullptr, &size) != 0)
        fail_errno("cannot make a terminal");
    capture_of(wire::STDOUT).pipe = {.read = Fd(ours), .write = Fd(theirs)};
    input_.write = Fd(::dup(ours));
    ::fcntl(ours, F_SETFL, O_NONBLOCK);
    launch.stdio = {theirs, theirs, theirs};
    launch.isolation = Isolation::kTerminal;
}

void Streams::adopt(Channels channels) {
    input_ = std::move(channels[0]);
    captures_[0].pipe = std::move(channels[1]);
    captures_[1].pipe = std::move(channels[2]);
}

Streams::Channels Streams::take_channels() {
    return {std::move(input_), std::move(captures_[0].pipe), std::move(captures_[1].pipe)};
}

void Streams::call(std::string request) {
    is_call_ = true;
    pending_input_.emplace().set_data(std::move(request));
    wire::FromWorker no_update;
    write_input(no_update);
}

bool Streams::takes_more_calls() const {
    return ::send(input_.write.get(), "", 0, MSG_NOSIGNAL) == 0 || errno != EPIPE;
}

std::optional<int> Streams::answer_status() const {
    if (answer_head_.size() < kAnswerHeadBytes) return std::nullopt;
    std::uint64_t size = 0;
    for (std::size_t index = kAnswerHeadBytes - 1; index > 0; --index)
        size = (size << 8U) | static_cast<unsigned char>(answer_head_[index]);
    return captures_[wire::RESULT].offset - kAnswerHeadBytes >= size
               ? std::optional<int>(answer_head_.front())
               : std::nullopt;
}

void Streams::read_answer(wire::FromWorker& update) {
    std::array<char, 64 * kKiB> buffer;
    const ssize_t count = ::read(input_.write.get(), buffer.data(), buffer.size());
    const std::string_view data(buffer.data(),
                                static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    answer_head_ += data.substr(0, kAnswerHeadBytes - answer_head_.size());
    emit(wire::RESULT, data, update);
}

Streams::Watches Streams::watches(bool takes_output) const {
    const int on_input = (pending_input_ ? POLLOUT : 0) | (is_call_ && takes_output ? POLLIN : 0);
    return {
        {{.fd = takes_output ? captures_[0].pipe.read.get() : -1, .events = POLLIN},
         {.fd = takes_output ? captures_[1].pipe.read.get() : -1, .events = POLLIN},
         {.fd = takes_output ? log_.get() : -1, .events = POLLIN},
         {.fd = pmi_.first.get(), .events = POLLIN},
         {.fd = on_input != 0 ? input_.write.get() : -1, .events = static_cast<short>(on_input)}}};
}

void Streams::serve(const Watches& found, wire::FromWorker& update) {
    const auto& [out, err, log, pmi, input] = found;
    if (out.revents != 0) read(wire::STDOUT, update);
    if (err.revents != 0) read(wire::STDERR, update);
    if (log.revents != 0) read_log(update);
    if (pmi.revents != 0) read_pmi(update);
    if (input.revents != 0 && pending_input_) write_input(update);
    if (is_call_ && (input.revents & POLLIN) != 0) read_answer(update);
}

void Streams::drain(wire::FromWorker& update) {
    pending_input_.reset();
    // Bounded, since a process that lingers may write for ever. No pipe holds this much.
    for (int round = 0; round < 256; ++round) {
        Watches ready = watches(true);
        if (::poll(ready.data(), ready.size(), 0) <= 0) break;
        serve(ready, update);
    }
    for (const wire::Stream stream : {wire::STDOUT, wire::STDERR}) {
        Capture& capture = capture_of(stream);
        std::string rest = std::exchange(capture.unfinished_line, {});
        if (!rest.empty() && capture.shared_file) rest += '\n';
        emit(stream, rest, update);
    }
}

void Streams::read(wire::Stream stream, wire::FromWorker& update) {
    Capture& capture = capture_of(stream);
    std::array<char, 64 * kKiB> buffer;
    const ssize_t count = ::read(capture.pipe.read.get(), buffer.data(), buffer.size());
    if (count == 0 || (count < 0 && errno == EIO))
        capture.pipe.read.reset();  // a terminal was hung up
    if (count > 0) take(stream, {buffer.data(), static_cast<std::size_t>(count)}, update);
}

void Streams::read_log(wire::FromWorker& update) {
    std::array<char, 64 * kKiB> buffer;
    const ssize_t count = ::read(log_.get(), buffer.data(), buffer.size());
    if (count <= 0) return;
    const std::string_view text(buffer.data(), static_cast<std::size_t>(count));
    if (capture_of(wire::STDERR).pipe.read) return take(wire::STDERR, text, update);
    write_all(task_stderr_, text, "the rank's stderr");
}

void Streams::take(wire::Stream stream, std::string_view data, wire::FromWorker& update) {
    Capture& capture = capture_of(stream);
    if (stream == wire::STDERR) {
        stderr_tail_ += data;
        stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), kTailBytes));
    }
    const wire::ProcessSetup& setup = run_.setup();
    if (!setup.has_rank() || setup.is_alone() || (setup.rank() == 0 && command_.spec().prompts()))
        return emit(stream, data, update);

    std::string& line = capture.unfinished_line;
    const std::size_t whole = line.size() >= kMaxWholeLine ? data.size() : data.rfind('\n') + 1;
    if (whole > 0) emit(stream, std::exchange(line, {}).append(data.substr(0, whole)), update);
    line += data.substr(whole);
}

void Streams::emit(wire::Stream stream, std::string_view data, wire::FromWorker& update) {
    Capture& capture = capture_of(stream);
    if (data.empty()) return;
    if (capture.shared_file) return append_to_shared(capture.shared_file.get(), data);
    wire::Output& piece = *update.add_output();
    *piece.mutable_id() = run_.id();
    piece.set_rank(run_.setup().rank());
    piece.set_stream(stream);
    piece.set_offset(capture.offset);
    piece.set_data(data.data(), data.size());
    capture.offset += data.size();
}

void Streams::feed(wire::Input input, wire::FromWorker& update) {
    if (input.has_window()) {
        const winsize size = size_of(input.window());
        ::ioctl(input_.write.get(), TIOCSWINSZ, &size);
    }
    if (input.offset() > input_offset_) return;  // what came before was lost with another attempt
    pending_input_ = std::move(input);
    write_input(update);
}

void Streams::write_input(wire::FromWorker& update) {
    wire::Input& input = pending_input_.value();
    const auto rest = [&] {
        return std::string_view(input.data())
            .substr(std::min<std::size_t>(input_offset_ - input.offset(), input.data().size()));
    };
    if (!rest().empty() && input_.write) {
        const ssize_t count = ::write(input_.write.get(), &rest().front(), rest().size());
        input_offset_ += static_cast<std::uint64_t>(std::max<ssize_t>(count, 0));
        if (!rest().empty()) return;
    }
    if (input.is_last()) {
        constexpr char kEndOfFile = 4;
        if (command_.spec().has_terminal()) [[maybe_unused]]
            const ssize_t written = ::write(input_.write.get(), &kEndOfFile, 1);
        input_.write.reset();
    }
    input.clear_data();
    if (!is_call_) *update.mutable_input_taken() = std::move(input);
    pending_input_.reset();
}

void Streams::read_pmi(wire::FromWorker& update) {
    std::array<char, 16 * kKiB> buffer;
    const ssize_t count = ::recv(pmi_.first.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count == 0) pmi_.first.reset();
    if (count > 0) update.mutable_pmi()->append(buffer.data(), static_cast<std::size_t>(count));
}

// A rank waits for each reply, so there is always room for one.
void Streams::answer_pmi(const std::string& reply) const {
    ::send(pmi_.first.get(), reply.data(), reply.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void Streams::explain_end(const wire::Outcome& outcome) const try {
    if (!command_.spec().slurm_variables() || command_.is_step()) return;
    const wire::Outcome::Interruption cause = outcome.interruption();
    std::string text = cause == wire::Outcome::NONE ? outcome.reason() : "";
    if (cause == wire::Outcome::CANCELLED || cause == wire::Outcome::TIME_LIMIT) {
        text = fmt::format("*** JOB {} ON {} CANCELLED AT {}{} ***",
                           command_.spec().first_serial() + run_.id().position(),
                           command_.node().name, local_time_as_in_slurm(),
                           cause == wire::Outcome::TIME_LIMIT ? " DUE TO TIME LIMIT" : "");
    }
    if (text.empty()) return;
    const Path path = command_.path_of(wire::STDERR, run_);
    if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return;
    write_all(open_file(path, O_WRONLY | O_APPEND).get(), "pilot: error: " + text + "\n",
              path.native());
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    // The outcome tells the cause as well.
}

std::string Streams::stderr_tail() const {
    return captures_[1].pipe.read || command_.spec().has_terminal()
               ? stderr_tail_
               : read_tail(command_.path_of(wire::STDERR, run_), kTailBytes);
}

}  // namespace pilot
