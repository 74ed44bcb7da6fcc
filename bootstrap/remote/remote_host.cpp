#include "bootstrap/remote/remote_host.h"

#include <unistd.h>

#include <csignal>

#include "bootstrap/schedulers/replies.h"
#include "common/os/system.h"
#include "common/os/tcp.h"
#include "common/text.h"

namespace pilot {
namespace {

constexpr Duration kCallTimeout = 15s;  // for a connection
constexpr Duration kSoonestRetry = 250ms;
/// Centres lock out those who keep trying a login that fails.
constexpr Duration kRetryAfterDenial = 10min;

/// Soon enough to be back within the lease, and no sooner: a new login may need a second factor.
Duration silence_limit_for(Duration lease) { return std::clamp<Duration>(lease / 3, 3s, 60s); }

}  // namespace

RemoteHost::RemoteHost(Ssh ssh, wire::RemoteInstall remote_install, PilotOptions options,
                       std::uint16_t port, Log log)
    : ssh_(std::move(ssh)),
      remote_install_(std::move(remote_install)),
      options_(std::move(options)),
      port_(port),
      log_(std::move(log)),
      thread_([this] { keep_connected(); }) {}

void RemoteHost::close() {
    {
        const std::scoped_lock lock(mutex_);
        if (std::exchange(is_closed_, true)) return;
        if (tunnel_ != nullptr) tunnel_->close();
    }
    changed_.notify_all();
    thread_.join();
}

std::string RemoteHost::trouble() {
    const std::scoped_lock lock(mutex_);
    return is_connected_ || connections_ == 0
               ? ""
               : fmt::format("the connection to {} is lost, and is being made anew",
                             ssh_.destination());
}

Words RemoteHost::endpoints() {
    std::unique_lock lock(mutex_);
    await_connection(lock);
    return endpoints_;
}

std::string RemoteHost::start(const Words& argv, const Path& log) {
    wire::HostCall start = call_of(wire::HostCall::START, log);
    start.mutable_words()->Add(argv.begin(), argv.end());
    start.set_environment(remote_install_.environment());
    return call(std::move(start)).out();
}

PollResult::State RemoteHost::look_for(const std::string& handle) {
    return static_cast<PollResult::State>(
        call(call_of(wire::HostCall::LOOK_FOR, {}, handle)).status());
}

void RemoteHost::terminate(const std::string& handle) {
    call(call_of(wire::HostCall::TERMINATE, {}, handle));
}

void RemoteHost::write(const Path& path, const std::string& content) {
    call(call_of(wire::HostCall::WRITE, path, content));
}

std::string RemoteHost::tail(const Path& path, std::size_t bytes) {
    wire::HostCall tail = call_of(wire::HostCall::TAIL, path);
    tail.set_size(bytes);
    return call(std::move(tail)).out();
}

CommandResult RemoteHost::execute(Command command) {
    wire::HostCall run = call_of(wire::HostCall::RUN, command.input);
    run.mutable_words()->Add(command.argv.begin(), command.argv.end());
    run.set_environment(pack(command.environment));
    if (!command.directory.empty()) run.set_directory(command.directory);
    const auto answer = try_call(std::move(run));
    if (!answer) return {.timed_out = true};  // it may have run
    return {answer->status(), answer->timed_out(), answer->out(), answer->err()};
}

wire::HostCall RemoteHost::call_of(wire::HostCall::Kind kind, const Path& path,
                                   const std::string& data) const {
    wire::HostCall call;
    call.set_kind(kind);
    call.set_path(path);
    call.set_data(data);
    call.set_directory(remote_install_.workdir());
    return call;
}

std::optional<wire::HostAnswer> RemoteHost::try_call(wire::HostCall call) {
    std::unique_lock lock(mutex_);
    await_connection(lock);
    const std::uint64_t id = ++last_call_;
    const std::uint64_t connection = connections_;
    wire::Relayed message;
    *message.mutable_call() = std::move(call);
    message.mutable_call()->set_id(id);
    tunnel_->send(std::move(message));
    changed_.wait(lock, [&] { return answers_.contains(id) || connections_ != connection; });
    auto answer = answers_.extract(id);
    if (!answer) return std::nullopt;
    if (answer.mapped().has_error()) fail("{}", answer.mapped().error());
    return std::move(answer.mapped());
}

wire::HostAnswer RemoteHost::call(wire::HostCall call) {
    auto answer = try_call(std::move(call));
    if (!answer) throw HostAway(fmt::format("the connection to {} broke", ssh_.destination()));
    return std::move(*answer);
}

void RemoteHost::await_connection(std::unique_lock<std::mutex>& lock) {
    changed_.wait_for(lock, kCallTimeout, [&] { return is_connected_ || is_closed_; });
    if (!is_connected_)
        throw HostAway(fmt::format("cannot reach {}: {}", ssh_.destination(), trouble_));
}

void RemoteHost::keep_connected() {
    Duration pause = kSoonestRetry;
    Time denied_until;
    for (std::unique_lock lock(mutex_); !is_closed_;
         changed_.wait_for(lock, pause, [&] { return is_closed_; })) {
        lock.unlock();
        const Time began = current_time();
        const bool may_try = began >= denied_until || ssh_.is_logged_in();
        std::string trouble = may_try ? converse() : "";
        if (mentions(trouble, {"Permission denied", "Host key verification failed"})) {
            denied_until = began + kRetryAfterDenial;
            trouble += " `pilot resume` logs in again.";
        }
        const bool has_lasted = current_time() - began > 5s;
        pause =
            has_lasted ? kSoonestRetry : std::min(2 * pause, silence_limit_for(options_.lease) / 3);
        lock.lock();
        if (may_try && !is_closed_ && std::exchange(trouble_, trouble) != trouble)
            log_(fmt::format("no connection to {}: {}", ssh_.destination(), trouble));
    }
}

std::string RemoteHost::converse() try {
    auto [ours, theirs] = make_socket_pair();
    const Fd messages = make_memory_file("ssh's messages");
    const pid_t client =
        start_command(ssh_.unattended("exec " + shell_join(Words{remote_install_.program(), "relay",
                                                                 "--on", remote_install_.host()})),
                      {theirs.get(), theirs.get(), messages.get()}, Isolation::kGroup);
    theirs.reset();
    bool was_silent = !await_greeting(ours);
    Tunnel tunnel(std::move(ours),
                  {.on_message = [this](const wire::Relayed& message) { hear(message.answer()); },
                   .dial = [this] { return connect_tcp("127.0.0.1", port_); }});
    wire::Relayed first;
    *first.mutable_call() = call_of(port_ == 0 ? wire::HostCall::TAIL : wire::HostCall::LISTEN,
                                    remote_install_.directory());
    first.mutable_call()->mutable_words()->Add(options_.listen.begin(), options_.listen.end());
    tunnel.send(first);

    std::unique_lock lock(mutex_);
    if (!was_silent && !is_closed_) {
        tunnel_ = &tunnel;
        lock.unlock();
        was_silent = tunnel.run(silence_limit_for(options_.lease));
        lock.lock();
    }
    tunnel_ = nullptr;
    is_connected_ = false;
    ++connections_;
    const std::string refusal = answers_[0].error();
    answers_.erase(0);
    const bool was_ended_here = is_closed_;
    lock.unlock();
    changed_.notify_all();

    ::kill(-client, SIGTERM);
    wait_for_child(client);
    if (was_silent && !was_ended_here) ssh_.log_out();  // or the next would share a dead connection
    const std::string words =
        last_lines(read_tail(fmt::format("/proc/self/fd/{}", messages.get()), kKiB), 3);
    if (!refusal.empty() || !words.empty()) return refusal.empty() ? words : refusal;
    return was_silent ? "it has fallen silent" : "the connection has ended";
} catch (const Error& error) {
    return error.what();
}

// True also if the connection has ended, which the tunnel then finds.
bool RemoteHost::await_greeting(const Fd& socket) {
    const Time deadline = current_time() + silence_limit_for(options_.lease) + 10s;
    for (std::string seen; !seen.ends_with(kRelayGreeting);) {
        pollfd ready{.fd = socket.get(), .events = POLLIN};
        char letter = 0;
        if (::poll(&ready, 1, 100) > 0) {
            if (::read(socket.get(), &letter, 1) <= 0) return true;
            seen += letter;
        }
        const std::scoped_lock lock(mutex_);
        if (is_closed_ || current_time() >= deadline) return false;
    }
    return true;
}

// The first call of a connection has no id.
void RemoteHost::hear(const wire::HostAnswer& answer) {
    const std::scoped_lock lock(mutex_);
    answers_[answer.id()] = answer;
    if (answer.id() == 0 && answer.has_error()) {
        tunnel_->close();
    } else if (answer.id() == 0) {
        endpoints_ = words_in(answer.out());
        is_connected_ = true;
        trouble_ = "the connection has just ended";
        log_(fmt::format("connected to {}", remote_install_.host()));
    }
    changed_.notify_all();
}

}  // namespace pilot
