// The dispatcher's gangs, from their launch until their last part has ended.
#include "coordinator/core/dispatch/dispatcher.h"

namespace pilot::core {

const Gang* Dispatcher::gang_of(TaskId task) const {
    const auto found = gangs_.find(task);
    return found == gangs_.end() ? nullptr : &found->second.gang;
}

void Dispatcher::seated(NodeId id, TaskId task, std::uint32_t attempt,
                        std::vector<std::uint32_t> workers) {
    if (!is_live(id, task, attempt) || !gangs_.contains(task)) return;
    Gang& gang = change_gang(task);
    gang.parts[gang.part_on(id).value()].workers = std::move(workers);
}

void Dispatcher::faulted(NodeId id, TaskId task, std::uint32_t attempt,
                         std::optional<Outcome> verdict) {
    const Gang* const known = gang_of(task);
    if (known == nullptr || known->attempt != attempt || known->is_decided()) return;
    if (!verdict && !is_live(id, task, attempt)) return;
    Gang& gang = change_gang(task);
    gang.decider = gang.part_on(id);
    gang.verdict = std::move(verdict);
    abort_gang(task);
}

Gang& Dispatcher::change_gang(TaskId task) {
    changed_gangs_.insert(task);
    return gangs_.at(task).gang;
}

void Dispatcher::book(TaskId task, Gang gang, Time since) {
    for (const Gang::Part& part : gang.parts) {
        if (part.is_done) continue;
        Node& node = nodes_.at(part.node);
        node.booked = node.booked + part.booked;
        node.parts.insert(task);
        note_suspects(node, task.job, Range::of(task.position));
        ++node.grants;
        reindex(part.node);
    }
    gangs_[task] = {.gang = std::move(gang), .since = since};
}

void Dispatcher::launch(TaskId task, std::vector<Gang::Part> parts, Time now) {
    const Job& job = jobs_.at(task.job);
    dequeue(task.job, Range::of(task.position));
    effects_.records.emplace_back(record::Granted{task.job, Range::of(task.position),
                                                  parts.front().node, CancelCause::kNone});
    for (const Gang::Part& part : parts) {
        note_trial(nodes_.at(part.node), job.rules, now);
        effects_.orders.push_back({part.node, order::Launch{task}});
    }
    book(task, {.attempt = job.history.at(task.position).attempts + 1, .parts = std::move(parts)},
         now);
    changed_gangs_.insert(task);
}

void Dispatcher::abort_gang(TaskId task) {
    for (const Gang::Part& part : gangs_.at(task).gang.parts) {
        if (!part.is_done)
            effects_.orders.push_back(
                {part.node, order::Cancel{task.job, Range::of(task.position)}});
    }
}

std::uint64_t Dispatcher::cancel_gangs(JobId id, Range tasks, CancelCause cause) {
    Job& job = jobs_.at(id);
    std::uint64_t concerned = 0;
    for (const TaskId task : gangs_within(id, tasks)) {
        if (job.is_cancel_requested(task.position)) continue;
        job.cancel_requested[cause].insert(Range::of(task.position));
        effects_.records.emplace_back(record::Granted{id, Range::of(task.position),
                                                      gang_of(task)->parts.front().node, cause});
        abort_gang(task);
        ++concerned;
    }
    return concerned;
}

std::vector<TaskId> Dispatcher::gangs_within(JobId id, Range tasks) const {
    std::vector<TaskId> found;
    const TaskId end{id, tasks.end};
    for (auto gang = gangs_.lower_bound({id, tasks.begin});
         gang != gangs_.end() && gang->first < end; ++gang)
        found.push_back(gang->first);
    return found;
}

void Dispatcher::reconcile_parts(NodeId id, const std::map<JobId, RangeSet>& holdings) {
    for (const TaskId task : std::set(nodes_.at(id).parts)) {
        const auto held = holdings.find(task.job);
        const bool has_arrived = held != holdings.end() && held->second.contains(task.position);
        const bool is_aborted =
            gang_of(task)->is_decided() || jobs_.at(task.job).is_cancel_requested(task.position);
        if (!has_arrived) effects_.orders.push_back({id, order::Launch{task}});
        if (is_aborted)
            effects_.orders.push_back({id, order::Cancel{task.job, Range::of(task.position)}});
    }
}

void Dispatcher::end_part(NodeId id, TaskId task, Outcome outcome, Gang::MpiSigns signs) {
    Gang& gang = change_gang(task);
    const std::size_t part = gang.part_on(id).value();
    const bool was_decided = gang.is_decided();
    gang.end_part(part, std::move(outcome), signs, jobs_.at(task.job).rules.shape.launcher);

    Node& node = nodes_.at(id);
    node.booked = node.booked - gang.parts[part].booked;
    node.parts.erase(task);
    node.suspects.erase(task);
    reindex(id);
    if (!gang.is_over()) {
        if (gang.is_decided() && !was_decided) abort_gang(task);
        return;
    }
    const LiveGang over = std::move(gangs_.extract(task).mapped());
    changed_gangs_.erase(task);
    plain_tasks_turn_ |= over.has_overtaken;
    effects_.records.emplace_back(record::GangEnded{task});
    conclude(over.gang.answering_node(), task, over.gang.outcome(), over.gang.has_started,
             over.gang.parts);
}

}  // namespace pilot::core
