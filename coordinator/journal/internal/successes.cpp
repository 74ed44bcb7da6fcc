#include "coordinator/journal/internal/successes.h"

#include <fmt/core.h>

#include <algorithm>

namespace pilot {
namespace {

bool is_plain_success(const core::record::Ended& record) {
    const core::Outcome& outcome = record.outcome;
    return record.state == core::TaskState::kSucceeded && record.counts.attempts == 1 &&
           record.cause == core::CancelCause::kNone && outcome.is_success() && !outcome.signal &&
           outcome.reason.empty() && outcome.stderr_tail.empty() && outcome.leftovers == 0;
}

const char* successes_by_task() {
    static const std::string sql =
        select_successes("WHERE (job, bucket) >= (?, ?) ORDER BY job, bucket");
    return sql.c_str();
}

void store_as_attempts(Journal& journal, const SuccessRow& row) {
    std::vector<StoredAttempt> attempts;
    SuccessDecoder(journal.sql()).decode(row, attempts);
    std::vector<AttemptRow> rows;
    rows.reserve(attempts.size());
    for (const StoredAttempt& each : attempts) {
        rows.push_back({.sequence = each.sequence,
                        .job = each.job,
                        .position = each.position,
                        .attempt = each.number,
                        .state = core::TaskState::kSucceeded,
                        .node = each.node,
                        .exit_code = each.exit_code,
                        .started = each.started,
                        .ended = each.ended,
                        .cpu_seconds = each.cpu_seconds,
                        .max_rss_bytes = each.max_rss_bytes});
    }
    store_attempts(journal.sql(), rows);
}

}  // namespace

bool SuccessWriter::try_add(const core::record::Ended& record) {
    if (!is_plain_success(record)) return false;
    const Key key{record.task.job, record.task.position / kBucketSize, record.node};
    const auto [index, is_new] = indexes_.try_emplace(key, rows_.size());
    if (is_new) rows_.emplace_back().first = key;
    wire::Successes& results = rows_[index->second].second;
    results.add_offsets(static_cast<std::uint32_t>(record.task.position % kBucketSize));
    results.add_started(record.outcome.started);
    results.add_ended(record.outcome.ended);
    results.add_cpu_seconds(record.outcome.cpu_seconds);
    results.add_max_rss_bytes(record.outcome.max_rss_bytes);
    return true;
}

void SuccessWriter::flush() {
    for (const auto& [key, results] : rows_) {
        const auto& [job, bucket, node] = key;
        const auto count = static_cast<std::uint64_t>(results.offsets_size());
        journal_.sql().run(R"sql(INSERT INTO successes (sequence, count, job, bucket, node, results)
                                 VALUES (?, ?, ?, ?, ?, ?))sql",
                           journal_.advance_sequence(count), count, job, bucket, node,
                           results.SerializeAsString());
    }
    rows_.clear();
    indexes_.clear();
}

std::string select_successes(std::string_view rest) {
    return fmt::format(R"sql(SELECT sequence, job, bucket, node, name, results FROM successes
                             LEFT JOIN nodes ON nodes.id = node
                             {})sql",
                       rest);
}

void SuccessDecoder::decode(const SuccessRow& row, std::vector<StoredAttempt>& attempts) {
    const bool is_parsed = results_.ParseFromString(row.results);
    const int count = results_.offsets_size();
    const auto is_outside = [](std::uint32_t offset) { return offset >= kBucketSize; };
    if (!is_parsed || results_.started_size() != count || results_.ended_size() != count ||
        results_.cpu_seconds_size() != count || results_.max_rss_bytes_size() != count ||
        std::ranges::any_of(results_.offsets(), is_outside))
        database_.fail_for_damage(fmt::format("some results of job {} cannot be read", row.job));
    std::uint64_t sequence = row.last_sequence - static_cast<std::uint64_t>(count);
    for (int index = 0; index < count; ++index) {
        attempts.push_back({.sequence = ++sequence,
                            .job = row.job,
                            .position = (row.bucket * kBucketSize) + results_.offsets(index),
                            .number = 1,
                            .state = wire::SUCCEEDED,
                            .node = row.node,
                            .node_name = row.node_name,
                            .exit_code = 0,
                            .started = results_.started(index),
                            .ended = results_.ended(index),
                            .cpu_seconds = results_.cpu_seconds(index),
                            .max_rss_bytes = results_.max_rss_bytes(index)});
    }
}

SuccessFinder::SuccessFinder(Journal& journal)
    : rows_(journal.sql(), successes_by_task()), decoder_(journal.sql()) {}

const StoredAttempt* SuccessFinder::find(TaskId task) {
    const TaskId bucket{task.job, task.position / kBucketSize};
    if (bucket_ != bucket) {
        attempts_.clear();
        for (const SuccessRow* row = rows_.seek(bucket); row != nullptr && row->task() == bucket;
             row = rows_.next())
            decoder_.decode(*row, attempts_);
        bucket_ = bucket;
    }
    const auto found = std::ranges::find(attempts_, task.position, &StoredAttempt::position);
    return found == attempts_.end() ? nullptr : &*found;
}

void unpack_successes(Journal& journal, JobId job, Range tasks) {
    static const std::string sql = select_successes("WHERE job = ? AND bucket BETWEEN ? AND ?");
    const Position first = tasks.begin / kBucketSize;
    const Position last = (tasks.end - 1) / kBucketSize;
    for (const SuccessRow& row : journal.sql().rows<SuccessRow>(sql.c_str(), job, first, last))
        store_as_attempts(journal, row);
    journal.sql().run("DELETE FROM successes WHERE job = ? AND bucket BETWEEN ? AND ?", job, first,
                      last);
}

bool salvage_successes(Journal& journal) {
    bool has_damage = false;
    static const std::string sql = select_successes("");
    for (const SuccessRow& row : journal.sql().rows<SuccessRow>(sql.c_str())) {
        try {
            store_as_attempts(journal, row);
        } catch (const StorageError& error) {
            // A row that collides with another is of the kind kOther.
            using Kind = StorageError::Kind;
            if (error.kind() != Kind::kDamaged && error.kind() != Kind::kOther) throw;
            has_damage = true;
        }
    }
    journal.sql().run("DELETE FROM successes");
    return has_damage;
}

}  // namespace pilot
