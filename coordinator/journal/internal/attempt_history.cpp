#include "coordinator/journal/internal/attempt_history.h"

namespace pilot {
namespace {

template <typename Result, auto kSelect>
Rows<Result> rows_from(Journal& journal, std::uint64_t first, std::optional<JobId> job) {
    static const std::string of_all = kSelect("WHERE sequence >= ? ORDER BY sequence");
    static const std::string of_job = kSelect("WHERE job = ? AND sequence >= ? ORDER BY sequence");
    if (job) return journal.sql().rows<Result>(of_job.c_str(), *job, first);
    return journal.sql().rows<Result>(of_all.c_str(), first);
}

}  // namespace

AttemptHistory::AttemptHistory(Journal& journal, std::uint64_t first, std::optional<JobId> job)
    : first_(first),
      attempts_(rows_from<StoredAttempt, select_attempts>(journal, first, job)),
      successes_(rows_from<SuccessRow, select_successes>(journal, first, job)),
      decoder_(journal.sql()) {}

const StoredAttempt* AttemptHistory::next() {
    if (!is_packed_) attempt_.reset();
    if (!attempt_ && next_attempt_.has_row) {
        attempt_ = *next_attempt_;
        ++next_attempt_;
    }
    const StoredAttempt* const packed = first_packed();
    if (attempt_ && (packed == nullptr || attempt_->sequence < packed->sequence)) {
        is_packed_ = false;
        return &*attempt_;
    }
    is_packed_ = true;
    if (packed != nullptr) ++packed_taken_;
    return packed;
}

const StoredAttempt* AttemptHistory::first_packed() {
    for (; packed_taken_ == packed_.size() && next_successes_.has_row; ++next_successes_) {
        packed_.clear();
        packed_taken_ = 0;
        decoder_.decode(*next_successes_, packed_);
        std::erase_if(packed_, [&](const StoredAttempt& each) { return each.sequence < first_; });
    }
    return packed_taken_ < packed_.size() ? &packed_[packed_taken_] : nullptr;
}

}  // namespace pilot
