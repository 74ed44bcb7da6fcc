#include "bootstrap/remote/relay.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "bootstrap/job/launchers.h"
#include "bootstrap/remote/tunnel.h"
#include "bootstrap/schedulers/replies.h"
#include "common/os/addresses.h"
#include "common/os/system.h"
#include "common/os/tcp.h"
#include "common/text.h"
#include "proto/transport/connection_file.h"

namespace pilot {
namespace {

/// A successor does not wait for this: it ends its predecessor.
constexpr Duration kRelayTimeout = 5min;
constexpr Duration kTimeToMakeWay = 5s;

/// sshd may give pipes, and the tunnel needs a socket.
void copy_in_background(int from, int to) {
    std::thread([from, to] {
        std::array<char, 64 * kKiB> buffer{};
        try {
            for (ssize_t count = 0; (count = ::read(from, buffer.data(), buffer.size())) > 0;)
                write_all(to, {buffer.data(), static_cast<std::size_t>(count)}, "the connection");
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the same as its end
        }
        ::_exit(0);
    }).detach();
}

/// Agents know the first relay's endpoints, so every later one takes the same. Returns them.
std::string listen_as_before(Tunnel& tunnel, const wire::HostCall& call) {
    const Path folder = call.path();
    LocalHost host({}, "/");
    const std::string predecessor = read_tail(folder / "relay", kKiB);
    host.terminate(predecessor);
    for (const Time deadline = current_time() + kTimeToMakeWay;
         host.look_for(predecessor) == PollResult::State::kRunning && current_time() < deadline;)
        std::this_thread::sleep_for(10ms);
    host.write(folder / "relay", process_handle(::getpid()));

    Words endpoints = words_in(read_tail(folder / "endpoints", kMiB));
    for (const std::string& endpoint : endpoints)
        tunnel.accept_from(listen_on_tcp(address_of(endpoint), port_of(endpoint)));
    if (!endpoints.empty()) return join(endpoints, "\n");

    Words addresses = call.words().empty() ? own_public_addresses() : Words();
    for (const std::string& where : call.words())
        addresses = joined(addresses, own_addresses_named(where));
    if (addresses.empty()) addresses.emplace_back("127.0.0.1");
    for (const std::string& address : addresses) {
        Fd listener = listen_on_tcp(address, 0);
        endpoints.push_back(fmt::format("tcp://{}:{}",
                                        mentions(address, {":"}) ? "[" + address + "]" : address,
                                        own_port_of(listener)));
        tunnel.accept_from(std::move(listener));
    }
    host.write(folder / "endpoints", join(endpoints, "\n"));
    return join(endpoints, "\n");
}

void carry_out(Tunnel& tunnel, const wire::HostCall& call, wire::HostAnswer& answer) {
    LocalHost host(unpack_environment(call.environment()), call.directory());
    const Words words(call.words().begin(), call.words().end());
    switch (call.kind()) {
        case wire::HostCall::LISTEN:
            return answer.set_out(listen_as_before(tunnel, call));
        case wire::HostCall::RUN: {
            const CommandResult result =
                host.run({.argv = words, .environment = host.environment(), .input = call.path()});
            answer.set_status(result.status);
            answer.set_timed_out(result.timed_out);
            answer.set_out(result.out);
            return answer.set_err(result.err);
        }
        case wire::HostCall::START:
            return answer.set_out(host.start(words, call.path()));
        case wire::HostCall::LOOK_FOR:
            return answer.set_status(static_cast<int>(host.look_for(call.data())));
        case wire::HostCall::TERMINATE:
            return host.terminate(call.data());
        case wire::HostCall::WRITE:
            return host.write(call.path(), call.data());
        case wire::HostCall::TAIL:
            return answer.set_out(host.tail(call.path(), call.size()));
        default:
            fail("the relay does not know this kind of call");
    }
}

void answer_call(Tunnel& tunnel, const wire::HostCall& call) {
    wire::Relayed reply;
    wire::HostAnswer& answer = *reply.mutable_answer();
    answer.set_id(call.id());
    try {
        carry_out(tunnel, call, answer);
    } catch (const std::runtime_error& error) {
        answer.set_error(fmt::format("on {}: {}", host_name(), error.what()));
    }
    tunnel.send(std::move(reply));
}

}  // namespace

void run_relay(const std::string& host) {
    if (!host.empty() && host != host_name()) {
        become({{"ssh", "-T", "-oBatchMode=yes", "--", host,
                 "exec " + shell_join(Words{own_executable(), "relay"})},
                current_environment()});
    }
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    allow_many_descriptors();
    write_all(STDOUT_FILENO, kRelayGreeting, "stdout");
    auto [ours, theirs] = make_socket_pair();
    copy_in_background(STDIN_FILENO, theirs.get());
    copy_in_background(theirs.get(), STDOUT_FILENO);
    Tunnel tunnel(std::move(ours), {.on_message = [&tunnel](const wire::Relayed& message) {
                      if (message.call().kind() == wire::HostCall::LISTEN)
                          return answer_call(tunnel, message.call());
                      std::thread(answer_call, std::ref(tunnel), message.call()).detach();
                  }});
    tunnel.run(kRelayTimeout);
    ::_exit(0);  // before the threads can find the tunnel gone
}

}  // namespace pilot
