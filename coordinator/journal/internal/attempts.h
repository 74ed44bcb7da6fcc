// The rows of `attempts`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "coordinator/core/model.h"
#include "coordinator/journal/internal/database.h"
#include "proto/client.pb.h"

namespace pilot {

/// An attempt that is to be stored. Its texts are views of a record's.
struct AttemptRow {
    std::uint64_t sequence;
    JobId job;
    Position position;
    std::uint32_t attempt;
    std::uint32_t failures;
    std::uint32_t losses;
    core::TaskState state;
    core::CancelCause cause;
    NodeId node;
    core::Interruption interruption;
    std::optional<int> exit_code;
    std::optional<int> signal;
    double started;
    double ended;
    double cpu_seconds;
    std::uint64_t max_rss_bytes;
    std::string_view reason;
    std::string_view stderr_tail;
};

void store_attempts(Database& database, const std::vector<AttemptRow>& rows);

/// An attempt that has ended, as select_attempts() returns it.
struct StoredAttempt {
    std::uint64_t sequence;
    JobId job;
    Position position;
    std::uint32_t number;
    wire::TaskState state;
    core::CancelCause cause;
    NodeId node;
    std::string node_name;
    wire::Outcome::Interruption interruption;
    std::optional<std::int32_t> exit_code;
    std::optional<std::int32_t> signal;
    double started;
    /// This is zero if no end was reported.
    double ended;
    double cpu_seconds;
    std::uint64_t max_rss_bytes;
    std::string reason;
    std::string stderr_tail;
    std::uint32_t leftovers;
    bool is_subjob;

    TaskId task() const { return {job, position}; }
};

/// Returns a query for attempts that ends with `rest`. Keep it in a static variable.
std::string select_attempts(std::string_view rest);

}  // namespace pilot
