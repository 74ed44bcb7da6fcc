#include "coordinator/journal/recorder.h"

#include "coordinator/journal/conversions.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/internal/counts.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/events.h"
#include "coordinator/journal/internal/output_files.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/internal/successes.h"
#include "coordinator/journal/revisions.h"

namespace pilot {
namespace {

using core::TaskState;

constexpr std::size_t kMaxInlineOutput = 16 * kKiB;

void store_output(Journal& journal, const wire::Output& piece) {
    const wire::AttemptId& id = piece.id();
    std::optional<std::uint64_t> file_offset;
    std::optional<std::string_view> data;
    if (piece.data().size() > kMaxInlineOutput && journal.output_files() != nullptr) {
        file_offset = journal.output_files()->append(id.job(), piece.data());
    } else {
        data = piece.data();
    }
    journal.sql().run(
        R"sql(INSERT INTO output (job, position, attempt, rank, stream, size, file_offset, data)
              VALUES (?, ?, ?, ?, ?, ?, ?, ?))sql",
        id.job(), id.position(), id.attempt(), piece.rank(), piece.stream(), piece.data().size(),
        file_offset, data);
}

void store_holding(Journal& journal, TaskId task, const core::Process& process) {
    wire::Holding holding;
    holding.mutable_workers()->Add(process.workers.begin(), process.workers.end());
    holding.mutable_gpus()->Add(process.gpus.begin(), process.gpus.end());
    journal.sql().run("INSERT OR REPLACE INTO holdings (job, position, holding) VALUES (?, ?, ?)",
                      task.job, task.position, holding.SerializeAsString());
}

struct RunningRow {
    JobId job;
    Position position;
    std::int64_t rank;
    std::uint32_t attempt;
    NodeId node;
    std::uint32_t worker;
    std::int32_t pid;
    double started;
};

/// Stores records in order. What every task needs is gathered, and stored for all in finish(): the
/// rows of starts and attempts in a few statements, and the rest in ranges.
///
/// The records never hold a start after the end of an earlier attempt of the same task, since the
/// grant between them must be on disk first.
class Recorder {
public:
    Recorder(Journal& journal, const std::map<NodeId, double>& last_seen)
        : journal_(journal), last_seen_(last_seen) {}

    void operator()(const core::record::Queued& record) {
        put(record.job, {.tasks = record.tasks});
    }

    void operator()(const core::record::Granted& record) {
        put(record.job, {record.tasks, Span::Kind::kGranted, record.node, record.cancel_requested});
        if (record.revision > 0) store_revised_grant(journal_, record);
    }

    void operator()(const core::record::Cancelled& record) {
        put(record.job,
            {.tasks = record.tasks, .kind = Span::Kind::kCancelled, .cause = record.cause});
        counts_[record.job].move(TaskState::kWaiting, TaskState::kCancelled, record.tasks.size());
        clear_evictions(record.job, record.tasks);
        flush_events();
        add_task_events(journal_, record.job, record.tasks, TaskState::kCancelled, record.cause);
    }

    void operator()(const core::record::Started& record) {
        const auto& [task, attempt, node, process, is_first] = record;
        starts_.push_back({task.job, task.position, process.rank ? std::int64_t{*process.rank} : -1,
                           attempt, node, process.worker, process.pid, process.started});
        if (!process.workers.empty() || !process.gpus.empty())
            store_holding(journal_, task, process);
        if (!is_first) return;
        successes_.flush();
        counts_[task.job].move(TaskState::kWaiting, TaskState::kRunning);
        if (task.job != starting_job_ || task.position != starting_.end) {
            flush_starts();
            starting_job_ = task.job;
            starting_.begin = task.position;
        }
        starting_.end = task.position + 1;
    }

    void operator()(const core::record::GangChanged& record) {
        journal_.sql().run("INSERT OR REPLACE INTO gangs (job, position, gang) VALUES (?, ?, ?)",
                           record.task.job, record.task.position,
                           message_of(*record.gang).SerializeAsString());
    }

    void operator()(const core::record::GangEnded& record) {
        flush_events();
        ended_gang_ = record.task;
        journal_.sql().run(
            R"sql(INSERT INTO past_gangs (sequence, gang)
                  SELECT ?, gang FROM gangs
                  WHERE job = ? AND position = ?)sql",
            journal_.last_sequence() + 1, record.task.job, record.task.position);
        journal_.sql().run("DELETE FROM gangs WHERE job = ? AND position = ?", record.task.job,
                           record.task.position);
    }

    void operator()(const core::record::Ended& record) {
        const auto& [task, counts, node, outcome, state, cause, was_started] = record;
        flush_starts();
        if (was_started) stopped_[task.job].insert(Range::of(task.position));
        if (std::exchange(ended_gang_, std::nullopt) == task || !successes_.try_add(record))
            add_attempt(record);
        counts_[task.job].move(was_started ? TaskState::kRunning : TaskState::kWaiting, state);
        ended_[task.job].insert(Range::of(task.position));
        if (state != TaskState::kWaiting) {
            if (counts.attempts > 1) clear_evictions(task.job, Range::of(task.position));
        } else if (outcome.interruption == core::Interruption::kEvicted) {
            journal_.sql().run(R"sql(INSERT INTO evictions (job, position, blocks, uncaught)
                                     VALUES (?1, ?2, 1, ?3)
                                     ON CONFLICT
                                         DO UPDATE SET blocks = blocks + 1, uncaught = ?3)sql",
                               task.job, task.position, counts.evictions);
        }
    }

    void operator()(const core::record::DependenciesMet& record) {
        mark_dependencies_met(journal_, record.job);
    }

    void operator()(const core::record::MemoryRaised& record) {
        journal_.sql().run("INSERT OR REPLACE INTO raised_memory (job, memory) VALUES (?, ?)",
                           record.job, record.memory);
    }

    void operator()(const core::record::SetAside& record) {
        journal_.sql().run("UPDATE nodes SET is_aside = ? WHERE id = ?", record.is_aside,
                           record.node);
    }

    void operator()(const core::record::NodeGone& record) {
        journal_.sql().run(
            "UPDATE nodes SET gone = ? WHERE id = ?",
            last_seen_.contains(record.node) ? last_seen_.at(record.node) : journal_.unix_time(),
            record.node);
        journal_.sql().run("DELETE FROM receipts WHERE node = ?", record.node);
    }

    void finish(std::set<JobId>& changed) {
        flush_events();
        store_running();
        store_attempts(journal_.sql(), attempts_);
        for (const auto& [job, tasks] : ended_) erase_spans(journal_.sql(), job, tasks);
        for (const auto& [job, change] : counts_) {
            if (const auto end = change.apply(journal_.sql(), job))
                add_job_event(journal_, job, *end);
            changed.insert(job);
        }
    }

private:
    void add_attempt(const core::record::Ended& record) {
        const auto& [task, counts, node, outcome, state, cause, was_started] = record;
        successes_.flush();
        attempts_.push_back({journal_.advance_sequence(1), task.job, task.position, counts.attempts,
                             counts.failures, counts.losses, state, cause, node,
                             outcome.interruption, outcome.exit_code, outcome.signal,
                             outcome.started, outcome.ended, outcome.cpu_seconds,
                             outcome.max_rss_bytes, outcome.reason, outcome.stderr_tail});
        if (outcome.leftovers == 0) return;
        journal_.sql().run(
            R"sql(INSERT OR REPLACE INTO leftovers (job, position, attempt, processes)
                                 VALUES (?, ?, ?, ?))sql",
            task.job, task.position, counts.attempts, outcome.leftovers);
    }

    // Old rows go first, so that the new ones fit in their pages.
    void store_running() {
        for (const auto& [job, tasks] : stopped_) {
            const bool has_holdings =
                journal_.sql()
                    .value<JobId>("SELECT job FROM holdings WHERE job = ?", job)
                    .has_value();
            for (const auto [first, stop] : tasks.ranges()) {
                journal_.sql().run(
                    "DELETE FROM running WHERE job = ? AND position >= ? AND position < ?", job,
                    first, stop);
                if (!has_holdings) continue;
                journal_.sql().run(
                    "DELETE FROM holdings WHERE job = ? AND position >= ? AND position < ?", job,
                    first, stop);
            }
        }
        std::erase_if(starts_, [&](const RunningRow& row) {
            const auto tasks = stopped_.find(row.job);
            return tasks != stopped_.end() && tasks->second.contains(row.position);
        });
        journal_.sql().insert(
            R"sql(INSERT OR FAIL INTO running (job, position, rank, attempt, node, worker, pid,
                      started)
                  VALUES {}
                  ON CONFLICT DO UPDATE SET pid = excluded.pid)sql",
            starts_);
    }

    void put(JobId job, const Span& span) {
        ended_[job].extract(span.tasks);
        put_span(journal_.sql(), job, span);
    }

    void clear_evictions(JobId job, Range tasks) {
        journal_.sql().run("DELETE FROM evictions WHERE job = ? AND position >= ? AND position < ?",
                           job, tasks.begin, tasks.end);
    }

    /// Call this before any later event is written. Starts and successes are never both gathered.
    void flush_events() {
        flush_starts();
        successes_.flush();
    }

    /// Tasks with adjacent positions that start together share one row of `events`.
    void flush_starts() {
        if (!starting_.empty())
            add_task_events(journal_, starting_job_, starting_, TaskState::kRunning);
        starting_.begin = starting_.end;
    }

    Journal& journal_;
    const std::map<NodeId, double>& last_seen_;
    JobId starting_job_ = 0;
    Range starting_;
    std::vector<RunningRow> starts_;
    std::vector<AttemptRow> attempts_;
    SuccessWriter successes_{journal_};
    std::optional<TaskId> ended_gang_;
    /// These had been known to run. Unlike `ended_`, it keeps those that are queued again.
    std::map<JobId, RangeSet> stopped_;
    std::map<JobId, RangeSet> ended_;
    std::map<JobId, CountChange> counts_;
};

}  // namespace

std::set<JobId> record(Journal& journal, const Progress& progress) {
    std::set<JobId> changed;
    for (const auto& [node, sequence] : progress.receipts) {
        journal.sql().run("INSERT OR REPLACE INTO receipts (node, sequence) VALUES (?, ?)", node,
                          sequence);
    }
    for (const wire::Output& piece : progress.output) {
        store_output(journal, piece);
        changed.insert(piece.id().job());
    }
    Recorder recorder(journal, progress.last_seen);
    for (const core::Record& entry : progress.records) std::visit(recorder, entry);
    recorder.finish(changed);
    return changed;
}

}  // namespace pilot
