// SQLite's write-ahead log, as "Database File Format" describes it in section 4. SQLite reads it
// up to the first bad frame, and says nothing of the commits after that.
#pragma once

#include <optional>

#include "common/os/file.h"

namespace pilot {

/// The offset of a bad frame that has commits after it. A torn last commit is no damage.
std::optional<std::uint64_t> find_hole_in_log(const Path& log);

/// Writes every good frame, up to the last commit, into the database file.
void replay_log(const Path& log, const Path& database);

}  // namespace pilot
