#pragma once

#include <condition_variable>
#include <thread>

#include "bootstrap/remote/ssh.h"
#include "bootstrap/remote/tunnel.h"
#include "bootstrap/site/site.h"
#include "proto/client.pb.h"

namespace pilot {

/// A call was not made, since there is no connection.
class HostAway : public Error {
public:
    using Error::Error;
};

/// A login host, through a relay that it keeps running there. Safe to use from any thread.
class RemoteHost final : public Host {
public:
    using Log = std::function<void(const std::string&)>;

    /// The agents that call the relay are put through to `port` on loopback. With 0, none can call.
    RemoteHost(Ssh ssh, wire::RemoteInstall remote_install, PilotOptions options,
               std::uint16_t port, Log log);
    RemoteHost(const RemoteHost&) = delete;
    RemoteHost& operator=(const RemoteHost&) = delete;
    ~RemoteHost() override { close(); }

    /// Ends the relay. Later calls fail.
    void close();
    /// Why the connection is lost. Empty if it is not, or has yet to be tried.
    std::string trouble();
    /// Where agents reach the relay.
    Words endpoints();

    const Environment& environment() const override { return environment_; }
    std::string user() const override { return remote_install_.user(); }
    std::string start(const Words& argv, const Path& log) override;
    PollResult::State look_for(const std::string& handle) override;
    void terminate(const std::string& handle) override;
    void write(const Path& path, const std::string& content) override;
    std::string tail(const Path& path, std::size_t bytes) override;

private:
    CommandResult execute(Command command) override;
    wire::HostCall call_of(wire::HostCall::Kind kind, const Path& path = {},
                           const std::string& data = "") const;
    /// Nothing if the connection broke meanwhile.
    std::optional<wire::HostAnswer> try_call(wire::HostCall call);
    wire::HostAnswer call(wire::HostCall call);
    void await_connection(std::unique_lock<std::mutex>& lock);

    // On its own thread.
    void keep_connected();
    /// Returns why it has ended.
    std::string converse();
    bool await_greeting(const Fd& socket);
    void hear(const wire::HostAnswer& answer);

    Ssh ssh_;
    wire::RemoteInstall remote_install_;
    Environment environment_ = unpack_environment(remote_install_.environment());
    PilotOptions options_;
    std::uint16_t port_;
    Log log_;

    std::mutex mutex_;
    std::condition_variable changed_;
    Tunnel* tunnel_ = nullptr;
    bool is_connected_ = false;
    bool is_closed_ = false;
    std::uint64_t connections_ = 0;  // that have ended
    std::string trouble_ = "no answer yet";
    Words endpoints_;
    std::uint64_t last_call_ = 0;
    std::map<std::uint64_t, wire::HostAnswer> answers_;
    std::thread thread_;
};

}  // namespace pilot
