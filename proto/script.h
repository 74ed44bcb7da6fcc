// Scripts, whose text is stored with their job.
#pragma once

#include <optional>

#include "common/os/file.h"
#include "proto/job.pb.h"

namespace pilot {

inline constexpr std::size_t kMaxScriptBytes = 16 * kMiB;

// These two judge by the program's file name alone.
bool is_shell(const Path& program);
bool is_interpreter(const Path& program);

/// Returns the index of the command's program, after wrappers such as `timeout 60`.
int skip_wrappers(const wire::JobSpec& spec);

/// Returns the name of the script, module or program that the job runs, and not that of its
/// interpreter or wrapper.
std::string default_job_name(const wire::JobSpec& spec);

/// Returns nothing unless the file is readable text within the limit.
std::optional<std::string> read_script(const Path& file);

/// Stores the text of the script that the job runs, if any. Wrappers such as `timeout`, and an
/// interpreter, may come before it.
void attach_script(wire::JobSpec& spec);
/// Does the same for a script that is known to be this word of the command, and this file.
void attach_script(wire::JobSpec& spec, int word, const Path& file);

/// Whether the script is a batch script, or has `#PILOT` lines.
bool has_directives(const wire::Script& script);

/// Compares two specs of one job. Only an update, or a retry that has read the script again, makes
/// them differ.
inline bool is_same_version(const wire::JobSpec& one, const wire::JobSpec& other) {
    return one.revision() == other.revision() && one.script().text() == other.script().text();
}

}  // namespace pilot
