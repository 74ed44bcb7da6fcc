#pragma once

#include "bootstrap/host.h"

namespace pilot {

/// The user's own ssh to one destination, with their configuration. All calls of one pilot share a
/// login: that of the user's own control master if one runs, else one that is kept for the pilot.
class Ssh {
public:
    Ssh(std::string destination, const Path& state_directory, Environment environment);

    const std::string& destination() const { return destination_; }

    /// Runs a line of sh there. It may ask the user for a password or a second factor.
    CommandResult run(const std::string& line, const Path& input = {}) const;
    /// The same, for where no one can be asked.
    Command unattended(const std::string& line) const;

    bool is_logged_in() const;
    /// Leaves a login that is not the pilot's own.
    void log_out() const;

private:
    Command command(const Words& options, const std::string& line) const;
    bool control(const Words& options) const;

    std::string destination_;
    Path socket_;
    Environment environment_;
};

}  // namespace pilot
