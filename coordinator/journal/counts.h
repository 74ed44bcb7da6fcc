#pragma once

#include <array>

#include "coordinator/core/model.h"
#include "coordinator/journal/database.h"

namespace pilot {

/// Gathers changes to a job's count of tasks in each state, to store them in one statement.
class CountChange {
public:
    void move(core::TaskState from, core::TaskState to, std::uint64_t count = 1) {
        by_state_.at(static_cast<std::size_t>(from)) -= static_cast<std::int64_t>(count);
        by_state_.at(static_cast<std::size_t>(to)) += static_cast<std::int64_t>(count);
    }

    void apply(Database& database, JobId job) const {
        const auto [waiting, running, succeeded, failed, cancelled] = by_state_;
        database.run(
            "UPDATE jobs SET waiting = waiting + ?, running = running + ?, succeeded = succeeded + "
            "?, "
            "failed = failed + ?, cancelled = cancelled + ? WHERE id = ?",
            waiting, running, succeeded, failed, cancelled, job);
    }

private:
    std::array<std::int64_t, 5> by_state_{};
};

}  // namespace pilot
