#include "coordinator/journal/forget.h"

#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/output_files.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/usage.h"

namespace pilot {
namespace {

// A step deletes about this many small rows, and moves at most this many pages. On a full disk it
// must fit in the space that is set aside for the log.
constexpr std::int64_t kStepSize = 4096;
constexpr std::int64_t kStepSizeOnFullDisk = 32;
constexpr std::int64_t kWeightOfOutput = 4;
constexpr std::int64_t kWeightOfJob = 8;

std::int64_t free_pages(Journal& journal) {
    return journal.sql().value<std::int64_t>("PRAGMA freelist_count").value();
}

/// Whether the job may be deleted: it has ended, or all that is left of it was cancelled on a full
/// disk.
bool may_delete(Journal& journal, JobId job) {
    return !journal.sql().value<JobId>(
        "SELECT job FROM spans WHERE job = ? AND kind != ? AND cause != ?", job,
        Span::Kind::kCancelled, core::CancelCause::kFullDisk);
}

void unlist(Journal& journal, JobId job) {
    remember_failure_of(journal, job);
    if (const auto counts = journal.sql().first_row<std::uint64_t, std::uint64_t>(
            "SELECT failed, cancelled FROM jobs WHERE id = ? AND failed + cancelled > 0", job);
        counts) {
        journal.sql().run(
            R"sql(INSERT INTO forgotten_counts (sequence, job, failed, cancelled)
                  VALUES (?, ?, ?, ?))sql",
            journal.advance_sequence(1), job, std::get<0>(*counts), std::get<1>(*counts));
    }
    for (const char* const sql :
         {"DELETE FROM jobs WHERE id = ?", "DELETE FROM spans WHERE job = ?",
          "DELETE FROM owners WHERE job = ?", "DELETE FROM released WHERE job = ?",
          "DELETE FROM raised_memory WHERE job = ?", "DELETE FROM holds WHERE job = ?",
          "DELETE FROM serials WHERE job = ?"})
        journal.sql().run(sql, job);
}

// The newest rows go first. They lie at the end of the file, so few pages have to be moved.
void delete_output(Journal& journal, JobId job, std::int64_t& budget) {
    if (journal.output_files() != nullptr) journal.output_files()->discard(job);
    journal.sql().run(R"sql(DELETE FROM output
                            WHERE sequence IN (
                                SELECT sequence FROM output
                                WHERE job = ?
                                ORDER BY position DESC, sequence DESC LIMIT ?))sql",
                      job, (budget / kWeightOfOutput) + 1);
    budget -= static_cast<std::int64_t>(journal.sql().changed_rows()) * kWeightOfOutput;
}

void delete_attempts(Journal& journal, JobId job, std::int64_t& budget) {
    std::optional<std::uint64_t> first;
    for (const auto [last, count] : journal.sql().rows<std::uint64_t, std::uint32_t>(
             R"sql(SELECT sequence, 1 FROM attempts INDEXED BY attempts_by_job WHERE job = ?1
                   UNION ALL SELECT sequence, count FROM successes INDEXED BY successes_by_job
                   WHERE job = ?1
                   ORDER BY 1 DESC)sql",
             job)) {
        first = last + 1 - count;
        budget -= count;
        if (budget <= 0) break;
    }
    if (!first) return;
    remember_usage_of(journal, job, *first);
    for (const char* const sql :
         {"DELETE FROM attempts INDEXED BY attempts_by_job WHERE job = ? AND sequence >= ?",
          "DELETE FROM successes INDEXED BY successes_by_job WHERE job = ? AND sequence >= ?"})
        journal.sql().run(sql, job, *first);
}

/// Deletes rows of a job that is in no list, and stops when the budget is used up.
void delete_rows(Journal& journal, JobId job, std::int64_t& budget) {
    delete_output(journal, job, budget);
    if (budget <= 0) return;
    delete_attempts(journal, job, budget);
    if (budget <= 0) return;
    journal.sql().run(R"sql(DELETE FROM events
                            WHERE sequence IN (
                                SELECT sequence FROM events
                                WHERE id = ? AND kind != ?
                                ORDER BY sequence DESC LIMIT ?))sql",
                      job, wire::Event::BLOCK, budget);
    budget -= static_cast<std::int64_t>(journal.sql().changed_rows());
    if (budget <= 0) return;

    journal.sql().run(R"sql(DELETE FROM leftovers
                            WHERE job = ?1 AND position IN (
                                SELECT position FROM leftovers WHERE job = ?1 LIMIT ?2))sql",
                      job, budget);
    budget -= static_cast<std::int64_t>(journal.sql().changed_rows());
    if (budget <= 0) return;

    const auto environment =
        journal.sql().value<std::uint64_t>("SELECT environment FROM specs WHERE job = ?", job);
    journal.sql().run("DELETE FROM revisions WHERE job = ?", job);
    journal.sql().run("DELETE FROM revised_grants WHERE job = ?", job);
    journal.sql().run("DELETE FROM specs WHERE job = ?", job);
    journal.sql().run(
        R"sql(DELETE FROM environments
              WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM specs WHERE environment = ?1))sql",
        environment);
    journal.sql().run("DELETE FROM forgetting WHERE job = ?", job);
    budget -= kWeightOfJob;
}

/// Goes on with the jobs that have been marked, until the budget is used up.
void delete_marked_jobs(Journal& journal, std::int64_t& budget) {
    for (JobId last = 0; budget > 0;) {
        const auto next = journal.sql().first_row<JobId, std::optional<std::uint64_t>>(
            R"sql(SELECT job, waiting + running FROM forgetting
                  LEFT JOIN jobs ON id = job
                  WHERE job > ? ORDER BY job)sql",
            last);
        if (!next) return;
        const auto [job, unfinished] = *next;
        if (unfinished == 0) unlist(journal, job);
        if (unfinished > 0) {
            delete_output(journal, job, budget);
        } else {
            delete_rows(journal, job, budget);
        }
        last = job;
    }
}

}  // namespace

Forgetting::Forgetting(Journal& journal, const Selection& selection) : jobs_(selection.jobs) {
    if (!selection.tasks.empty()) fail("only whole jobs can be forgotten");
    // The request does not cover jobs that are submitted while it is carried out.
    const auto latest = journal.sql().value<JobId>("SELECT max(id) FROM jobs");
    jobs_.extract({latest.value_or(0) + 1, Range::everything().end});
}

bool Forgetting::step(Journal& journal) {
    if (is_first_step_ && jobs_.empty() &&
        !journal.sql().value<JobId>("SELECT job FROM forgetting"))
        return true;
    const std::int64_t size = journal.is_disk_full() ? kStepSizeOnFullDisk : kStepSize;
    // Vacuuming slows down with the number of free pages, so it must keep up.
    std::int64_t budget = free_pages(journal) < size ? size : 0;
    delete_marked_jobs(journal, budget);
    for (; budget > 0 && take_next_job(journal); --budget) delete_marked_jobs(journal, budget);
    if (free_pages(journal) > 0)
        journal.sql().run_script(fmt::format("PRAGMA incremental_vacuum({})", size));

    const bool is_done = budget > 0 && free_pages(journal) == 0;
    if (is_done && !is_first_step_) journal.checkpoint_soon();
    is_first_step_ = false;
    return is_done;
}

bool Forgetting::take_next_job(Journal& journal) {
    while (!jobs_.empty()) {
        const Range ids = jobs_.front();
        const auto job = journal.sql().value<JobId>(
            "SELECT id FROM jobs WHERE id >= ? AND id < ? ORDER BY id", ids.begin, ids.end);
        jobs_.extract({ids.begin, job ? *job + 1 : ids.end});
        if (!job) continue;
        if (may_delete(journal, *job)) {
            journal.sql().run("INSERT OR IGNORE INTO forgetting (job) VALUES (?)", *job);
            ++count_;
        }
        return true;
    }
    return false;
}

bool is_being_forgotten(Journal& journal, JobId job) {
    return journal.sql().value<JobId>("SELECT job FROM forgetting WHERE job = ?", job).has_value();
}

}  // namespace pilot
