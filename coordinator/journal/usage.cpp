#include "coordinator/journal/usage.h"

#include <algorithm>

#include "common/text.h"
#include "coordinator/journal/conversions.h"
#include "coordinator/journal/internal/attempt_history.h"
#include "coordinator/journal/pilot_state.h"
#include "coordinator/journal/read/holders.h"
#include "coordinator/journal/read/output_pages.h"
#include "coordinator/journal/read/task_inputs.h"
#include "coordinator/journal/read/task_rows.h"
#include "proto/journal.pb.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr int kAttemptsPerPage = 20'000;
constexpr std::size_t kFailureBytesPerPage = 4 * kMiB;

constexpr std::size_t kMaxCommandBytes = 1000;

/// Returns each node of an attempt, and what it held there.
std::vector<core::Gang::Part> parts_of(Journal& journal, Footprints& footprints,
                                       const StoredAttempt& attempt) {
    if (!attempt.is_subjob) {
        return {{.node = attempt.node,
                 .ranks = 1,
                 .booked = footprints.of(attempt.task(), attempt.number, attempt.node)}};
    }
    const auto [gang] =
        attempt.state == wire::RUNNING
            ? journal.sql().row<std::string>(
                  "SELECT gang FROM gangs WHERE job = ? AND position = ?", attempt.job,
                  attempt.position)
            : journal.sql().row<std::string>("SELECT gang FROM past_gangs WHERE sequence = ?",
                                             attempt.sequence);
    return gang_of(parse_stored<wire::Gang>(gang)).parts;
}

double cards_in(const Resources& resources) { return static_cast<double>(resources.gpus) / kUnit; }

void add_stretch(wire::History& history, NodeId node, double from, double to, double workers,
                 double gpus) {
    history.add_node(node);
    history.add_begin(from);
    history.add_end(to);
    history.add_workers(static_cast<float>(workers));
    history.add_gpus(static_cast<float>(gpus));
}

/// A job that is a list of commands is shown by its first.
std::string command_for_report(Journal& journal, JobId job, const wire::JobSpec& spec) {
    if (!spec.argv().empty())
        return shell_join(std::vector(spec.argv().begin(), spec.argv().end()))
            .substr(0, kMaxCommandBytes);
    const auto [lines] = journal.sql().row<std::string>(
        "SELECT substr(lines, 1, ?) FROM specs WHERE job = ?", kMaxCommandBytes, job);
    return lines.substr(0, lines.find('\0'));
}

/// Enters attempts into one page of history, by node and by job.
class UsePage {
public:
    UsePage(Journal& journal, wire::History& history) : journal_(journal), history_(history) {}

    void add(const StoredAttempt& attempt, double end) {
        const double seconds = std::max(0.0, end - attempt.started);
        double cores = 0;
        double gpus = 0;
        std::uint32_t ranks = 0;
        for (const core::Gang::Part& part : parts_of(journal_, footprints_, attempt)) {
            const auto workers = static_cast<double>(part.booked.workers);
            add_stretch(history_, part.node, attempt.started, end, workers, cards_in(part.booked));
            const Capacity& node = footprints_.capacity_of(part.node);
            cores += workers * static_cast<double>(node.cores) /
                     static_cast<double>(std::max<std::uint64_t>(node.total.workers, 1));
            gpus += cards_in(part.booked);
            ranks += part.ranks;
        }
        wire::History::Job* const job = row_of(attempt.job);
        if (job == nullptr) return;
        job->set_core_seconds(job->core_seconds() + (cores * seconds));
        job->set_gpu_seconds(job->gpu_seconds() + (gpus * seconds));
        if (attempt.ended > 0 && attempt.state != wire::SUCCEEDED)
            job->set_longest_unsuccessful_seconds(
                std::max(job->longest_unsuccessful_seconds(), seconds));
        // An attempt that runs, or was lost with its worker, has not been measured.
        if (attempt.max_rss_bytes == 0) return;
        job->set_cpu_seconds(job->cpu_seconds() + attempt.cpu_seconds);
        job->set_measured_core_seconds(job->measured_core_seconds() + (cores * seconds));
        job->set_peak_memory(std::max(job->peak_memory(), attempt.max_rss_bytes));
        if (attempt.state == wire::FAILED) add_failure(attempt, *job);
        if (attempt.state != wire::SUCCEEDED || seconds == 0) return;
        job->set_longest_seconds(std::max(job->longest_seconds(), seconds));
        job->set_busiest_cores(
            std::max(job->busiest_cores(), attempt.cpu_seconds / seconds / ranks));
    }

private:
    void add_failure(const StoredAttempt& attempt, wire::History::Job& job) {
        const Footprints::Terms had = footprints_.terms_of(attempt.task(), attempt.number);
        if (attempt.interruption == wire::Outcome::TIME_LIMIT && job.time_limit_seconds() > 0 &&
            had.time_limit_seconds >= job.time_limit_seconds())
            job.set_timed_out(job.timed_out() + 1);
        if (attempt.interruption == wire::Outcome::OUT_OF_MEMORY &&
            had.shape.memory >= job.shape().memory())
            job.set_out_of_memory(job.out_of_memory() + 1);
    }

    /// Returns null for a job that is being forgotten, and for one of calls.
    wire::History::Job* row_of(JobId id) {
        const auto [known, is_new] = rows_.try_emplace(id);
        if (is_new) known->second = add_row(id);
        return known->second;
    }

    wire::History::Job* add_row(JobId id) {
        struct Stored {
            std::string name;
            std::string spec;
            std::uint64_t raised_memory;
            std::uint64_t waiting;
            std::uint64_t running;
            std::uint64_t succeeded;
            std::uint64_t failed;
            std::uint64_t cancelled;
        };
        const auto stored = journal_.sql().first_row<Stored>(
            R"sql(SELECT name, spec, coalesce(memory, 0), waiting, running, succeeded, failed, cancelled
                  FROM specs JOIN jobs ON id = job LEFT JOIN raised_memory USING (job)
                  WHERE job = ?)sql",
            id);
        if (!stored) return nullptr;
        const auto spec = parse_stored<wire::JobSpec>(stored->spec);
        if (spec.kind() == wire::JobSpec::CALL) return nullptr;
        wire::History::Job& row = *history_.add_jobs();
        row.set_id(id);
        row.set_name(stored->name);
        row.set_command(command_for_report(journal_, id, spec));
        *row.mutable_shape() = spec.shape();
        row.set_time_limit_seconds(spec.time_limit_seconds());
        row.set_raised_memory(stored->raised_memory);
        wire::Counts& counts = *row.mutable_counts();
        counts.set_waiting(stored->waiting);
        counts.set_running(stored->running);
        counts.set_succeeded(stored->succeeded);
        counts.set_failed(stored->failed);
        counts.set_cancelled(stored->cancelled);
        return &row;
    }

    Journal& journal_;
    wire::History& history_;
    Footprints footprints_{journal_};
    std::unordered_map<JobId, wire::History::Job*> rows_;
};

/// An attempt whose end was not reported counts as ending when its node was last seen.
double end_of(Journal& journal, NodeId node, double ended) {
    if (ended > 0) return ended;
    return journal.sql().value<double>("SELECT gone FROM nodes WHERE id = ?", node).value_or(0);
}

/// Enters failed attempts into one page of history, with all that the client groups them by.
class FailurePage {
public:
    FailurePage(Journal& journal, wire::History& history) : journal_(journal), history_(history) {}

    bool is_full() const { return bytes_ > kFailureBytesPerPage; }

    void add(const StoredAttempt& attempt) {
        TaskInputs& inputs = inputs_of(attempt.job);
        wire::History::Failure* alone = nullptr;
        const std::optional<std::string> all_said =
            inputs.writes_files() ? std::nullopt : all_said_by(attempt);
        wire::History::Failure*& failure = all_said ? alike_[*all_said] : alone;
        if (failure == nullptr) {
            failure = history_.add_failures();
            wire::TaskRow& row = *failure->mutable_example();
            row.set_job(attempt.job);
            row.set_task(journal_.numbering(attempt.job).number_at(attempt.position));
            read_attempt(journal_, attempt.task(), attempt.number, row);
            inputs.add_input(attempt.position, row);
            if (inputs.writes_files()) inputs.add_command(attempt.position, row);
            add_output_tails(journal_, attempt.task(), row);
            bytes_ += row.ByteSizeLong();
        }
        failure->set_count(failure->count() + 1);
    }

private:
    TaskInputs& inputs_of(JobId job) {
        if (!inputs_) inputs_.emplace(journal_, job);
        if (inputs_->job() != job) inputs_->move_to(job);
        return *inputs_;
    }

    /// Returns the attempt's status and stderr without their digits, unless it has written more
    /// than its row holds. A million failures that differ no more than that need not all be sent.
    std::optional<std::string> all_said_by(const StoredAttempt& attempt) {
        const auto [written] = journal_.sql().row<std::uint64_t>(
            "SELECT total(size) FROM output WHERE job = ? AND position = ? AND attempt = ?",
            attempt.job, attempt.position, attempt.number);
        if (written > attempt.stderr_tail.size()) return std::nullopt;
        std::string words = attempt.reason + "\n" + attempt.stderr_tail;
        std::erase_if(words, [](char letter) { return letter >= '0' && letter <= '9'; });
        return fmt::format("{} {} {} {}", static_cast<int>(attempt.interruption),
                           attempt.exit_code.value_or(0), attempt.signal.value_or(0), words);
    }

    Journal& journal_;
    wire::History& history_;
    std::map<std::string, wire::History::Failure*> alike_;
    std::optional<TaskInputs> inputs_;
    std::size_t bytes_ = 0;
};

void add_nodes(Journal& journal, wire::History& history) {
    struct Node {
        NodeId id;
        std::string name;
        std::uint32_t workers;
        std::uint32_t cores;
        double joined;
        double gone;
        std::string hello;
    };
    for (const Node& stored : journal.sql().rows<Node>(
             "SELECT id, name, workers, cores, joined, gone, hello FROM nodes")) {
        wire::History::Node& node = *history.add_nodes();
        node.set_id(stored.id);
        node.set_name(stored.name);
        node.set_workers(stored.workers);
        node.set_cores(stored.cores);
        node.set_joined(stored.joined);
        node.set_gone(stored.gone);
        node.set_gpus(parse_stored<wire::Hello>(stored.hello).info().gpus());
    }
    history.set_now(journal.unix_time());
    history.set_last_update(last_sign_of_life(journal));
    history.set_has_forgotten_jobs(
        journal.sql().value<NodeId>("SELECT node FROM forgotten_use").has_value());
    for (const auto [node, from, to, workers, gpus] :
         journal.sql().rows<NodeId, double, double, double, double>(
             R"sql(SELECT node, first, last, worker_seconds, coalesce(gpu_seconds, 0)
                   FROM forgotten_use LEFT JOIN forgotten_gpu_use USING (node, minute)
                   WHERE last > first)sql"))
        add_stretch(history, node, from, to, workers / (to - from), gpus / (to - from));
}

void add_running(Journal& journal, UsePage& page) {
    for (const auto& [job, position, attempt, node, started, is_subjob] :
         journal.sql().rows<JobId, Position, std::uint32_t, NodeId, double, bool>(
             R"sql(SELECT job, position, attempt, node, min(started), gang IS NOT NULL FROM running
                   LEFT JOIN gangs USING (job, position)
                   GROUP BY job, position)sql")) {
        page.add({.job = job,
                  .position = position,
                  .number = attempt,
                  .state = wire::RUNNING,
                  .node = node,
                  .started = started,
                  .is_subjob = is_subjob},
                 journal.unix_time());
    }
}

}  // namespace

void read_usage(Journal& journal, const wire::Cursor& cursor, wire::Reply& reply) {
    wire::History& history = *reply.mutable_history();
    if (cursor.sequence() == 0) add_nodes(journal, history);
    Range page{cursor.sequence() + 1, cursor.sequence() + 1};
    UsePage use(journal, history);
    FailurePage failures(journal, history);
    AttemptHistory attempts(journal, page.begin);
    for (int count = 0; count < kAttemptsPerPage && !failures.is_full(); ++count) {
        const StoredAttempt* const next = attempts.next();
        if (next == nullptr) break;
        const StoredAttempt& attempt = *next;
        page.end = attempt.sequence + 1;
        if (attempt.state != wire::SUCCEEDED && attempt.state != wire::CANCELLED)
            failures.add(attempt);
        if (attempt.started == 0) continue;
        if (attempt.ended > 0)
            history.add_durations(static_cast<float>(attempt.ended - attempt.started));
        use.add(attempt, end_of(journal, attempt.node, attempt.ended));
    }
    if (page.empty()) return add_running(journal, use);
    reply.mutable_next()->set_sequence(page.end - 1);
}

void remember_usage_of(Journal& journal, JobId job, std::uint64_t first) {
    struct Use {
        double first = 0;
        double last = 0;
        double worker_seconds = 0;
        double gpu_seconds = 0;
    };
    std::map<std::pair<NodeId, std::int64_t>, Use> uses;
    Footprints footprints(journal);
    AttemptHistory history(journal, first, job);
    while (const StoredAttempt* const attempt = history.next()) {
        const double from = attempt->started;
        if (from == 0) continue;
        const double to = std::max(from, end_of(journal, attempt->node, attempt->ended));
        for (const core::Gang::Part& part : parts_of(journal, footprints, *attempt)) {
            Use& use =
                uses.try_emplace({part.node, static_cast<std::int64_t>(from / 60)}, Use{from, to})
                    .first->second;
            use.first = std::min(use.first, from);
            use.last = std::max(use.last, to);
            use.worker_seconds += static_cast<double>(part.booked.workers) * (to - from);
            use.gpu_seconds += cards_in(part.booked) * (to - from);
        }
    }
    for (const auto& [place, use] : uses) {
        journal.sql().run(
            R"sql(INSERT INTO forgotten_use (node, minute, first, last, worker_seconds)
                  VALUES (?1, ?2, ?3, ?4, ?5)
                  ON CONFLICT
                      DO UPDATE SET first = min(first, ?3), last = max(last, ?4),
                      worker_seconds = worker_seconds + ?5)sql",
            place.first, place.second, use.first, use.last, use.worker_seconds);
        if (use.gpu_seconds == 0) continue;
        journal.sql().run(
            R"sql(INSERT INTO forgotten_gpu_use (node, minute, gpu_seconds) VALUES (?1, ?2, ?3)
                  ON CONFLICT DO UPDATE SET gpu_seconds = gpu_seconds + ?3)sql",
            place.first, place.second, use.gpu_seconds);
    }
    journal.sql().run(
        R"sql(DELETE FROM past_gangs
              WHERE sequence IN (
                  SELECT sequence FROM attempts INDEXED BY attempts_by_job
                  WHERE job = ? AND sequence >= ?))sql",
        job, first);
}

}  // namespace pilot
