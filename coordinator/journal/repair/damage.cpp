#include "coordinator/journal/repair/damage.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/os/system.h"
#include "common/text.h"
#include "coordinator/journal/internal/counters.h"
#include "coordinator/journal/internal/counts.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/internal/successes.h"
#include "coordinator/journal/journal.h"
#include "coordinator/journal/repair/write_ahead_log.h"
#include "coordinator/journal/stored_blocks.h"

namespace pilot {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxCheckedJournal = 128 * kMiB;
constexpr std::size_t kDatabasePageBytes = 4 * kKiB;

/// Says where the first page of nothing but zeros lies. The text is empty if there is none.
std::string describe_zeros(const Path& file) {
    const Fd opened = open_file(file, O_RDONLY);
    std::array<char, kDatabasePageBytes> page{};
    for (std::uint64_t offset = 0;
         ::read(opened.get(), page.data(), page.size()) == kDatabasePageBytes;
         offset += kDatabasePageBytes) {
        if (std::ranges::count(page, '\0') == kDatabasePageBytes)
            return fmt::format("; it holds only zeros from byte offset {}", offset);
    }
    return "";
}

/// Replaces a destroyed header with that of a sound journal, which is much the same.
void repair_header(const Path& file, const Path& sound) {
    constexpr std::size_t kHeaderBytes = 100;
    constexpr std::size_t kPageCount = 28;  // 0 means that the file's size tells
    const Fd damaged = open_file(file, O_RDWR);
    const std::string header =
        read_file(sound).substr(0, kHeaderBytes).replace(kPageCount, 4, 4, '\0');
    std::array<char, 16> magic{};
    if (::pread(damaged.get(), magic.data(), magic.size(), 0) > 0 &&
        !header.starts_with({magic.data(), magic.size()})) {
        write_all(damaged.get(), header, file.native());
    }
}

bool has_table(Database& database, std::string_view table) {
    return database.value<int>("SELECT count(*) FROM sqlite_master WHERE name = CAST(? AS TEXT)",
                               table) == 1;
}

bool has_tables(const Path& file) try {
    Database database(file, Database::Access::kSalvage);
    return has_table(database, "specs");
} catch (const StorageError&) {
    return false;
}

/// Copies rows in the order of their ids, and steps over those that cannot be read, in strides that
/// double. Returns whether any could not be read.
bool copy_table(Database& source, Database& target, const std::string& table) {
    const auto copy = [&](const std::string& where) {
        return source.copy_rows(fmt::format("SELECT _rowid_, * FROM {} {}", table, where), target,
                                table);
    };
    bool has_holes = false;
    std::int64_t after = 0;
    for (std::int64_t stride = 1; stride < std::int64_t{1} << 60U;) {
        const Database::Copied forward = copy(fmt::format("WHERE _rowid_ > {} ORDER BY 1", after));
        if (has_holes && (forward.is_complete || forward.last_id))
            copy(fmt::format("WHERE _rowid_ <= {} ORDER BY 1 DESC", after));
        if (forward.is_complete) break;
        has_holes = true;
        stride = forward.last_id > after ? 1 : stride * 2;
        after = std::max(after, forward.last_id.value_or(0)) + stride;
    }
    return has_holes;
}

/// Queues again the tasks that have lost a piece of output, which the table's index shows. Returns
/// false if the index is damaged too.
bool redo_tasks_with_gaps(Database& source, Journal& journal) try {
    for (const auto [job, position, sequence] : source.rows<JobId, Position, std::uint64_t>(
             "SELECT job, position, sequence FROM output INDEXED BY output_by_task")) {
        journal.sql().run(R"sql(UPDATE attempts SET state = ?1
                                WHERE job = ?2 AND position = ?3 AND NOT EXISTS (
                                    SELECT 1 FROM output
                                    WHERE sequence = ?4))sql",
                          core::TaskState::kWaiting, job, position, sequence);
    }
    return true;
} catch (const StorageError&) {
    return false;
}

/// Each task that a node held may have started, so its next execution needs another number.
void record_lost_attempts(Journal& journal, JobId job) {
    for (const Span& span : spans_within(journal.sql(), job, Range::everything())) {
        if (span.kind != Span::Kind::kGranted) continue;
        const bool is_cancelled =
            span.cause != core::CancelCause::kNone && span.cause != core::CancelCause::kRequeue;
        for (Position position = span.tasks.begin; position < span.tasks.end; ++position) {
            journal.sql().run(
                R"sql(INSERT INTO attempts (sequence, job, position, attempt, failures, losses,
                          state, cause, node, interruption, started, ended, cpu_seconds,
                          max_rss_bytes, reason, stderr_tail)
                      SELECT ?1, ?2, ?3, coalesce(max(attempt), 0) + 1, coalesce(failures, 0), 0,
                          ?4, ?5, ?6, ?7, 0, 0, 0, 0, 'the journal was damaged', ''
                      FROM attempts
                      WHERE job = ?2 AND position = ?3)sql",
                journal.advance_sequence(1), job, position,
                is_cancelled ? core::TaskState::kCancelled : core::TaskState::kWaiting, span.cause,
                span.node, core::Interruption::kLost);
        }
    }
}

/// Works out a job's spans and counts again. Returns how many of its tasks are queued.
std::uint64_t rebuild_job(Journal& journal, JobId job) {
    using core::TaskState;
    RangeSet open;
    open.insert({0, journal.numbering(job).size()});
    journal.sql().run(
        "INSERT OR IGNORE INTO jobs (id, name, submitted, waiting) VALUES (?, '', 0, 0)", job);
    journal.sql().run(
        R"sql(UPDATE jobs
              SET waiting = ?, running = 0, succeeded = 0, failed = 0, cancelled = 0
              WHERE id = ?)sql",
        open.size(), job);
    record_lost_attempts(journal, job);
    journal.sql().run("DELETE FROM spans WHERE job = ? AND kind != ?", job, Span::Kind::kCancelled);
    CountChange change;
    for (const Span& span : spans_within(journal.sql(), job, Range::everything())) {
        for (const Range& tasks : open.extract(span.tasks))
            change.move(TaskState::kWaiting, TaskState::kCancelled, tasks.size());
    }
    for (const auto [position, attempt, state] :
         journal.sql().rows<Position, std::uint32_t, TaskState>(
             R"sql(SELECT position, max(attempt), state FROM attempts
                   WHERE job = ? GROUP BY position)sql",
             job)) {
        if (state != TaskState::kWaiting && !open.extract(Range::of(position)).empty())
            change.move(TaskState::kWaiting, state);
    }
    change.apply(journal.sql(), job);
    for (const Range& tasks : open.ranges()) put_span(journal.sql(), job, {.tasks = tasks});
    return open.size();
}

std::string rebuild(Journal& journal) {
    const auto highest = journal.sql().value<JobId>(
        R"sql(SELECT max(id)
              FROM (
                  SELECT id FROM jobs
                  UNION SELECT job FROM specs
                  UNION SELECT job FROM attempts
                  UNION SELECT last FROM counters
                  WHERE first = ?)
              WHERE id < ?)sql",
        Counter::kJobs, kJobIdLimit);
    set_counter(journal.sql(), Counter::kJobs, highest.value_or(0));
    journal.sql().run(
        R"sql(DELETE FROM specs
              WHERE job >= ? OR job IN forgetting OR environment NOT IN (
                  SELECT id FROM environments))sql",
        kJobIdLimit);
    journal.sql().run("DELETE FROM jobs WHERE id NOT IN (SELECT job FROM specs)");
    journal.sql().run("DELETE FROM events WHERE kind != ? AND id NOT IN (SELECT id FROM jobs)",
                      wire::Event::BLOCK);
    journal.sql().run("DELETE FROM attempts WHERE job NOT IN (SELECT id FROM jobs)");
    journal.sql().run(
        "DELETE FROM past_gangs WHERE sequence NOT IN (SELECT sequence FROM attempts)");
    // What the nodes hold is no longer known, so they are turned away when they call.
    journal.sql().run("UPDATE nodes SET gone = ? WHERE gone IS NULL", journal.unix_time());
    // Output of an attempt that is not on record would be taken for that of the next.
    journal.sql().run(
        R"sql(DELETE FROM output
              WHERE (job, position, attempt) NOT IN (
                  SELECT job, position, attempt FROM attempts))sql");
    std::uint64_t jobs = 0;
    std::uint64_t queued = 0;
    for (const auto [job] : journal.sql().rows<JobId>("SELECT job FROM specs")) {
        ++jobs;
        queued += rebuild_job(journal, job);
    }
    const auto results =
        journal.sql().value<std::uint64_t>("SELECT count(*) FROM attempts").value();
    return fmt::format("saved {} and {}; {} will run", counted(jobs, "job"),
                       counted(results, "result"), counted(queued, "task"));
}

}  // namespace

void check_journal(const StateDirectory& directory) {
    if (const auto offset = find_hole_in_log(directory.journal_log())) {
        throw damage_in(directory.journal_log(),
                        fmt::format("commits follow a bad frame at byte offset {}", *offset));
    }
    const bool is_empty = !fs::exists(directory.journal()) || fs::is_empty(directory.journal());
    // That folder is made once the journal has its tables.
    if (is_empty && fs::exists(directory.output()))
        throw damage_in(directory.journal(), "it is empty, or missing");
    if (is_empty || fs::file_size(directory.journal()) > kMaxCheckedJournal) return;
    std::string finding;
    try {
        finding = Database(directory.journal(), Database::Access::kRead)
                      .value<std::string>("PRAGMA quick_check(1)")
                      .value_or("");
    } catch (const StorageError& error) {
        if (error.kind() != StorageError::Kind::kDamaged) throw;
        finding = "SQLite cannot read it";
    }
    if (finding != "ok")
        throw damage_in(directory.journal(),
                        last_lines(finding, 1) + describe_zeros(directory.journal()));
}

std::string salvage_journal(const StateDirectory& directory,
                            const std::function<void(Duration)>& wait_out_lease) {
    const StateDirectory kept{directory.root / ("damaged-" + random_token().substr(0, 8))};
    const StateDirectory rebuilt{kept.root / "new"};
    const Path replayed = rebuilt.root / "replayed.db";
    make_private_directory(rebuilt.root);
    if (fs::exists(directory.journal())) fs::copy_file(directory.journal(), replayed);
    replay_log(directory.journal_log(), replayed);
    {
        // A new journal shows what a sound header looks like.
        const Journal empty(rebuilt, Journal::Access::kWrite);
    }
    repair_header(replayed, rebuilt.journal());
    if (!has_tables(replayed)) {
        fs::remove_all(kept.root);
        fail(
            "nothing can be read of {}. Restore it from a backup, or move the directory away to "
            "start afresh",
            directory.journal().native());
    }

    std::string summary;
    std::vector<std::string> incomplete;
    {
        Database source(replayed, Database::Access::kSalvage);
        Journal journal(rebuilt, Journal::Access::kWrite);
        journal.begin();
        // The table `released` is not copied, since what a job has waited for may have to run
        // again.
        for (const char* const table : {"counters",       "environments",     "jobs",
                                        "specs",          "attempts",         "successes",
                                        "output",         "blocks",           "nodes",
                                        "pools",          "events",           "owners",
                                        "past_gangs",     "forgotten_use",    "forgotten_failures",
                                        "forgetting",     "forgotten_counts", "raised_memory",
                                        "limits",         "block_reasons",    "pool_reasons",
                                        "holds",          "serials",          "revisions",
                                        "revised_grants", "forgotten_gpu_use"}) {
            if (has_table(source, table) && copy_table(source, journal.sql(), table))
                incomplete.emplace_back(table);
        }
        if (salvage_successes(journal) && std::ranges::count(incomplete, "successes") == 0)
            incomplete.emplace_back("successes");
        // This table has no row ids, by which damage could be stepped over.
        if (has_table(source, "leftovers") &&
            !source.copy_rows("SELECT 0, * FROM leftovers", journal.sql(), "leftovers").is_complete)
            incomplete.emplace_back("leftovers");
        if (std::ranges::count(incomplete, "output") > 0 && redo_tasks_with_gaps(source, journal))
            std::erase(incomplete, "output");
        if (!source.copy_rows("SELECT 0, * FROM spans ORDER BY job, stop", journal.sql(), "spans")
                 .is_complete) {
            source.copy_rows("SELECT 0, * FROM spans ORDER BY job DESC, stop DESC", journal.sql(),
                             "spans");
            incomplete.emplace_back("cancellations");
        }
        Duration lease{};
        for (const StoredNode& node : load_blocks(journal).nodes)
            lease = std::max(lease, from_seconds(node.hello.lease_seconds()));
        if (lease > 0s) wait_out_lease(lease);
        summary = rebuild(journal);
        journal.commit();
    }
    if (fs::exists(directory.journal_log()))
        fs::rename(directory.journal_log(), kept.journal_log());
    fs::create_hard_link(directory.journal(), kept.journal());
    fs::rename(rebuilt.journal(), directory.journal());
    fs::remove_all(rebuilt.root);
    return fmt::format("{}.{} The damaged files are kept in {}", summary,
                       incomplete.empty()
                           ? ""
                           : fmt::format(" Some rows are lost, of: {}.", join(incomplete, ", ")),
                       kept.root.native());
}

}  // namespace pilot
