#include "coordinator/journal/read/reports.h"

#include <algorithm>

#include "common/error.h"
#include "coordinator/core/model.h"
#include "coordinator/journal/events.h"
#include "coordinator/journal/history.h"
#include "coordinator/journal/read/listings.h"
#include "coordinator/journal/read/obstacles.h"
#include "coordinator/journal/read/output_pages.h"
#include "coordinator/journal/read/task_rows.h"

namespace pilot {
namespace {

using Request = wire::Request;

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

// Each of these returns whether its reply holds news.

bool report_blocks(Journal& journal, const Request::Blocks& request, wire::Reply& reply) {
    if (request.with_origins()) list_origins(journal, reply);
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

/// For a client whose wait has brought no end: what is in the way, and whether to give up.
void explain_wait(Journal& journal, const Selection& selection, wire::Reply& reply) {
    const Obstacles obstacles = find_obstacles(journal, selection);
    reply.set_obstacle(obstacles.first);
    if (obstacles.block_all && !reply.has_stranded() && has_unfinished(journal, selection))
        reply.set_stranded(obstacles.first);
    for (const Range& jobs : selection.concerned_jobs().ranges()) {
        if (reply.remark().empty()) reply.set_remark(remark_on_evictions(journal, jobs));
    }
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
    bool has_update = true;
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
            has_update = report_blocks(journal, request.blocks(), reply);
            break;
        case Request::kProgress:
            reply.set_since(selection.since);
            has_update = report_progress(journal, selection, may_wait, reply);
            break;
        case Request::kOutput:
            has_update = report_output(journal, selection, request, reply);
            break;
        case Request::kEvents:
            has_update = report_events(journal, request, may_wait, reply);
            return may_wait && !has_update ? std::nullopt : std::optional(std::move(reply));
        case Request::kResults:
            has_update = report_results(journal, selection, request, reply);
            break;
        default:
            fail("the coordinator does not know this kind of request");
    }
    if (may_wait && !has_update) return std::nullopt;
    const bool has_waited =
        !may_wait && (request.has_progress() || (!has_update && !request.has_blocks()));
    if (has_waited) explain_wait(journal, selection, reply);
    return reply;
}

}  // namespace pilot
