#include "coordinator/journal/internal/attempts.h"

#include <fmt/core.h>

namespace pilot {

void store_attempts(Database& database, const std::vector<AttemptRow>& rows) {
    database.insert(
        R"sql(INSERT OR FAIL INTO attempts (sequence, job, position, attempt, failures, losses,
                  state, cause, node, interruption, exit_code, signal, started, ended,
                  cpu_seconds, max_rss_bytes, reason, stderr_tail)
              VALUES {})sql",
        rows);
}

std::string select_attempts(std::string_view rest) {
    return fmt::format(
        R"sql(SELECT sequence, job, position, attempt, state, cause, node, name, interruption,
                  exit_code, signal, started, ended, cpu_seconds, max_rss_bytes, reason,
                  stderr_tail, processes, sequence IN (SELECT sequence FROM past_gangs)
              FROM attempts
              LEFT JOIN nodes ON nodes.id = node
              LEFT JOIN leftovers USING (job, position, attempt)
              {})sql",
        rest);
}

}  // namespace pilot
