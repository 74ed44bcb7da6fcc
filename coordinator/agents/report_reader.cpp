#include "coordinator/agents/report_reader.h"

#include "coordinator/journal/conversions.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// The reserve of a full disk stores at most this many results, and none that has output.
constexpr std::size_t kMaxResultsOnFullDisk = 1000;

}  // namespace

std::size_t ReportReader::read_batch() {
    std::size_t weight = 0;
    for (; has_unread() && weight < CommitPipeline::kCommitWeight; unread_.pop_front()) {
        auto& [id, report] = unread_.front();
        weight += read(id, std::move(report));
    }
    return weight;
}

void ReportReader::read_all_of(NodeId id) {
    for (auto& [sender, report] : unread_) {
        if (sender == id) read(id, std::move(report));
    }
    std::erase_if(unread_, [&](const auto& entry) { return entry.first == id; });
}

void ReportReader::set_disk_full(bool is_full) {
    is_disk_full_ = is_full;
    results_on_full_disk_ = 0;
}

void ReportReader::tick(Time now) {
    // A node whose reports are still to be read has not fallen silent.
    for (const auto& [id, report] : unread_) {
        if (dispatcher_.has_node(id)) dispatcher_.node_seen(id, now);
    }
    // Deferred reports get another try: there may be room, or their tasks may have been cancelled.
    for (auto& [id, reports] : deferred_) {
        for (; !reports.empty(); reports.pop_back())
            unread_.emplace_front(id, std::move(reports.back()));
    }
    deferred_.clear();
}

std::size_t ReportReader::read(NodeId id, std::string bytes) {
    if (!dispatcher_.has_node(id)) return 0;
    google::protobuf::Arena arena(arena_.data(), arena_.size());
    wire::Report& report = *wire::Report::default_instance().New(&arena);
    if (!report.ParseFromString(bytes)) {
        dispatcher_.node_gone(id, "its node sent a report that cannot be read");
        return 0;
    }
    const std::size_t weight = CommitPipeline::weight_of(report);
    if (deferred_.contains(id) || (is_disk_full_ && !charge_reserve(id, report))) {
        deferred_[id].push_back(std::move(bytes));
    } else if (sessions_.acknowledge(id, report)) {
        apply(id, report);
    }
    return weight;
}

bool ReportReader::charge_reserve(NodeId id, const wire::Report& report) {
    const auto is_wanted = [&](const auto& part) {
        return dispatcher_.wants_output(id, task_of(part.id()), part.id().attempt());
    };
    const auto results = static_cast<std::size_t>(std::ranges::count_if(report.ended(), is_wanted));
    if (std::ranges::any_of(report.output(), is_wanted) ||
        results_on_full_disk_ + results > kMaxResultsOnFullDisk)
        return false;
    results_on_full_disk_ += results;
    return true;
}

void ReportReader::apply(NodeId id, wire::Report& report) {
    for (const wire::Started& started : report.started()) {
        dispatcher_.started(
            id, task_of(started.id()), started.id().attempt(),
            {.worker = started.worker(),
             .rank = started.has_rank() ? std::optional(started.rank()) : std::nullopt,
             .pid = started.pid(),
             .started = started.time(),
             .workers = {started.workers().begin(), started.workers().end()},
             .gpus = {started.gpus().begin(), started.gpus().end()}});
    }
    for (const wire::Bound& bound : report.bound()) {
        dispatcher_.bound(id, task_of(bound.id()), bound.id().attempt(),
                          {bound.workers().begin(), bound.workers().end()},
                          {bound.gpus().begin(), bound.gpus().end()});
    }
    for (const wire::AttemptId& faulted : report.faulted())
        dispatcher_.faulted(id, task_of(faulted), faulted.attempt());
    for (wire::Output& piece : *report.mutable_output()) {
        if (!dispatcher_.wants_output(id, task_of(piece.id()), piece.id().attempt())) continue;
        // A message cannot be moved out of an arena, but its text can.
        std::string data = std::exchange(*piece.mutable_data(), {});
        progress_.output.emplace_back(piece).set_data(std::move(data));
    }
    for (const wire::Ended& ended : report.ended()) {
        dispatcher_.ended(id, task_of(ended.id()), ended.id().attempt(),
                          outcome_of(ended.outcome()), {ended.loaded_mpi(), ended.contacted_us()});
        fences_.part_ended(task_of(ended.id()));
    }
    for (const wire::TaskRange& tasks : report.returned())
        dispatcher_.returned(id, tasks.job(), range_of(tasks));
    if (report.has_cards())
        dispatcher_.set_cards(id, {report.cards().free().begin(), report.cards().free().end()});
    if (report.has_lending()) {
        const wire::Report::Lending& lending = report.lending();
        dispatcher_.set_lending(id, {lending.tasks(), lending.workers(), lending.depth()});
    }
    if (report.answers_revoke()) dispatcher_.revoke_answered(id);
    sessions_.apply_node_status(id, report);
}

}  // namespace pilot
