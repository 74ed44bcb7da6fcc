#pragma once

#include <map>

#include "common/model/ids.h"
#include "common/range_set.h"

namespace pilot::core {

/// What has become of a task's attempts. All but `attempts` count from the user's last retry.
struct History {
    std::uint32_t attempts = 0;
    /// These use up the task's retries.
    std::uint32_t failures = 0;
    /// Attempts whose worker, agent or node died without warning.
    std::uint32_t losses = 0;
    /// Attempts that were killed by the end of their block, and did not catch the warning.
    std::uint32_t evictions = 0;

    bool operator==(const History&) const = default;
};

/// The history of each task of one job. Neighbours with the same history share an entry, so
/// retrying a large array costs no memory for each task.
class Histories {
public:
    History at(Position position) const;
    /// The first position after this one at which the history may differ.
    Position end_of_run(Position position) const;

    void set(Range tasks, const History& history);
    void erase(Range tasks);
    /// Takes over every entry of `other`.
    void update(const Histories& other);
    bool empty() const { return runs_.empty(); }

private:
    struct Run {
        Position begin;
        History history;
    };

    std::map<Position, Run> runs_;  // by their end
};

}  // namespace pilot::core
