#include "coordinator/journal/reports.h"

#include <algorithm>

#include "common/error.h"
#include "coordinator/core/model.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/events.h"
#include "coordinator/journal/history.h"
#include "coordinator/journal/obstacles.h"
#include "coordinator/journal/output_pages.h"
#include "coordinator/journal/task_rows.h"
#include "proto/journal.pb.h"

namespace pilot {
namespace {

using Count = std::uint64_t;
using Request = wire::Request;

constexpr int kJobsPerPage = 5000;
constexpr int kJobsInBrief = 20;

void add_counts(Journal& journal, Range jobs, wire::Counts& counts) {
    const auto [waiting, running, succeeded, failed, cancelled] =
        journal.row<Count, Count, Count, Count, Count>(
            "SELECT sum(waiting), sum(running), sum(succeeded), sum(failed), sum(cancelled) FROM "
            "jobs WHERE id >= ? AND id < ?",
            jobs.begin, jobs.end);
    counts.set_waiting(counts.waiting() + waiting);
    counts.set_running(counts.running() + running);
    counts.set_succeeded(counts.succeeded() + succeeded);
    counts.set_failed(counts.failed() + failed);
    counts.set_cancelled(counts.cancelled() + cancelled);
}

wire::Counts count_tasks(Journal& journal, const Selection& selection) {
    wire::Counts counts;
    for (const Range& jobs : selection.jobs.ranges()) add_counts(journal, jobs, counts);
    for (const TaskId& task : selection.tasks) {
        switch (task_row(journal, task).state()) {
            case wire::WAITING:
                counts.set_waiting(counts.waiting() + 1);
                break;
            case wire::RUNNING:
                counts.set_running(counts.running() + 1);
                break;
            case wire::SUCCEEDED:
                counts.set_succeeded(counts.succeeded() + 1);
                break;
            case wire::FAILED:
                counts.set_failed(counts.failed() + 1);
                break;
            default:
                counts.set_cancelled(counts.cancelled() + 1);
                break;
        }
    }
    return counts;
}

bool has_unfinished(Journal& journal, const Selection& selection) {
    const auto job_is_unfinished = [&](const Range& jobs) {
        return journal
            .value<JobId>(
                "SELECT id FROM jobs INDEXED BY unfinished_jobs WHERE waiting + running > 0 AND id "
                ">= ? AND id < ?",
                jobs.begin, jobs.end)
            .has_value();
    };
    const auto task_is_unfinished = [&](const TaskId& task) {
        return first_unfinished(journal, task) == task.position;
    };
    return std::ranges::any_of(selection.jobs.ranges(), job_is_unfinished) ||
           std::ranges::any_of(selection.tasks, task_is_unfinished);
}

RangeSet choose_brief_list(Journal& journal, wire::Reply& reply) {
    RangeSet jobs;
    for (const char* const sql :
         {"SELECT id FROM jobs INDEXED BY unfinished_jobs WHERE waiting + running > 0 AND id < ? "
          "ORDER BY id LIMIT ?",
          "SELECT id FROM jobs WHERE id < ? ORDER BY id DESC LIMIT ?"}) {
        for (const auto [id] : journal.rows<JobId>(sql, kFirstGuestJob, kJobsInBrief))
            jobs.insert(Range::of(id));
    }
    const auto [all] = journal.row<Count>(
        "SELECT (SELECT count(*) FROM jobs) - (SELECT count(*) FROM jobs WHERE id >= ?)",
        kFirstGuestJob);
    reply.set_unlisted_jobs(all - jobs.size());
    return jobs;
}

void list_jobs(Journal& journal, const RangeSet& jobs, JobId from, wire::Reply& reply) {
    Prospects prospects(journal);
    for (const Range& ids : jobs.within({from, Range::everything().end})) {
        for (const auto& [id, name] : journal.rows<JobId, std::string>(
                 "SELECT id, name FROM jobs WHERE id >= ? AND id < ? ORDER BY id", ids.begin,
                 ids.end)) {
            if (reply.jobs_size() == kJobsPerPage) {
                reply.mutable_next()->set_job(id);
                return;
            }
            wire::JobRow& row = *reply.add_jobs();
            row.set_id(id);
            row.set_name(name);
            add_counts(journal, Range::of(id), *row.mutable_counts());
            if (row.counts().waiting() == 0) continue;
            const wire::JobSpec spec = spec_of(journal, id);
            row.set_obstacle(prospects.obstacle_to(spec));
            row.set_awaits(first_awaited(journal, spec));
            row.set_priority(spec.priority());
            *row.mutable_shape() = spec.shape();
        }
    }
}

void list_blocks(Journal& journal, Range ids, wire::Reply& reply) {
    using Size = std::uint32_t;
    for (const auto& [id, site, scheduler_id, state, reason, nodes, nodes_up, workers, cores,
                      oversubscribed] :
         journal.rows<BlockId, std::string, std::string, wire::BlockRow::State, std::string, Size,
                      Size, Size, Size, bool>(
             "SELECT blocks.id, site, scheduler_id, state, reason, nodes, count(block), "
             "sum(workers), sum(cores), "
             "max(workers > cores) FROM blocks LEFT JOIN nodes ON block = blocks.id AND gone IS "
             "NULL "
             "WHERE blocks.id >= ? AND blocks.id < ? GROUP BY blocks.id",
             ids.begin, ids.end)) {
        wire::BlockRow& row = *reply.add_blocks();
        row.set_id(id);
        row.set_site(site);
        row.set_scheduler_id(scheduler_id);
        row.set_state(state);
        row.set_reason(reason);
        row.set_nodes(nodes);
        row.set_nodes_up(nodes_up);
        row.set_workers(workers);
        row.set_cores(cores);
        row.set_oversubscribed(oversubscribed);
        row.set_set_aside(journal
                              .value<std::string>("SELECT group_concat(name, ',') FROM nodes WHERE "
                                                  "block = ? AND gone IS NULL AND is_aside",
                                                  id)
                              .value_or(""));
    }
}

void list_nodes(Journal& journal, wire::Reply& reply) {
    std::map<NodeId, wire::NodeRow*> rows;
    for (const auto& [id, block, hello] :
         journal.rows<NodeId, BlockId, std::string>("SELECT id, block, hello FROM nodes WHERE gone "
                                                    "IS NULL ORDER BY block, length(name), name")) {
        wire::NodeRow& row = *(rows[id] = reply.add_nodes());
        row.set_block(block);
        *row.mutable_info() = parse_stored<wire::Hello>(hello).info();
    }
    for (const auto [node, worker] : journal.rows<NodeId, std::uint32_t>(
             "SELECT node, worker FROM running WHERE (job, position) NOT IN (SELECT job, position "
             "FROM gangs)")) {
        rows.at(node)->add_busy_workers(worker);
    }
    for (const auto& [stored] : journal.rows<std::string>("SELECT gang FROM gangs")) {
        const auto gang = parse_stored<wire::Gang>(stored);
        for (const wire::Gang::Part& part : gang.parts()) {
            if (!part.is_done())
                rows.at(part.node())->mutable_busy_workers()->MergeFrom(part.workers());
        }
    }
}

void list_processes(Journal& journal, const Selection& selection, wire::Reply& reply) {
    for (const auto& [job, position, rank, node, pid] :
         journal.rows<JobId, Position, std::int64_t, std::string, std::int32_t>(
             "SELECT coalesce(host_job, job), coalesce(host_position, position), rank, nodes.name, "
             "pid "
             "FROM running JOIN nodes ON nodes.id = node JOIN jobs ON jobs.id = job "
             "WHERE pid != 0 ORDER BY 1, 2, job, rank")) {
        if (!selection.jobs.contains(job) && !selection.tasks.contains({job, position})) continue;
        wire::ProcessRow& row = *reply.add_processes();
        row.set_job(job);
        row.set_task(journal.numbering(job).number_at(position));
        if (rank >= 0) row.set_rank(static_cast<std::uint32_t>(rank));
        row.set_node(node);
        row.set_pid(pid);
    }
}

// Each of these returns whether its reply holds news.

bool report_blocks(Journal& journal, const Request::Blocks& request, wire::Reply& reply) {
    list_blocks(journal, request.has_seen() ? Range::of(request.seen().id()) : Range::everything(),
                reply);
    for (const auto& [id, site, state, submitted, reason] :
         journal.rows<PoolId, std::string, wire::PoolRow::State, std::uint64_t, std::string>(
             "SELECT id, site, state, submitted, reason FROM pools")) {
        wire::PoolRow& row = *reply.add_pools();
        row.set_id(id);
        row.set_site(site);
        row.set_state(state);
        row.set_submitted(submitted);
        row.set_reason(reason);
    }
    return reply.blocks_size() != 1 ||
           reply.blocks(0).SerializeAsString() != request.seen().SerializeAsString();
}

void report_jobs(Journal& journal, const Selection& selection, const Request& request,
                 wire::Reply& reply) {
    const Request::Jobs& wishes = request.jobs();
    list_jobs(journal,
              wishes.brief() ? choose_brief_list(journal, reply) : selection.concerned_jobs(),
              request.cursor().job(), reply);
    if (request.has_cursor()) return;
    if (wishes.with_blocks()) report_blocks(journal, {}, reply);
    if (wishes.with_failures()) list_latest_failures(journal, reply);
}

bool report_progress(Journal& journal, const Selection& selection, bool may_wait,
                     wire::Reply& reply) {
    if (has_unfinished(journal, selection) && is_worth_waiting(journal, reply) && may_wait)
        return false;
    *reply.mutable_counts() = count_tasks(journal, selection);
    return true;
}

bool report_output(Journal& journal, const Selection& selection, const Request& request,
                   wire::Reply& reply) {
    return !read_output(journal, selection, request, reply) || !is_worth_waiting(journal, reply) ||
           !reply.output().empty();
}

bool report_events(Journal& journal, const Request& request, bool may_wait, wire::Reply& reply) {
    if (read_events(journal, request, reply) || !reply.events().empty()) return true;
    if (const std::uint64_t owner = request.events().owner(); owner != 0 && !may_wait) {
        wire::Reply::Owned& owned = *reply.mutable_owned();
        for (const auto [job] :
             journal.rows<JobId>("SELECT job FROM owners WHERE owner = ?", owner))
            owned.add_jobs(job);
    }
    return request.events().gives_up() && !is_worth_waiting(journal, reply);
}

bool report_results(Journal& journal, const Selection& selection, const Request& request,
                    wire::Reply& reply) {
    if (selection.jobs.size() != 1) fail("results are read from one job at a time");
    *reply.mutable_counts() = count_tasks(journal, selection);
    if (!read_results(journal, selection.jobs.front().begin, request, reply)) return true;
    if (has_unfinished(journal, selection))
        return !is_worth_waiting(journal, reply) ||
               reply.next().sequence() != request.cursor().sequence();
    reply.clear_next();
    return true;
}

}  // namespace

bool is_worth_waiting(Journal& journal, wire::Reply& reply) {
    if (journal.value<BlockId>("SELECT id FROM blocks WHERE state < ? ORDER BY id DESC",
                               core::BlockState::kEnded))
        return true;
    if (const auto pool = journal.first_row<wire::PoolRow::State, std::string, std::string>(
            "SELECT state, site, reason FROM pools ORDER BY state")) {
        const auto& [state, site, reason] = *pool;
        if (state != wire::PoolRow::ACTIVE)
            reply.set_stranded(fmt::format("site {}: {}", site, reason));
        return state == wire::PoolRow::ACTIVE;
    }
    const auto last =
        journal.first_row<BlockId, std::string>("SELECT id, reason FROM blocks ORDER BY id DESC");
    reply.set_stranded(last ? fmt::format("block {}: {}", std::get<0>(*last), std::get<1>(*last))
                            : "the pilot has never had a block");
    return false;
}

bool is_report(const Request& request) {
    return request.has_jobs() || request.has_blocks() || request.has_tasks() ||
           request.has_output() || request.has_progress() || request.has_results() ||
           request.has_nodes() || request.has_processes() || request.has_events() ||
           request.has_history();
}

std::optional<wire::Reply> report(Journal& journal, const Selection& selection,
                                  const Request& request, bool may_wait) {
    wire::Reply reply;
    reply.set_last_job(selection.last_job);
    bool has_news = true;
    switch (request.kind_case()) {
        case Request::kJobs:
            report_jobs(journal, selection, request, reply);
            break;
        case Request::kHistory:
            read_history(journal, request.cursor(), reply);
            break;
        case Request::kTasks:
            list_tasks(journal, selection, request, reply);
            break;
        case Request::kNodes:
            list_nodes(journal, reply);
            break;
        case Request::kProcesses:
            list_processes(journal, selection, reply);
            break;
        case Request::kBlocks:
            has_news = report_blocks(journal, request.blocks(), reply);
            break;
        case Request::kProgress:
            has_news = report_progress(journal, selection, may_wait, reply);
            break;
        case Request::kOutput:
            has_news = report_output(journal, selection, request, reply);
            break;
        case Request::kEvents:
            has_news = report_events(journal, request, may_wait, reply);
            return may_wait && !has_news ? std::nullopt : std::optional(std::move(reply));
        case Request::kResults:
            has_news = report_results(journal, selection, request, reply);
            break;
        default:
            fail("the coordinator does not know this kind of request");
    }
    if (may_wait && !has_news) return std::nullopt;
    const bool has_waited =
        !may_wait && (request.has_progress() || (!has_news && !request.has_blocks()));
    if (has_waited) reply.set_obstacle(first_obstacle(journal, selection));
    return reply;
}

}  // namespace pilot
