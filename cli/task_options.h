#pragma once

#include "cli/options.h"
#include "common/environment.h"
#include "proto/client.pb.h"

namespace pilot {

/// The task options of `submit` and `run`, and the command after them.
class TaskOptions {
public:
    explicit TaskOptions(Options& options);

    /// Reads the files that the options name, and refuses a job that cannot be what was meant.
    wire::Request request() const;

private:
    void add_tasks(wire::Submit& submit) const;

    wire::Submit given_;
    std::vector<std::string> argv_;
    std::string array_;
    std::string each_line_;
    std::string file_;
    std::string directory_ = ".";
    Environment overrides_;
    bool reads_stdin_ = false;
};

}  // namespace pilot
