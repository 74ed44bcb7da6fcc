#pragma once

#include "common/file.h"
#include "proto/job.pb.h"

namespace pilot {

/// Runs a script with the text that it had at submission, whatever has become of its file.
///
/// Shells and Python read the node's copy, and are told the file's name. Other interpreters cannot
/// be, so they read the file while it is unchanged, and the copy otherwise.
class SubmittedScript {
public:
    explicit SubmittedScript(const wire::JobSpec& spec);

    /// Returns the file if the command still reads that.
    Path adapt(std::vector<std::string>& argv, const Path& directory) const;

    /// Whether a task that started at this Unix time may have read another text from the file.
    bool may_have_misread(const Path& file, double started) const;

private:
    bool is_in(const Path& file) const;

    const wire::Script& script_;
    std::vector<std::string> interpreter_;
    std::string language_;             // the interpreter's name
    std::vector<std::string> loader_;  // arguments that make it read the copy
};

}  // namespace pilot
