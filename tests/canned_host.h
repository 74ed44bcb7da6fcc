#pragma once

#include "bootstrap/host.h"

namespace pilot {

/// Gives its answers in turn, and the last one from then on.
class CannedHost final : public Host {
public:
    explicit CannedHost(std::vector<CommandResult> results, Environment environment = {})
        : results_(std::move(results)), environment_(std::move(environment)) {}

    const Environment& environment() const override { return environment_; }
    std::string user() const override { return "tester"; }
    std::string start(const Words& /*argv*/, const Path& /*log*/) override { return ""; }
    PollResult::State look_for(const std::string& /*handle*/) override { return {}; }
    void terminate(const std::string& /*handle*/) override {}
    void write(const Path& /*path*/, const std::string& /*content*/) override {}
    std::string tail(const Path& /*path*/, std::size_t /*bytes*/) override { return ""; }

    std::vector<Words> calls;

private:
    CommandResult execute(Command command) override {
        calls.push_back(command.argv);
        return results_.at(std::min(calls.size(), results_.size()) - 1);
    }

    std::vector<CommandResult> results_;
    Environment environment_;
};

}  // namespace pilot
