#pragma once

#include "bootstrap/host.h"

namespace pilot {

/// Gives one answer to every command.
class CannedHost final : public Host {
public:
    explicit CannedHost(CommandResult result) : result_(std::move(result)) {}

    const Environment& environment() const override { return environment_; }
    CommandResult run(const std::vector<std::string>& /*argv*/,
                      const Environment& /*environment*/) override {
        return result_;
    }
    std::string start(const std::vector<std::string>& /*argv*/, const Path& /*log*/) override {
        return "";
    }
    Sighting::State look_for(const std::string& /*handle*/) override { return {}; }
    void terminate(const std::string& /*handle*/) override {}

private:
    CommandResult result_;
    Environment environment_;
};

}  // namespace pilot
