#include "coordinator/journal/read/listings.h"

#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/holds.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/jobs.h"
#include "coordinator/journal/pilot_state.h"
#include "coordinator/journal/read/holders.h"
#include "coordinator/journal/read/obstacles.h"
#include "coordinator/journal/read/task_rows.h"
#include "coordinator/journal/stored_blocks.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

using Count = std::uint64_t;

constexpr int kJobsPerPage = 5000;
constexpr int kJobsInBrief = 20;

void add_counts(Journal& journal, Range jobs, wire::Counts& counts) {
    const auto [waiting, running, succeeded, failed, cancelled] =
        journal.sql().row<Count, Count, Count, Count, Count>(
            R"sql(SELECT sum(waiting), sum(running), sum(succeeded), sum(failed), sum(cancelled)
                  FROM jobs
                  WHERE id >= ? AND id < ?)sql",
            jobs.begin, jobs.end);
    counts.set_waiting(counts.waiting() + waiting);
    counts.set_running(counts.running() + running);
    counts.set_succeeded(counts.succeeded() + succeeded);
    counts.set_failed(counts.failed() + failed);
    counts.set_cancelled(counts.cancelled() + cancelled);
    if (waiting > 0) counts.set_held(counts.held() + count_held(journal, jobs));
}

void add_count(wire::TaskState state, Count count, wire::Counts& counts) {
    switch (state) {
        case wire::WAITING:
            return counts.set_waiting(counts.waiting() + count);
        case wire::RUNNING:
            return counts.set_running(counts.running() + count);
        case wire::SUCCEEDED:
            return counts.set_succeeded(counts.succeeded() + count);
        case wire::FAILED:
            return counts.set_failed(counts.failed() + count);
        default:
            return counts.set_cancelled(counts.cancelled() + count);
    }
}

void add_counts(Journal& journal, const Slice& slice, wire::Counts& counts) {
    RangeSet ended;
    ended.insert(slice.tasks);
    for (const Span& span : spans_within(journal.sql(), slice.job, slice.tasks)) {
        ended.extract(span.tasks);
        const auto [running] = journal.sql().row<Count>(
            R"sql(SELECT count(DISTINCT position) FROM running
                  WHERE job = ? AND position >= ? AND position < ?)sql",
            slice.job, span.tasks.begin, span.tasks.end);
        add_count(wire::RUNNING, running, counts);
        add_count(span.kind == Span::Kind::kCancelled ? wire::CANCELLED : wire::WAITING,
                  span.tasks.size() - running, counts);
    }
    counts.set_held(counts.held() + count_held(journal, slice.job, slice.tasks));
    // Reading the attempts of a long range would keep other work waiting.
    if (journal.sql().value<JobId>("SELECT id FROM jobs WHERE id = ? AND failed + cancelled = 0",
                                   slice.job))
        return add_count(wire::SUCCEEDED, ended.size(), counts);
    // A task that has ended and has no row in `attempts` is a packed success.
    Count packed = ended.size();
    for (const Range& tasks : ended.ranges()) {
        // Beside max(), SQLite takes a bare column from the row that has the maximum.
        for (const auto [state, count] : journal.sql().rows<wire::TaskState, Count>(
                 R"sql(SELECT state, count(*) FROM (
                           SELECT state, max(attempt) FROM attempts
                           WHERE job = ? AND position >= ? AND position < ? GROUP BY position)
                       GROUP BY state)sql",
                 slice.job, tasks.begin, tasks.end)) {
            add_count(state, count, counts);
            packed -= count;
        }
    }
    add_count(wire::SUCCEEDED, packed, counts);
}

struct ListedJob {
    JobId id;
    std::string name;
    Count waiting;
    Count running;
    Count succeeded;
    Count failed;
    Count cancelled;
    std::uint64_t raised_memory;
    std::uint64_t first_serial;
    Count tasks_with_leftovers;
    /// It is read only if tasks wait.
    std::string spec;
};

constexpr const char* kListedJobs = R"sql(
    SELECT id, name, waiting, running, succeeded, failed, cancelled,
        (SELECT memory FROM raised_memory WHERE job = id),
        (SELECT first FROM serials WHERE job = id),
        iif(EXISTS (SELECT 1 FROM leftovers WHERE job = id),
            (SELECT count(DISTINCT position) FROM leftovers WHERE job = id), 0),
        iif(waiting > 0, (SELECT spec FROM specs WHERE job = id), NULL)
    FROM jobs
    WHERE id >= ? AND id < ? ORDER BY id)sql";

/// Fills in the rows of a page of jobs.
class JobDescriber {
public:
    explicit JobDescriber(Journal& journal) : journal_(journal), feasibility_(journal) {}

    void describe(const ListedJob& job, wire::JobRow& row) {
        row.set_id(job.id);
        row.set_name(job.name);
        row.set_raised_memory(job.raised_memory);
        row.set_first_serial(job.first_serial);
        row.set_tasks_with_leftovers(job.tasks_with_leftovers);
        wire::Counts& counts = *row.mutable_counts();
        counts.set_waiting(job.waiting);
        counts.set_running(job.running);
        counts.set_succeeded(job.succeeded);
        counts.set_failed(job.failed);
        counts.set_cancelled(job.cancelled);
        if (job.waiting + job.running > 0)
            row.set_remark(remark_on_evictions(journal_, Range::of(job.id)));
        if (job.waiting > 0) describe_wait(job, row);
    }

private:
    void describe_wait(const ListedJob& job, wire::JobRow& row) {
        row.mutable_counts()->set_held(count_held(journal_, Range::of(job.id)));
        if (!spec_.ParseFromString(job.spec))
            throw StorageError(fmt::format("the journal's copy of job {} is damaged", job.id));
        const Obstacle obstacle = job.raised_memory > 0 ? feasibility_.obstacle_to(job.id, spec_)
                                                        : feasibility_.obstacle_to(spec_);
        set_obstacle(row, obstacle.reason);
        if (const auto awaited = first_awaited(journal_, job.id, spec_))
            row.set_awaits(awaited->name);
        row.set_priority(spec_.priority());
        *row.mutable_shape() = spec_.shape();
    }

    Journal& journal_;
    Feasibility feasibility_;
    /// It is reused for each job, since that makes parsing much quicker.
    wire::JobSpec spec_;
};

}  // namespace

wire::Counts count_job(Journal& journal, JobId job) {
    wire::Counts counts;
    add_counts(journal, Range::of(job), counts);
    return counts;
}

wire::Counts count_tasks(Journal& journal, const Selection& selection) {
    wire::Counts counts;
    for (const Range& jobs : selection.jobs.ranges()) add_counts(journal, jobs, counts);
    for (const auto [job, failed, cancelled] : journal.sql().rows<JobId, Count, Count>(
             "SELECT job, failed, cancelled FROM forgotten_counts WHERE sequence > ?",
             selection.since)) {
        if (!selection.jobs.contains(job)) continue;
        counts.set_failed(counts.failed() + failed);
        counts.set_cancelled(counts.cancelled() + cancelled);
    }
    for (const Slice& slice : selection.slices()) add_counts(journal, slice, counts);
    return counts;
}

RangeSet choose_brief_list(Journal& journal, wire::Reply& reply) {
    RangeSet jobs;
    for (const char* const sql : {R"sql(SELECT id FROM jobs INDEXED BY unfinished_jobs
                                        WHERE waiting + running > 0 AND id < ?
                                        ORDER BY id LIMIT ?)sql",
                                  "SELECT id FROM jobs WHERE id < ? ORDER BY id DESC LIMIT ?"}) {
        for (const auto [id] : journal.sql().rows<JobId>(sql, kJobIdLimit, kJobsInBrief))
            jobs.insert(Range::of(id));
    }
    const auto [all] = journal.sql().row<Count>(
        "SELECT (SELECT count(*) FROM jobs) - (SELECT count(*) FROM jobs WHERE id >= ?)",
        kJobIdLimit);
    reply.set_unlisted_jobs(all - jobs.size());
    return jobs;
}

RangeSet choose_unfinished(Journal& journal, const RangeSet& jobs, JobId from) {
    RangeSet chosen;
    for (const Range& ids : jobs.within({from, Range::everything().end})) {
        for (const auto [id] : journal.sql().rows<JobId>(
                 R"sql(SELECT id FROM jobs INDEXED BY unfinished_jobs
                       WHERE waiting + running > 0 AND id >= ? AND id < ? ORDER BY id)sql",
                 ids.begin, ids.end)) {
            chosen.insert(Range::of(id));
            if (chosen.size() > kJobsPerPage) return chosen;
        }
    }
    return chosen;
}

void list_jobs(Journal& journal, const RangeSet& jobs, JobId from, wire::Reply& reply) {
    JobDescriber describer(journal);
    for (const Range& ids : jobs.within({from, Range::everything().end})) {
        for (const ListedJob& job :
             journal.sql().rows<ListedJob>(kListedJobs, ids.begin, ids.end)) {
            if (reply.jobs_size() == kJobsPerPage) {
                reply.mutable_next()->set_job(job.id);
                return;
            }
            describer.describe(job, *reply.add_jobs());
        }
    }
}

void list_blocks(Journal& journal, Range ids, wire::Reply& reply) {
    struct Block {
        BlockId id;
        std::string site;
        std::string scheduler_id;
        wire::BlockRow::State state;
        std::string reason_code;
        std::string reason;
        std::uint32_t nodes;
        std::uint32_t nodes_up;
        std::uint32_t workers;
        std::uint32_t cores;
        bool oversubscribed;
    };
    for (const Block& block : journal.sql().rows<Block>(
             R"sql(SELECT blocks.id, site, scheduler_id, state,
                       (SELECT code FROM block_reasons WHERE block = blocks.id), reason, nodes,
                       count(block), sum(workers), sum(cores), max(workers > cores)
                   FROM blocks
                   LEFT JOIN nodes ON block = blocks.id AND gone IS NULL
                   WHERE blocks.id >= ? AND blocks.id < ? GROUP BY blocks.id)sql",
             ids.begin, ids.end)) {
        wire::BlockRow& row = *reply.add_blocks();
        row.set_id(block.id);
        row.set_site(block.site);
        row.set_scheduler_id(block.scheduler_id);
        row.set_state(block.state);
        set_reason(row, stored_reason(block.reason_code, block.reason));
        row.set_nodes(block.nodes);
        row.set_nodes_up(block.nodes_up);
        row.set_workers(block.workers);
        row.set_cores(block.cores);
        row.set_oversubscribed(block.oversubscribed);
        const auto set_aside = journal.sql().value<std::string>(
            R"sql(SELECT group_concat(name, ',') FROM nodes WHERE block = ?
                  AND gone IS NULL AND is_aside)sql",
            block.id);
        row.set_set_aside(set_aside.value_or(""));
    }
}

void list_origins(Journal& journal, wire::Reply& reply) {
    for (const auto& [spec, is_live] :
         journal.sql().rows<std::string, bool>(R"sql(SELECT spec, state < ?1 FROM blocks
                                                     WHERE state < ?1 OR id = (
                                                         SELECT max(id) FROM blocks)
                                                     UNION ALL SELECT spec, 1 FROM pools)sql",
                                               wire::BlockRow::ENDED)) {
        wire::Reply::Origin& origin = *reply.add_origins();
        *origin.mutable_spec() = parse_stored<wire::BlockSpec>(spec);
        origin.mutable_spec()->clear_environment();
        origin.mutable_spec()->clear_remote_install();
        origin.set_is_live(is_live);
    }
}

void list_nodes(Journal& journal, wire::Reply& reply) {
    std::map<NodeId, wire::NodeRow*> rows;
    for (const auto& [id, block, hello] : journal.sql().rows<NodeId, BlockId, std::string>(
             R"sql(SELECT id, block, hello FROM nodes WHERE gone IS NULL
                   ORDER BY block, length(name), name)sql")) {
        wire::NodeRow& row = *reply.add_nodes();
        rows[id] = &row;
        row.set_block(block);
        *row.mutable_info() = parse_stored<wire::Hello>(hello).info();
    }
    list_holders(journal, rows);
}

void list_processes(Journal& journal, const Selection& selection, wire::Reply& reply) {
    struct Process {
        JobId job;
        Position position;
        std::int64_t rank;
        std::string node;
        std::int32_t pid;
    };
    for (const Process& process : journal.sql().rows<Process>(
             R"sql(SELECT job, position, rank, nodes.name, pid FROM running
                   JOIN nodes ON nodes.id = node
                   WHERE pid != 0 ORDER BY job, position, rank)sql")) {
        if (!selection.contains({process.job, process.position})) continue;
        wire::ProcessRow& row = *reply.add_processes();
        row.set_job(process.job);
        row.set_task(journal.numbering(process.job).number_at(process.position));
        if (process.rank >= 0) row.set_rank(static_cast<std::uint32_t>(process.rank));
        row.set_node(process.node);
        row.set_pid(process.pid);
    }
}

void list_limits(Journal& journal, wire::Reply& reply) {
    for (const auto& [name, total] : load_limits(journal)) {
        wire::LimitRow& row = *reply.add_limits();
        row.set_name(name);
        row.set_total(total);
    }
}

void list_pools(Journal& journal, wire::Reply& reply) {
    struct Pool {
        PoolId id;
        std::string site;
        wire::PoolRow::State state;
        std::uint64_t submitted;
        std::string reason_code;
        std::string reason;
    };
    for (const Pool& pool :
         journal.sql().rows<Pool>(R"sql(SELECT id, site, state, submitted, code, reason FROM pools
                   LEFT JOIN pool_reasons ON pool = id)sql")) {
        wire::PoolRow& row = *reply.add_pools();
        row.set_id(pool.id);
        row.set_site(pool.site);
        row.set_state(pool.state);
        row.set_submitted(pool.submitted);
        set_reason(row, stored_reason(pool.reason_code, pool.reason));
    }
}

}  // namespace pilot
