#pragma once

#include <optional>

#include "cli/options/directives.h"
#include "cli/options/target.h"
#include "common/os/environment.h"
#include "proto/client.pb.h"

namespace pilot {

/// The task options of `submit` and `run`, and the command after them.
class TaskOptions {
public:
    explicit TaskOptions(Options& options);

    /// Reads the files that the options name, and refuses a job that cannot be what was meant.
    wire::Request request(const Target& target) const;

    // For a command that has more to say.
    std::vector<std::string>& argv() { return argv_; }
    wire::JobSpec& spec() { return *given_.mutable_spec(); }

private:
    void add_shape_options(Options& options);
    void add_tasks(wire::Submit& submit) const;

    wire::Submit given_;
    std::vector<std::string> argv_;
    std::string program_;
    std::optional<FoundScript> script_;
    std::string array_;
    std::string each_line_;
    std::string file_;
    std::string directory_;
    Environment overrides_;
    bool reads_stdin_ = false;
    bool appends_ = false;
    bool is_launcher_ = false;
    bool is_stopped_ = false;
    bool ignores_directives_ = false;
};

}  // namespace pilot
