#pragma once

#include "coordinator/journal/internal/successes.h"

namespace pilot {

/// Reads the attempts that have ended, packed or not, in the order of their sequence numbers.
/// Neither table may be written while it exists.
class AttemptHistory {
public:
    /// It begins with the sequence number `first`, and reads one job's attempts, or all.
    AttemptHistory(Journal& journal, std::uint64_t first, std::optional<JobId> job = std::nullopt);

    /// Returns null at the end. The result is valid until the next call.
    const StoredAttempt* next();
    /// Whether the attempt that was returned last is packed, and so is the last word on its task.
    bool is_packed() const { return is_packed_; }

private:
    using Attempts = Rows<StoredAttempt>;
    using Successes = Rows<SuccessRow>;

    /// Returns null if no packed attempt is left.
    const StoredAttempt* first_packed();

    std::uint64_t first_;
    Attempts attempts_;
    Successes successes_;
    Attempts::Iterator next_attempt_ = attempts_.begin();
    Successes::Iterator next_successes_ = successes_.begin();
    /// This row has been read, and is returned when its turn comes.
    std::optional<StoredAttempt> attempt_;
    SuccessDecoder decoder_;
    std::vector<StoredAttempt> packed_;
    std::size_t packed_taken_ = 0;
    bool is_packed_ = false;
};

}  // namespace pilot
