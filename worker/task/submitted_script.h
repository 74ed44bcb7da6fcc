#pragma once

#include <optional>

#include "common/os/file.h"
#include "proto/job.pb.h"

namespace pilot {

/// Gives one attempt the text that its script had at submission.
///
/// While the file is unchanged, the attempt runs that. Otherwise it runs a hidden copy in the same
/// folder, where the script finds the files beside it. So does a script that is likely to be
/// rewritten under the attempt, unless it looks at its own name.
class SubmittedScript {
public:
    /// Changes the script's word in `argv` if a copy is to run. At a remote site, it throws if the
    /// file differs, since the user may mean either.
    SubmittedScript(const wire::Script& script, std::vector<std::string>& argv,
                    const Path& directory);
    SubmittedScript(const SubmittedScript&) = delete;
    SubmittedScript& operator=(const SubmittedScript&) = delete;
    ~SubmittedScript();

    /// Has a copy run in place of the file, which could not be started.
    void switch_to_copy(std::vector<std::string>& argv, const Path& directory);
    /// Whether the attempt, which has just exited, may have read another text, or none.
    bool may_have_misread(bool has_failed) const;

private:
    /// Returns its name, as seen from `directory`; nothing if the folder is gone or takes no files.
    std::optional<Path> make_copy(const Path& name, const Path& directory);

    const wire::Script& script_;
    double started_;
    bool is_read_at_once_;
    Path original_;  // if that is what runs
    ino_t inode_ = 0;
    Path copy_;
};

}  // namespace pilot
