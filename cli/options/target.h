#pragma once

#include "cli/options/options.h"
#include "client/submitter.h"
#include "common/state/state_directory.h"

namespace pilot {

/// Which pilot a command is meant for: --dir and --connect.
class Target {
public:
    explicit Target(Options& options);
    explicit Target(const StateDirectory& directory) : named_(directory.root) {}

    /// Empty unless --connect was given.
    const std::string& connection_file() const { return connection_file_; }
    /// Refuses if there is only a connection file.
    StateDirectory directory() const;
    /// Whether neither an option nor PILOT_DIR has named it.
    bool is_default() const { return named().empty(); }
    /// Where a pilot for a single command may have its directory.
    Path home_of_private_pilots() const;

private:
    std::string named() const;

    std::string named_;
    std::string connection_file_;
};

}  // namespace pilot
