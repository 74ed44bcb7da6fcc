#include "coordinator/journal/read/output_pages.h"

#include <algorithm>
#include <limits>

#include "coordinator/journal/forget.h"
#include "coordinator/journal/internal/attempt_history.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/output_files.h"
#include "coordinator/journal/read/task_inputs.h"
#include "coordinator/journal/read/task_reader.h"
#include "coordinator/journal/read/task_rows.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr std::int64_t kPageBytes = 2 * kMiB;
/// Each row counts for this much besides its data, so that a page of tiny pieces is quick to read
/// too.
constexpr std::int64_t kRowBytes = 512;
constexpr std::uint32_t kAnyLaterAttempt = std::numeric_limits<std::uint32_t>::max();

constexpr std::size_t kStoredTailBytes = 16 * kKiB;

struct StoredPiece {
    std::uint64_t sequence;
    std::uint32_t attempt;
    std::uint32_t rank;
    wire::Stream stream;
    std::size_t size;
    std::optional<std::uint64_t> file_offset;
    std::string data;
};

/// Leaves out the first `skipped` bytes.
wire::OutputPiece load_piece(Journal& journal, TaskId task, StoredPiece stored,
                             std::size_t skipped = 0) {
    wire::OutputPiece piece;
    piece.set_stream(stored.stream);
    piece.set_job(task.job);
    piece.set_task(journal.numbering(task.job).number_at(task.position));
    piece.set_attempt(stored.attempt);
    piece.set_writer((((task.job << 24U) ^ task.position) * kWritersPerTask) + stored.rank);
    piece.set_data(stored.file_offset
                       ? journal.output_files()->read(task.job, *stored.file_offset + skipped,
                                                      stored.size - skipped)
                       : std::move(stored.data.erase(0, skipped)));
    return piece;
}

wire::Cursor cursor_at(TaskId task, std::uint32_t attempt = 0) {
    wire::Cursor cursor;
    cursor.set_job(task.job);
    cursor.set_position(task.position);
    cursor.set_attempt(attempt);
    return cursor;
}

/// Finds the selected tasks that have output, or that are followed and may yet have some.
class OutputFinder {
public:
    OutputFinder(Journal& journal, const Selection& selection,
                 const wire::Request::ReadOutput& options)
        : journal_(journal), selection_(selection), options_(options) {}

    /// Returns the start of the first such task from this one on, or a place before that task.
    /// Returns nothing if no such task is left.
    std::optional<wire::Cursor> advance_from(TaskId from) {
        if (!options_.follow()) {
            const Key* const piece = pieces_.seek(from);
            if (piece == nullptr) return std::nullopt;
            from = piece->task();
        }
        if (!slice_ || slice_->job != from.job || !slice_->tasks.contains(from.position))
            slice_ = selection_.slice_from(journal_, from);
        if (!slice_) return std::nullopt;
        from = std::max(from, {slice_->job, slice_->tasks.begin});

        TaskId task{from.job, slice_->tasks.end};
        if (const Key* const piece = pieces_.seek(from)) task = std::min(task, piece->task());
        if (options_.follow())
            task.position =
                std::min(task.position, first_unfinished(journal_, from).value_or(task.position));
        return cursor_at(task, task.position < slice_->tasks.end ? first_attempt_to_read(task) : 0);
    }

private:
    struct Key {
        JobId job;
        Position position;
        std::uint32_t attempt;

        TaskId task() const { return {job, position}; }
    };

    std::uint32_t first_attempt_to_read(TaskId task) {
        if (options_.all_attempts() || options_.attempt() > 0)
            return std::max(options_.attempt(), 1U);
        if (tasks_.span_of(task)) {
            wire::TaskRow row;
            tasks_.read(task, row);
            const bool awaits_next = options_.follow() && row.state() == wire::WAITING;
            return std::max(1U, row.attempts() + (awaits_next ? 1 : 0));
        }
        std::uint32_t latest = 1;
        for (const Key* key = attempts_.seek(task); key != nullptr && key->task() == task;
             key = attempts_.next())
            latest = std::max(latest, key->attempt);
        return latest;
    }

    Journal& journal_;
    const Selection& selection_;
    const wire::Request::ReadOutput& options_;
    std::optional<Slice> slice_;
    TaskReader tasks_{journal_};
    // These two read nothing but an index.
    Scan<Key> pieces_{journal_.sql(), R"sql(SELECT job, position, 0 FROM output
                                            WHERE (job, position) >= (?, ?)
                                            ORDER BY job, position)sql"};
    Scan<Key> attempts_{journal_.sql(), R"sql(SELECT job, position, attempt FROM attempts
                                              WHERE (job, position) >= (?, ?)
                                              ORDER BY job, position, attempt)sql"};
};

}  // namespace

OutputPage::OutputPage(Journal& journal) : journal_(journal), room_(kPageBytes) {}

void OutputPage::count_row() { room_ -= kRowBytes; }

void OutputPage::add(wire::Cursor& cursor, std::uint32_t last_attempt, const std::set<int>& streams,
                     Pieces& pieces) {
    for (StoredPiece stored : journal_.sql().rows<StoredPiece>(
             R"sql(SELECT sequence, attempt, rank, stream, size, file_offset, data
                   FROM output
                   WHERE job = ? AND position = ? AND sequence > ? AND attempt BETWEEN ? AND ?
                   ORDER BY sequence)sql",
             cursor.job(), cursor.position(), cursor.sequence(), cursor.attempt(), last_attempt)) {
        if (is_full()) return;
        cursor.set_sequence(stored.sequence);
        count_row();
        if (!streams.contains(stored.stream)) continue;
        room_ -= static_cast<std::int64_t>(stored.size);
        *pieces.Add() = load_piece(journal_, {cursor.job(), cursor.position()}, std::move(stored));
    }
}

void OutputPage::add_output(TaskId task, wire::TaskRow& row, const std::set<int>& streams) {
    wire::Cursor start = cursor_at(task, row.attempts());
    add(start, row.attempts(), streams, *row.mutable_output());
    if (!is_full()) return;
    row.clear_output();
    row.set_output_withheld(true);
}

void add_output_tails(Journal& journal, TaskId task, wire::TaskRow& row) {
    for (const wire::Stream stream : {wire::STDERR, wire::STDOUT}) {
        std::size_t room = kStoredTailBytes;
        for (StoredPiece stored : journal.sql().rows<StoredPiece>(
                 R"sql(SELECT sequence, attempt, rank, stream, size, file_offset, data
                       FROM output
                       WHERE job = ? AND position = ? AND attempt = ? AND stream = ?
                       ORDER BY sequence DESC)sql",
                 task.job, task.position, row.attempts(), stream)) {
            const std::size_t taken = std::min(stored.size, room);
            const std::size_t skipped = stored.size - taken;
            *row.add_output() = load_piece(journal, task, std::move(stored), skipped);
            room -= taken;
            if (room == 0) break;
        }
    }
    std::reverse(row.mutable_output()->begin(), row.mutable_output()->end());
}

// A cursor without an attempt stands before its task, and one with an attempt inside it.
bool read_output(Journal& journal, const Selection& selection, const wire::Request& request,
                 wire::Reply& reply) {
    const bool follow = request.output().follow();
    const std::set<int> streams(request.output().streams().begin(),
                                request.output().streams().end());
    const bool has_later_attempts =
        request.output().all_attempts() || (follow && request.output().attempt() == 0);
    wire::Cursor& cursor = *reply.mutable_next() = request.cursor();
    if (cursor.job() != 0 &&
        (!journal.sql().value<JobId>("SELECT id FROM jobs WHERE id = ?", cursor.job()) ||
         is_being_forgotten(journal, cursor.job())))
        fail("job {} has been forgotten while its output was being read", cursor.job());
    OutputFinder finder(journal, selection, request.output());
    for (OutputPage page(journal); !page.is_full(); page.count_row()) {
        if (cursor.attempt() == 0) {
            const auto next = finder.advance_from({cursor.job(), cursor.position()});
            if (!next) {
                reply.clear_next();
                break;
            }
            cursor = *next;
            continue;
        }
        const TaskId task{cursor.job(), cursor.position()};
        page.add(cursor, has_later_attempts ? kAnyLaterAttempt : cursor.attempt(), streams,
                 *reply.mutable_output());
        if (page.is_full()) break;
        if (follow && first_unfinished(journal, task) == task.position) return true;
        cursor = cursor_at({task.job, task.position + 1});
    }
    return false;
}

bool read_results(Journal& journal, JobId job, const wire::Request& request, wire::Reply& reply) {
    wire::Cursor& next = *reply.mutable_next() = request.cursor();
    OutputPage page(journal);
    std::optional<TaskInputs> inputs;
    const bool has_output_or_leftovers = journal.sql()
                                             .value<JobId>(
                                                 R"sql(SELECT job FROM output
                                                       WHERE job = ?1
                                                       UNION ALL SELECT job
                                                       FROM leftovers
                                                       WHERE job = ?1)sql",
                                                 job)
                                             .has_value();
    AttemptHistory history(journal, next.sequence() + 1, job);
    while (const StoredAttempt* const attempt = history.next()) {
        if (attempt->state == wire::WAITING) continue;
        if (page.is_full()) return false;
        next.set_sequence(attempt->sequence);
        page.count_row();
        if (attempt->state == wire::SUCCEEDED && !has_output_or_leftovers) continue;
        const Position position = attempt->position;
        wire::TaskRow row;
        if (history.is_packed()) {
            row.set_job(job);
            row.set_task(journal.numbering(job).number_at(position));
            describe_attempt(journal, *attempt, row);
        } else {
            row = task_row(journal, attempt->task());
        }
        if (row.attempts() != attempt->number || row.state() == wire::WAITING)
            continue;  // it has been retried since

        if (row.state() != wire::SUCCEEDED) {
            if (!inputs) inputs.emplace(journal, job);
            inputs->add_input(position, row);
            page.count_bytes(row.ByteSizeLong());
        }
        page.add_output({job, position}, row, {wire::STDOUT, wire::STDERR});
        *reply.add_tasks() = std::move(row);
    }
    return true;
}

}  // namespace pilot
