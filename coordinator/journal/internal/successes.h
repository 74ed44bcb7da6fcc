// Most tasks succeed at their first attempt, and leave nothing to say but their times and their
// memory. Such results are packed, many to a row of `successes`.
//
// A row holds results of one node and one bucket, which is a run of a job's positions. So a task is
// found among few rows, in whatever order the tasks have ended. A packed task has no span and no
// row in `attempts`, and is unpacked before it gets either.
#pragma once

#include <map>

#include "coordinator/core/effects.h"
#include "coordinator/journal/internal/attempts.h"
#include "coordinator/journal/internal/scan.h"
#include "coordinator/journal/journal.h"
#include "proto/journal.pb.h"

namespace pilot {

inline constexpr Position kBucketSize = 64;

/// Gathers successes. They get their sequence numbers in flush(), row by row.
class SuccessWriter {
public:
    explicit SuccessWriter(Journal& journal) : journal_(journal) {}

    /// Returns false if the attempt needs a row of `attempts`. It must not be a gang's.
    bool try_add(const core::record::Ended& record);
    /// Call this before any later event takes a sequence number.
    void flush();

private:
    using Key = std::tuple<JobId, Position, NodeId>;

    Journal& journal_;
    /// The rows are in the order of their first results.
    std::vector<std::pair<Key, wire::Successes>> rows_;
    std::map<Key, std::size_t> indexes_;
};

/// A row of `successes`, as select_successes() returns it.
struct SuccessRow {
    std::uint64_t last_sequence;
    JobId job;
    Position bucket;
    NodeId node;
    std::string node_name;
    std::string results;

    /// A scan of these rows counts in buckets.
    TaskId task() const { return {job, bucket}; }
};

/// Returns a query for such rows that ends with `rest`. Keep it in a static variable.
std::string select_successes(std::string_view rest);

/// Turns rows into attempts.
class SuccessDecoder {
public:
    explicit SuccessDecoder(const Database& database) : database_(database) {}

    /// Adds the row's attempts to the list, in the order of their sequence numbers.
    void decode(const SuccessRow& row, std::vector<StoredAttempt>& attempts);

private:
    const Database& database_;
    wire::Successes results_;
};

/// Finds packed tasks. It is quickest for tasks that come in rising order. Nothing may be written
/// while it exists.
class SuccessFinder {
public:
    explicit SuccessFinder(Journal& journal);

    /// Returns null unless the task is packed. The result is valid until the next call.
    const StoredAttempt* find(TaskId task);

private:
    Scan<SuccessRow> rows_;
    SuccessDecoder decoder_;
    std::optional<TaskId> bucket_;
    std::vector<StoredAttempt> attempts_;
};

/// Gives the packed tasks among these, and the others of their buckets, rows of `attempts`.
void unpack_successes(Journal& journal, JobId job, Range tasks);

/// Does the same for all tasks of a journal that is being salvaged, and drops damaged rows.
/// Returns whether there were any.
bool salvage_successes(Journal& journal);

}  // namespace pilot
