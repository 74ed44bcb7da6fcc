// Scripts, whose text is stored with their job.
#pragma once

#include <optional>

#include "common/os/file.h"
#include "proto/job.pb.h"

namespace pilot {

inline constexpr std::size_t kMaxScriptBytes = 16 * kMiB;

// These go by the program's last name.
bool is_shell(const Path& program);
bool is_interpreter(const Path& program);

/// The index of the command's program, after wrappers such as `timeout 60`.
int skip_wrappers(const wire::JobSpec& spec);

/// Nothing unless it is a readable text file within the limit.
std::optional<std::string> read_script(const Path& file);

/// Stores the text of the script that the job runs, if any. Wrappers such as `timeout`, and an
/// interpreter, may come before it.
void attach_script(wire::JobSpec& spec);
/// The same, for a script that is known to be this word and this file.
void attach_script(wire::JobSpec& spec, int word, const Path& file);

}  // namespace pilot
