#include "coordinator/core/dispatch/dispatcher.h"

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "coordinator/core/placement/bottleneck.h"

namespace pilot::core {

void Dispatcher::add(const JobSnapshot& snapshot) {
    if (const Job* const known = tables_.jobs.find(snapshot.job);
        known != nullptr && known->rules().revision < snapshot.rules.revision)
        update(*known, snapshot.rules);
    if (snapshot.waiting.empty() && snapshot.held.empty()) return;
    // A retry makes finished tasks unfinished again, so their dependents must learn of them first.
    resolve_dependencies();
    const Job& job = tables_.jobs.add(snapshot);
    if (!job.rules().shape.named.empty()) separate_limits(job);
    waivers_.add(job);
    const std::vector<Range> unsatisfiable =
        counterparts_.watch(snapshot, dependencies_.uncommitted_failures());
    for (const Range& tasks : snapshot.waiting) tables_.queues.push(job, tasks);
    restore_held(job, snapshot);
    if (!snapshot.after.empty() || snapshot.is_unsatisfiable || job.is_blocked)
        watch_dependencies(job, snapshot);
    for (const Range& tasks : unsatisfiable) cancel_waiting(job, tasks, CancelCause::kDependency);
    if (tables_.queues.count_blocked(job) < job.unfinished)
        placer_.revoke_below(job.rules().priority);
}

void Dispatcher::update(const Job& job, JobRules rules) {
    tables_.limits.separate(rules);
    waivers_.forget(job.id);
    tables_.update_rules(job, rules);
    waivers_.add(job);
    for (const NodeId node : tables_.nodes.holders_of(job.id))
        recall(tables_.nodes.at(node), job, Range::everything());
    placer_.on_job_updated(job);
}

void Dispatcher::restore_held(const Job& job, const JobSnapshot& snapshot) {
    for (OutdatedTasks former : snapshot.outdated) {
        // An update changes no named resource, and the job's own have been separated from limits.
        former.shape.named = job.rules().shape.named;
        tables_.jobs.add_outdated(job.id, std::move(former));
    }
    for (const auto& [position, gang] : snapshot.gangs) {
        tables_.nodes.book(job, position, gang.parts);
        tables_.limits.take(job, 1, gang.size());
        tables_.gangs.restore({job.id, position}, gang);
        if (gang.has_started) tables_.jobs.count_start(job.id);
    }
    for (const JobSnapshot::Held& held : snapshot.held) {
        // In older journals, tasks without ranks may be gangs too.
        RangeSet granted;
        granted.insert(held.tasks);
        const auto last_gang = snapshot.gangs.lower_bound(held.tasks.end);
        for (auto gang = snapshot.gangs.lower_bound(held.tasks.begin); gang != last_gang; ++gang)
            granted.extract(Range::of(gang->first));
        if (granted.empty()) continue;
        for (const Range& tasks : granted.ranges()) tables_.nodes.hold(held.node, job, tasks);
        tables_.limits.take(job, granted.size());
        const auto end = snapshot.running.lower_bound(held.tasks.end);
        for (auto run = snapshot.running.lower_bound(held.tasks.begin); run != end; ++run) {
            if (!granted.contains(run->first)) continue;
            tables_.nodes.start_task(held.node, {job.id, run->first}, {.started = run->second});
            tables_.jobs.count_start(job.id);
        }
    }
}

void Dispatcher::set_limit(const std::string& name, Amount total) {
    const bool is_new = !tables_.limits.all().contains(name);
    tables_.limits.set(name, total);
    if (!is_new) return;
    for (const auto& [id, job] : tables_.jobs.all()) {
        if (job.rules().shape.named.of(name) > 0) separate_limits(job);
    }
}

void Dispatcher::separate_limits(const Job& job) {
    JobRules rules = job.rules();
    if (tables_.limits.separate(rules)) tables_.change_rules(job, rules);
}

void Dispatcher::raise_memory(const Job& job, std::uint64_t memory) {
    if (memory <= job.rules().shape.memory) return;
    // Tasks that wait on nodes were granted with less.
    for (const NodeId id : tables_.nodes.holders_of(job.id)) {
        const Node& node = tables_.nodes.at(id);
        assigner_.revoke(id, node.load.held(), node.demand_of(job));
    }
    JobRules rules = job.rules();
    rules.shape.memory = memory;
    rules.memory = JobRules::Memory::kRaised;
    tables_.change_rules(job, rules);
    effects_.records.emplace_back(record::MemoryRaised{job.id, memory});
}

bool Dispatcher::is_at_standstill(Time now) {
    // A task whose child has just ended goes on well within this time.
    constexpr Duration kStandstillTime = 5s;
    std::uint64_t grants = 0;
    std::uint64_t waiting = 0;
    bool is_any_busy = tables_.queues.next_backoff_end() != kNever;
    for (const Node& node : tables_.nodes.all()) {
        grants += node.grants;
        waiting += node.lending.tasks;
        is_any_busy |= node.load.held() + node.parts.size() > node.lending.tasks;
    }
    if (is_any_busy || waiting == 0) {
        standstill_.reset();
        return false;
    }
    if (!standstill_ || standstill_->first != grants) standstill_.emplace(grants, now);
    return now - standstill_->second >= kStandstillTime;
}

void Dispatcher::break_memory_deadlock(Time now) {
    if (!is_at_standstill(now)) return;
    for (const auto& [id, job] : tables_.jobs.all() | std::views::reverse) {
        if (job.rules().memory == JobRules::Memory::kAsked || job.rules().depth == 0 ||
            tables_.queues.of(job).waiting(job.key()) == nullptr)
            continue;
        const std::optional<std::uint64_t> fitting = memory_fitting(job, now);
        if (!fitting || job.rules().shape.memory <= *fitting) continue;
        JobRules rules = job.rules();
        rules.shape.memory = *fitting;
        rules.memory = JobRules::Memory::kLowered;
        return tables_.change_rules(job, rules);
    }
}

std::optional<std::uint64_t> Dispatcher::memory_fitting(const Job& job, Time now) const {
    std::optional<std::uint64_t> on_one_node;
    std::optional<std::uint64_t> on_all_nodes;
    for (const Node& node : tables_.nodes.all()) {
        Resources others = node.demand_of(job);
        others.memory = 0;
        const std::uint64_t ranks =
            std::min<std::uint64_t>(node.free.count_fitting(others), job.rules().min_ranks());
        if (ranks == 0 || !tables_.is_eligible(node, job.rules(), now)) continue;
        const std::uint64_t each = node.free.memory / ranks;
        if (ranks == job.rules().min_ranks()) on_one_node = std::max(on_one_node.value_or(0), each);
        on_all_nodes = std::min(on_all_nodes.value_or(each), each);
    }
    return on_one_node && job.rules().shape.ranks_per_node == 0 ? on_one_node : on_all_nodes;
}

bool Dispatcher::has_node_resource(std::string_view name) const {
    return std::ranges::any_of(tables_.nodes.all(), [&](const Node& node) {
        return node.traits.capacity.total.named.of(name) > 0;
    });
}

void Dispatcher::replace_dependencies(const JobSnapshot& snapshot) {
    const Job* const job = tables_.jobs.find(snapshot.job);
    if (job != nullptr && job->is_blocked) watch_dependencies(*job, snapshot);
}

void Dispatcher::watch_dependencies(const Job& job, const JobSnapshot& snapshot) {
    using Status = DependencyTracker::Status;
    const Status status = dependencies_.watch(snapshot);
    set_blocked(job, status != Status::kMet);
    if (status == Status::kUnsatisfiable)
        cancel(job.id, Range::everything(), CancelCause::kDependency);
}

void Dispatcher::resolve_dependencies() {
    // Cancelling a task fails its own dependents in turn, so a chain of any length ends here.
    while (true) {
        const std::vector<JobId> jobs = dependencies_.take_unsatisfiable();
        const std::vector<CounterpartTracker::Tasks> singles = counterparts_.resolve();
        if (jobs.empty() && singles.empty()) break;
        for (const JobId job : jobs) cancel(job, Range::everything(), CancelCause::kDependency);
        for (const auto& [job, tasks] : singles)
            cancel_waiting(tables_.jobs.at(job), tasks, CancelCause::kDependency);
    }
    for (const JobId job : dependencies_.take_met()) set_blocked(tables_.jobs.at(job), false);
}

void Dispatcher::set_blocked(const Job& job, bool is_blocked) {
    if (!is_blocked) effects_.records.emplace_back(record::DependenciesMet{job.id});
    if (job.is_blocked == is_blocked) return;
    tables_.jobs.set_blocked(job.id, is_blocked);
    tables_.queues.sort_again(job, Range::everything());
    if (!is_blocked) placer_.revoke_below(job.rules().priority);
}

void Dispatcher::set_on_hold(JobId id, Range tasks, bool is_on_hold) {
    const Job* const job = tables_.jobs.find(id);
    if (job == nullptr) return;
    for (const Range& changed : tables_.jobs.set_on_hold(id, tasks, is_on_hold))
        tables_.queues.sort_again(*job, changed);
    if (!is_on_hold) return placer_.revoke_below(job->rules().priority);
    for (const NodeId node : tables_.nodes.holders_of(id))
        recall(tables_.nodes.at(node), *job, tasks);
}

void Dispatcher::recall(const Node& node, const Job& job, Range tasks) {
    const auto recall_those_in = [&](const RangeSet& wanted) {
        if (wanted.empty()) return;
        for (const Range& granted : node.tasks.at(job.id).within(tasks)) {
            for (const Range& both : wanted.within(granted))
                effects_.orders.push_back({node.id, order::Recall{job.id, both}});
        }
    };
    recall_those_in(job.details().on_hold);
    for (const OutdatedTasks& former : job.details().outdated) recall_those_in(former.tasks);
}

std::uint64_t Dispatcher::requeue(JobId id, Range tasks) {
    const Job* const job = tables_.jobs.find(id);
    if (job == nullptr || job->rules().runs_once || job->rules().no_requeue) return 0;
    const std::uint64_t gangs = cancel_gangs(*job, tasks, CancelCause::kRequeue);
    return gangs + cancel_held(*job, tasks, CancelCause::kRequeue);
}

std::uint64_t Dispatcher::cancel(JobId id, Range tasks, CancelCause cause) {
    const Job* const job = tables_.jobs.find(id);
    if (job == nullptr) return 0;
    // This cause also drops the output, so it replaces any earlier one.
    if (cause == CancelCause::kFullDisk) tables_.jobs.take_cancel_requests(id, tasks);
    tables_.jobs.drop_requeue_requests(id, tasks);
    std::uint64_t count = cancel_gangs(*job, tasks, cause);
    count += cancel_waiting(*job, tasks, cause);
    count += cancel_held(*job, tasks, cause);
    return count;
}

std::uint64_t Dispatcher::cancel_gangs(const Job& job, Range tasks, CancelCause cause) {
    std::uint64_t count = 0;
    for (const TaskId task : tables_.gangs.within(job.id, tasks)) {
        for (const Range& fresh :
             tables_.jobs.request_cancel(job.id, Range::of(task.position), cause)) {
            effects_.records.emplace_back(
                record::Granted{job.id, fresh, gang_of(task)->parts.front().node, cause});
            abort_gang(task);
            ++count;
        }
    }
    return count;
}

std::uint64_t Dispatcher::cancel_waiting(const Job& job, Range tasks, CancelCause cause) {
    const RangeSet waiting = tables_.queues.extract(job, tasks);
    for (const Range& range : waiting.ranges()) finish_cancelled(job.id, range, cause);
    return waiting.size();
}

std::uint64_t Dispatcher::cancel_held(const Job& job, Range tasks, CancelCause cause) {
    std::uint64_t count = 0;
    for (const NodeId node : tables_.nodes.holders_of(job.id)) {
        std::uint64_t on_node = 0;
        for (const Range& held : tables_.nodes.at(node).tasks.at(job.id).within(tasks)) {
            for (const Range& fresh : tables_.jobs.request_cancel(job.id, held, cause)) {
                effects_.records.emplace_back(record::Granted{job.id, fresh, node, cause});
                on_node += fresh.size();
            }
        }
        if (on_node > 0) effects_.orders.push_back({node, order::Cancel{job.id, tasks}});
        count += on_node;
    }
    return count;
}

void Dispatcher::node_joined(NodeId id, const NodeTraits& traits, Time now) {
    // These orders were meant for the former conversation. In this one they would cross the list of
    // holdings, and reconcile() would give them a second time.
    std::erase_if(effects_.orders, [&](const Order& order) { return order.node == id; });
    tables_.nodes.join(id, traits, now);
    has_new_nodes_ = true;
}

void Dispatcher::reconcile(NodeId id, const std::map<JobId, RangeSet>& holdings) {
    const Node& node = tables_.nodes.at(id);
    for (auto [job, missing] : std::map(node.tasks)) {
        if (const auto held = holdings.find(job); held != holdings.end()) {
            for (const Range& tasks : held->second.ranges()) missing.extract(tasks);
        }
        for (const Range& tasks : missing.ranges()) returned(id, job, tasks);
    }
    resend_cancels(node);
    for (const auto& [job, tasks] : node.tasks)
        recall(node, tables_.jobs.at(job), Range::everything());
    resend_gang_orders(node, holdings);
    tables_.nodes.open(id);
    tables_.health.on_node_opened();
}

void Dispatcher::resend_cancels(const Node& node) {
    for (const auto& [job, held] : node.tasks) {
        for (const auto& [cause, requested] : tables_.jobs.at(job).details().cancel_requested) {
            for (const Range& tasks : held.ranges()) {
                for (const Range& both : requested.within(tasks))
                    effects_.orders.push_back({node.id, order::Cancel{job, both}});
            }
        }
    }
}

void Dispatcher::resend_gang_orders(const Node& node, const std::map<JobId, RangeSet>& holdings) {
    for (const TaskId task : node.parts) {
        const auto held = holdings.find(task.job);
        const bool has_arrived = held != holdings.end() && held->second.contains(task.position);
        // The node would get the job as it is now, which the gang was not booked for.
        const Job& job = tables_.jobs.at(task.job);
        if (!has_arrived && job.find_outdated(task.position) != nullptr &&
            !gang_of(task)->is_decided())
            cancel_gangs(job, Range::of(task.position), CancelCause::kRequeue);
        const bool is_aborted =
            gang_of(task)->is_decided() || job.cancel_cause(task.position) != CancelCause::kNone;
        if (!has_arrived) effects_.orders.push_back({node.id, order::Launch{task}});
        if (is_aborted)
            effects_.orders.push_back({node.id, order::Cancel{task.job, Range::of(task.position)}});
    }
}

void Dispatcher::node_seen(NodeId id, Time now) { tables_.nodes.mark_seen(id, now); }

void Dispatcher::bound(NodeId id, TaskId task, std::uint32_t attempt,
                       std::vector<std::uint32_t> workers, std::vector<std::uint32_t> gpus) {
    if (is_live(id, task, attempt) && gang_of(task) != nullptr)
        tables_.gangs.set_binding(task, id, std::move(workers), std::move(gpus));
}

void Dispatcher::started(NodeId id, TaskId task, std::uint32_t attempt, const Process& process) {
    if (!is_live(id, task, attempt)) return;
    const Node& node = tables_.nodes.at(id);
    const bool is_first =
        node.parts.contains(task)
            ? tables_.gangs.start_process(task, process.started)
            : tables_.nodes.start_task(id, task, {process.started, node.last_seen});
    effects_.records.emplace_back(record::Started{task, attempt, id, process, is_first});
    if (!is_first) return;
    tables_.jobs.count_start(task.job);
    dependencies_.on_started(task);
}

void Dispatcher::faulted(NodeId id, TaskId task, std::uint32_t attempt,
                         std::optional<Outcome> verdict) {
    const Gang* const gang = gang_of(task);
    if (gang == nullptr || gang->attempt != attempt || gang->is_decided()) return;
    if (!verdict && !is_live(id, task, attempt)) return;
    tables_.gangs.fail(task, id, std::move(verdict));
    abort_gang(task);
}

void Dispatcher::abort_gang(TaskId task) {
    for (const Gang::Part& part : gang_of(task)->parts) {
        if (!part.is_done)
            effects_.orders.push_back(
                {part.node, order::Cancel{task.job, Range::of(task.position)}});
    }
}

void Dispatcher::ended(NodeId id, TaskId task, std::uint32_t attempt, Outcome outcome,
                       Gang::MpiSigns signs) {
    if (!is_live(id, task, attempt)) return;
    if (tables_.nodes.at(id).parts.contains(task))
        return end_part(id, task, std::move(outcome), signs);
    const Job& job = tables_.jobs.at(task.job);
    const bool was_started = tables_.nodes.end_task(id, job, task.position, outcome);
    tables_.limits.give_back(job, 1);
    conclude(id, task, std::move(outcome), was_started);
}

void Dispatcher::end_part(NodeId id, TaskId task, Outcome outcome, Gang::MpiSigns signs) {
    tables_.nodes.unbook(task, tables_.gangs.part_on(task, id));
    const bool is_launcher = tables_.jobs.at(task.job).rules().shape.launcher;
    const GangTable::PartEnd end =
        tables_.gangs.end_part(task, id, std::move(outcome), signs, is_launcher);
    if (end == GangTable::PartEnd::kAbortOthers) abort_gang(task);
    if (end != GangTable::PartEnd::kWasLast) return;

    const LiveGang over = tables_.gangs.extract(task);
    tables_.limits.give_back(tables_.jobs.at(task.job), 1, over.gang.size());
    effects_.records.emplace_back(record::GangEnded{task});
    conclude(over.gang.reporting_node(), task, over.gang.outcome(), over.gang.has_started,
             over.gang.parts);
}

void Dispatcher::lose(NodeId id, TaskId task, Interruption cause, const std::string& reason) {
    const auto& running = tables_.nodes.at(id).running;
    const double started = running.contains(task) ? running.at(task).started : 0;
    ended(id, task, tables_.jobs.at(task.job).attempt_of(task.position),
          {.interruption = cause, .reason = reason, .started = started});
}

void Dispatcher::conclude(NodeId id, TaskId task, Outcome outcome, bool was_started,
                          std::span<const Gang::Part> parts) {
    apply_warning(outcome);
    const Job& job = tables_.jobs.at(task.job);
    if (was_started) tables_.jobs.count_end(task.job);
    // A task may ask for this itself and then exit, so its exit code proves nothing.
    if (job.cancel_cause(task.position) == CancelCause::kRequeue) {
        outcome.interruption = Interruption::kRequeued;
        outcome.reason = "it was queued again on request";
    }
    placer_.on_task_ended(job);
    // Such a task has had all that the tasks which wait for it leave, so it fails.
    if (job.rules().memory == JobRules::Memory::kLowered && outcome.needed_memory > 0) {
        outcome.needed_memory = 0;
        outcome.reason = "it needs more memory than the tasks that wait for it leave";
    }
    if (outcome.needed_memory > 0) raise_memory(job, outcome.needed_memory);
    const bool is_nodes_fault = update_health(id, job, task.position, outcome, parts);
    const JobTable::Verdict verdict = tables_.jobs.end_attempt(task, outcome, is_nodes_fault);
    effects_.records.emplace_back(record::Ended{task, verdict.counts, id, std::move(outcome),
                                                verdict.state, verdict.cause, was_started});
    if (verdict.state == TaskState::kWaiting) {
        put_back(job, Range::of(task.position));
        if (verdict.backoff && has_node(id))
            tables_.queues.back_off(job, task.position,
                                    tables_.nodes.at(id).last_seen + *verdict.backoff);
        return;
    }
    tables_.health.forget_task(task);
    finish(task.job, Range::of(task.position), verdict.state == TaskState::kSucceeded);
    if (verdict.has_reached_max_fails)
        cancel(task.job, Range::everything(), CancelCause::kMaxFails);
}

bool Dispatcher::update_health(NodeId id, const Job& job, Position position, const Outcome& outcome,
                               std::span<const Gang::Part> parts) {
    NodeHealth& health = tables_.health;
    if (outcome.is_success()) {
        health.on_success(id, job, parts);
        return false;
    }
    // A task that is warned of its time limit is meant to stop, and to continue in a new attempt.
    if (outcome.warning == Interruption::kTimeLimit) return false;
    if (outcome.interruption == Interruption::kOutOfMemory) return false;
    const TaskId task{job.id, position};
    const bool is_nodes_fault =
        health.is_to_blame(id, task) || std::ranges::any_of(parts, [&](const Gang::Part& part) {
            return health.is_to_blame(part.node, task);
        });
    health.on_failure(id, task, outcome);
    return is_nodes_fault;
}

void Dispatcher::returned(NodeId id, JobId job, Range tasks) {
    // A task that is known to have started cannot come back as if it had not.
    const auto& running = tables_.nodes.at(id).running;
    for (auto run = running.lower_bound({job, tasks.begin});
         run != running.end() && run->first < TaskId{job, tasks.end};) {
        const TaskId task = run->first;
        lose(id, task, Interruption::kLost, "its node lost track of it");
        run = running.upper_bound(task);
    }
    const Job* const known = tables_.jobs.find(job);
    if (known == nullptr) return;
    for (const Range& range : tables_.nodes.take_back(id, *known, tasks)) {
        tables_.limits.give_back(*known, range.size());
        put_back(*known, range);
    }
}

void Dispatcher::put_back(const Job& job, Range tasks) {
    tables_.jobs.drop_requeue_requests(job.id, tasks);
    tables_.jobs.drop_outdated(job.id, tasks);
    RangeSet waiting;
    waiting.insert(tasks);
    for (const auto& [cancelled, cause] : tables_.jobs.take_cancel_requests(job.id, tasks)) {
        waiting.extract(cancelled);
        finish_cancelled(job.id, cancelled, cause);
    }
    for (const Range& range : waiting.ranges()) {
        tables_.queues.push(job, range);
        effects_.records.emplace_back(record::Queued{job.id, range});
    }
}

void Dispatcher::finish_cancelled(JobId job, Range tasks, CancelCause cause) {
    effects_.records.emplace_back(record::Cancelled{job, tasks, cause});
    finish(job, tasks, false);
}

void Dispatcher::finish(JobId job, Range tasks, bool is_success) {
    const Completion completion = tables_.jobs.finish(job, tasks, is_success);
    dependencies_.on_completed(completion);
    counterparts_.on_completed(completion);
    if (!is_success) ++effects_.uncommitted_failures;
}

void Dispatcher::close_block(BlockId block) {
    for (const auto& [name, id] : tables_.nodes.members_of(block)) close_node(id);
}

void Dispatcher::node_gone(NodeId id, const std::string& reason, bool said_goodbye) {
    const Node& node = tables_.nodes.at(id);
    const bool was_due_to_end = node.is_leaving || node.traits.deadline - node.last_seen < kSilence;
    const Interruption cause = was_due_to_end ? Interruption::kEvicted : Interruption::kLost;
    close_node(id);
    while (!node.running.empty()) lose(id, node.running.begin()->first, cause, reason);
    while (!node.parts.empty()) lose(id, *node.parts.begin(), cause, reason);
    while (!node.tasks.empty()) {
        const auto& [job, tasks] = *node.tasks.begin();
        if (said_goodbye) {
            returned(id, job, Range::everything());
        } else {
            // The task may have started unreported, so its next run needs a new attempt number.
            lose(id, {job, tasks.front().begin}, cause, reason);
        }
    }
    tables_.health.forget_node(id);
    tables_.nodes.remove(id);
    effects_.records.emplace_back(record::NodeGone{id});
}

void Dispatcher::block_gone(BlockId block, Time now) {
    std::set<NodeId> silent;
    for (const auto& [name, id] : tables_.nodes.members_of(block)) {
        if (now - tables_.nodes.at(id).last_seen >= kSilence) silent.insert(id);
    }
    for (const NodeId id : silent) node_gone(id, fmt::format("block {} ended", block));
}

void Dispatcher::tick(Time now) {
    tables_.health.review(now);
    waivers_.review_soon();
    break_memory_deadlock(now);
    for (const NodeId id : tables_.nodes.check_leases(now))
        node_gone(id, fmt::format("node {} fell silent", tables_.nodes.at(id).traits.name));
}

Effects Dispatcher::advance(Time now) {
    resolve_dependencies();
    tables_.queues.end_backoffs(tables_.jobs, now);
    tables_.health.begin_round();
    for (const NodeId id : tables_.health.take_barred_from_prefetch())
        assigner_.revoke_prefetched(id);
    if (has_new_nodes_) {
        for (Queue* const queue : tables_.queues.placeable()) {
            queue->wake_all_that_lack(Shortage::Kind::kBlock);
            // A job with ranks on every node needs less of a limit on a narrower block.
            queue->wake_all_that_lack(Shortage::Kind::kLimit);
        }
        waivers_.review_soon();
        has_new_nodes_ = false;
    }
    waivers_.advance(now);
    if (!is_paused_) placer_.place(now);
    for (const TaskId task : tables_.gangs.take_changed())
        effects_.records.emplace_back(
            record::GangChanged{task, std::make_shared<Gang>(*gang_of(task))});
    effects_.retired = tables_.jobs.retire_finished();
    for (const JobId job : effects_.retired) {
        dependencies_.forget(job);
        counterparts_.forget(job);
        waivers_.forget(job);
        tables_.health.forget_job(job);
    }
    Effects effects = std::exchange(effects_, {});
    // Records are large, and the next batch is likely to have as many.
    effects_.records.reserve(effects.records.size());
    return effects;
}

bool Dispatcher::is_live(NodeId id, TaskId task, std::uint32_t attempt) const {
    const Node* const node = tables_.nodes.find(id);
    if (node == nullptr) return false;
    if (node->parts.contains(task)) return gang_of(task)->attempt == attempt;
    return node->holds(task) && tables_.jobs.at(task.job).attempt_of(task.position) == attempt;
}

bool Dispatcher::is_live_in(BlockId block, TaskId task, std::uint32_t attempt) const {
    return std::ranges::any_of(tables_.nodes.members_of(block), [&](const auto& member) {
        return is_live(member.second, task, attempt);
    });
}

bool Dispatcher::wants_output(NodeId id, TaskId task, std::uint32_t attempt) const {
    return is_live(id, task, attempt) &&
           tables_.jobs.at(task.job).cancel_cause(task.position) != CancelCause::kFullDisk;
}

std::uint64_t Dispatcher::find_holders(JobId id, Range tasks, std::set<NodeId>& nodes) const {
    for (const NodeId holder : tables_.nodes.holders_of(id)) {
        if (!tables_.nodes.at(holder).tasks.at(id).within(tasks).empty()) nodes.insert(holder);
    }
    std::uint64_t count = 0;
    for (const TaskId task : tables_.gangs.within(id, tasks)) {
        ++count;
        for (const Gang::Part& part : gang_of(task)->parts) {
            if (!part.is_done) nodes.insert(part.node);
        }
    }
    return count;
}

std::vector<JobId> Dispatcher::jobs_within(Range ids) const {
    const auto& jobs = tables_.jobs.all();
    std::vector<JobId> found;
    for (auto job = jobs.lower_bound(ids.begin); job != jobs.end() && job->first < ids.end; ++job)
        found.push_back(job->first);
    return found;
}

Reason Dispatcher::limiting_rule_of(JobId id) const {
    const Job* const job = tables_.jobs.find(id);
    return job == nullptr ? Reason{} : find_limiting_rule(tables_, *job);
}

Reason Dispatcher::scarce_resource_of(JobId id, Time now) const {
    const Job* const job = tables_.jobs.find(id);
    return job == nullptr ? Reason{} : find_scarce_resource(tables_, *job, now);
}

std::uint64_t Dispatcher::unfinished() const {
    std::uint64_t count = 0;
    for (const auto& [id, job] : tables_.jobs.all()) count += job.unfinished;
    return count;
}

}  // namespace pilot::core
