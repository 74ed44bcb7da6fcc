#include "coordinator/core/dispatch/dispatcher.h"

#include <algorithm>

#include "common/error.h"

namespace pilot::core {
namespace {

/// The weight of the latest task in a node's mean.
constexpr double kSmoothing = 0.125;

constexpr Duration kFirstBackoff = 500ms;
constexpr Duration kMaxBackoff = 1min;

Duration backoff_after(std::uint32_t failures) {
    return std::min(kFirstBackoff * (1 << std::min(failures - 1, 16U)), kMaxBackoff);
}

/// A task that was told of its end may have saved its state and left, so its exit proves nothing.
void apply_warning(Outcome& outcome) {
    if (outcome.warning == Interruption::kNone) return;
    if (outcome.interruption != Interruption::kNone && outcome.interruption != Interruption::kFault)
        return;
    outcome.interruption = outcome.warning;
    outcome.reason =
        fmt::format("it ended after --signal had warned it of {}",
                    outcome.warning == Interruption::kEvicted ? "the walltime" : "its time limit");
}

/// Adds an attempt that has not succeeded to the count of its kind. Returns whether that was one
/// too many, and then says so in the outcome.
bool charge(Outcome& outcome, History& history, const JobRules& rules) {
    switch (outcome.interruption) {
        case Interruption::kNone:
        case Interruption::kFault:
        case Interruption::kTimeLimit:
            return ++history.failures > rules.retries;
        case Interruption::kLost:
            if (++history.losses < kMaxLosses) return false;
            outcome.reason = fmt::format("interrupted {} times, the last because {}", kMaxLosses,
                                         outcome.reason);
            return true;
        case Interruption::kEvicted:
            // A shell exits with 128 plus the signal that has killed its command.
            if (outcome.exit_code.value_or(128) < 128 || outcome.has_child_exited ||
                ++history.evictions < kMaxEvictions)
                return false;
            outcome.reason = fmt::format(
                "{} blocks ended before it did, and it never caught their warning; it needs a "
                "longer walltime, or to save its state on TERM",
                kMaxEvictions);
            return true;
        case Interruption::kCancelled:
        case Interruption::kReleased:
            break;
    }
    return false;
}

/// What becomes of a task after an attempt, which is added to its history.
TaskState judge(Outcome& outcome, History& history, const JobRules& rules, CancelCause cancellation,
                bool is_nodes_fault) {
    ++history.attempts;
    if (cancellation == CancelCause::kFullDisk) return TaskState::kCancelled;
    if (outcome.is_success()) return TaskState::kSucceeded;
    const bool is_cancelled = cancellation != CancelCause::kNone;
    if (rules.runs_once)
        return is_cancelled && outcome.interruption == Interruption::kCancelled
                   ? TaskState::kCancelled
                   : TaskState::kFailed;
    const bool has_lost_its_node = outcome.interruption == Interruption::kLost ||
                                   outcome.interruption == Interruption::kEvicted;
    const bool is_excused = is_nodes_fault || (is_cancelled && has_lost_its_node);
    if (!is_excused && charge(outcome, history, rules)) return TaskState::kFailed;
    return is_cancelled ? TaskState::kCancelled : TaskState::kWaiting;
}

}  // namespace

bool Dispatcher::Job::is_cancel_requested(Position position) const {
    return std::ranges::any_of(cancel_requested,
                               [&](const auto& entry) { return entry.second.contains(position); });
}

CancelCause Dispatcher::Job::take_cancel_request(Position position) {
    for (auto& [cause, tasks] : cancel_requested) {
        if (!tasks.extract(Range::of(position)).empty()) return cause;
    }
    return CancelCause::kNone;
}

void Dispatcher::add(const JobSnapshot& snapshot) {
    if (snapshot.waiting.empty() && snapshot.held.empty()) return;
    tell_watchers();  // before a retry can make old news untrue
    const std::int32_t priority = snapshot.rules.priority;
    lowest_priority_ = jobs_.empty() ? priority : std::min(lowest_priority_, priority);
    const auto [entry, is_new] = jobs_.try_emplace(snapshot.job);
    Job& job = entry->second;
    if (is_new) job.rules = snapshot.rules;
    job.failed = snapshot.failed;
    job.history.update(snapshot.history);
    for (const Range& tasks : snapshot.waiting) {
        enqueue(snapshot.job, tasks);
        job.unfinished += tasks.size();
    }
    for (const auto& [position, gang] : snapshot.gangs)
        book({snapshot.job, position}, gang, Time());
    for (const JobSnapshot::Held& held : snapshot.held) {
        job.unfinished += held.tasks.size();
        if (held.cancel_requested != CancelCause::kNone)
            job.cancel_requested[held.cancel_requested].insert(held.tasks);
        if (!snapshot.gangs.empty()) continue;
        hold(held.node, snapshot.job, held.tasks);
        const auto end = snapshot.running.lower_bound(held.tasks.end);
        for (auto run = snapshot.running.lower_bound(held.tasks.begin); run != end; ++run) {
            nodes_.at(held.node).running[{snapshot.job, run->first}] = {.started = run->second};
        }
    }
    if (!snapshot.after.empty() || snapshot.is_unsatisfiable || job.blockers > 0)
        await(snapshot.job, snapshot);
    if (job.blockers == 0) recall_below(job.rules.priority);
}

std::uint64_t Dispatcher::cancel(JobId id, Range tasks, CancelCause cause) {
    const auto found = jobs_.find(id);
    if (found == jobs_.end()) return 0;
    Job& job = found->second;
    if (cause == CancelCause::kFullDisk) {  // it replaces any earlier cause
        for (auto& [earlier_cause, cancel_requested] : job.cancel_requested)
            cancel_requested.extract(tasks);
    }
    std::uint64_t concerned = cancel_gangs(id, tasks, cause);
    for (const Range& waiting : dequeue(id, tasks).ranges()) {
        effects_.records.emplace_back(record::Cancelled{id, waiting, cause});
        settle(id, waiting, false);
        concerned += waiting.size();
    }
    for (const NodeId node : job.holders) {
        RangeSet fresh;
        for (const Range& held : nodes_.at(node).tasks.at(id).within(tasks)) fresh.insert(held);
        for (const auto& [earlier_cause, cancel_requested] : job.cancel_requested) {
            for (const Range& range : cancel_requested.within(tasks)) fresh.extract(range);
        }
        for (const Range& held : fresh.ranges()) {
            job.cancel_requested[cause].insert(held);
            effects_.records.emplace_back(record::Granted{id, held, node, cause});
        }
        if (!fresh.empty()) effects_.orders.push_back({node, order::Cancel{id, tasks}});
        concerned += fresh.size();
    }
    return concerned;
}

std::uint64_t Dispatcher::find_running(JobId id, Range tasks, std::set<NodeId>& nodes) const {
    if (!jobs_.contains(id)) return 0;
    std::uint64_t count = 0;
    for (const NodeId holder : jobs_.at(id).holders) {
        const auto& running = nodes_.at(holder).running;
        const auto here = std::distance(running.lower_bound({id, tasks.begin}),
                                        running.lower_bound({id, tasks.end}));
        count += static_cast<std::uint64_t>(here);
        if (here > 0) nodes.insert(holder);
    }
    for (const TaskId task : gangs_within(id, tasks)) {
        ++count;
        for (const Gang::Part& part : gang_of(task)->parts) {
            if (!part.is_done) nodes.insert(part.node);
        }
    }
    return count;
}

void Dispatcher::node_joined(NodeId id, const NodeTraits& traits, Time now) {
    Node& node = nodes_[id];
    workers_ = workers_ - node.traits.capacity.total.workers + traits.capacity.total.workers;
    blocks_[traits.block].add(id, traits);
    node.traits = traits;
    node.is_leaving = false;
    node.open = false;
    node.recalling = false;
    node_heard(id, now);
}

void Dispatcher::reconcile(NodeId id, const std::map<JobId, RangeSet>& holdings) {
    Node& node = nodes_.at(id);
    for (auto [job, missing] : std::map(node.tasks)) {
        if (const auto held = holdings.find(job); held != holdings.end()) {
            for (const Range& tasks : held->second.ranges()) missing.extract(tasks);
        }
        for (const Range& tasks : missing.ranges()) returned(id, job, tasks);
    }
    // Orders to cancel may have been lost too.
    for (const auto& [job, held] : node.tasks) {
        for (const auto& [cause, cancel_requested] : jobs_.at(job).cancel_requested) {
            for (const Range& tasks : held.ranges()) {
                for (const Range& both : cancel_requested.within(tasks))
                    effects_.orders.push_back({id, order::Cancel{job, both}});
            }
        }
    }
    reconcile_parts(id, holdings);
    sound_room_.clear();
    node.open = true;
    node.recalling = false;
    reindex(id);
}

void Dispatcher::node_heard(NodeId id, Time now) {
    Node& node = nodes_.at(id);
    node.heard = now;
    node.silent = false;
    reindex(id);
}

bool Dispatcher::is_live(NodeId id, TaskId task, std::uint32_t attempt) const {
    const auto node = nodes_.find(id);
    if (node == nodes_.end()) return false;
    if (node->second.parts.contains(task)) return gang_of(task)->attempt == attempt;
    const auto held = node->second.tasks.find(task.job);
    return held != node->second.tasks.end() && held->second.contains(task.position) &&
           jobs_.at(task.job).history.at(task.position).attempts + 1 == attempt;
}

bool Dispatcher::wants_output(NodeId id, TaskId task, std::uint32_t attempt) const {
    if (!is_live(id, task, attempt)) return false;
    const auto& cancel_requested = jobs_.at(task.job).cancel_requested;
    const auto dropped = cancel_requested.find(CancelCause::kFullDisk);
    return dropped == cancel_requested.end() || !dropped->second.contains(task.position);
}

bool Dispatcher::is_live_in(BlockId block, TaskId task, std::uint32_t attempt) const {
    return blocks_.contains(block) &&
           std::ranges::any_of(blocks_.at(block).members(), [&](const auto& node) {
               return is_live(node.second, task, attempt);
           });
}

void Dispatcher::started(NodeId id, TaskId task, std::uint32_t attempt, const Process& process) {
    if (!is_live(id, task, attempt)) return;
    Node& node = nodes_.at(id);
    bool is_first = false;
    if (const Gang* const gang = gang_of(task)) {
        is_first = !gang->has_started;
        if (is_first) {
            change_gang(task).has_started = true;
            gangs_.at(task).gang.totals.started = process.started;
        }
    } else {
        is_first = node.running.emplace(task, Run{process.started, node.heard}).second;
    }
    effects_.records.emplace_back(record::Started{task, attempt, id, process, is_first});
}

void Dispatcher::ended(NodeId id, TaskId task, std::uint32_t attempt, Outcome outcome,
                       Gang::MpiSigns signs) {
    if (!is_live(id, task, attempt)) return;
    Node& node = nodes_.at(id);
    if (node.parts.contains(task)) return end_part(id, task, std::move(outcome), signs);
    if (outcome.ended > 0) {
        const double seconds = std::max(0.0, outcome.ended - outcome.started);
        const double mean = node.mean_task_seconds.value_or(seconds);
        node.mean_task_seconds = mean + (kSmoothing * (seconds - mean));
    }
    const bool was_started = node.running.erase(task) > 0;
    release(id, task.job, Range::of(task.position));
    conclude(id, task, std::move(outcome), was_started);
}

void Dispatcher::lose(NodeId id, TaskId task, Interruption cause, const std::string& reason) {
    const auto& running = nodes_.at(id).running;
    const double started = running.contains(task) ? running.at(task).started : 0;
    ended(id, task, jobs_.at(task.job).history.at(task.position).attempts + 1,
          {.interruption = cause, .reason = reason, .started = started});
}

void Dispatcher::conclude(NodeId id, TaskId task, Outcome outcome, bool was_started,
                          std::span<const Gang::Part> parts) {
    apply_warning(outcome);
    Job& job = jobs_.at(task.job);
    job.timing.add(outcome);
    // The launcher would fail over it, and that would be counted against the user.
    if (const auto& visit = job.rules.visit; visit && visit->host &&
                                             (outcome.interruption == Interruption::kLost ||
                                              outcome.interruption == Interruption::kEvicted)) {
        faulted(id, *visit->host, visit->attempt,
                Outcome{.interruption = outcome.interruption, .reason = outcome.reason});
    }
    bool is_nodes_fault = false;
    if (outcome.is_success()) {
        note_success(id, job.rules);
        for (const Gang::Part& part : parts) clear_failures(part.node);
    } else if (outcome.warning != Interruption::kTimeLimit) {  // which is how such a task goes on
        is_nodes_fault =
            is_to_blame(id, task) || std::ranges::any_of(parts, [&](const Gang::Part& part) {
                return is_to_blame(part.node, task);
            });
        note_failure(id, task, outcome);
    }

    const History before = job.history.at(task.position);
    History history = before;
    const CancelCause cancel_cause = job.take_cancel_request(task.position);
    const TaskState state = judge(outcome, history, job.rules, cancel_cause, is_nodes_fault);
    effects_.records.emplace_back(record::Ended{
        task, history, id, std::move(outcome), state,
        state == TaskState::kCancelled ? cancel_cause : CancelCause::kNone, was_started});
    if (state == TaskState::kWaiting) {
        job.history.set(Range::of(task.position), history);
        requeue(task.job, Range::of(task.position));
        if (history.failures > before.failures && has_node(id))
            back_off(task, nodes_.at(id).heard + backoff_after(history.failures));
        return;
    }
    job.history.erase(Range::of(task.position));
    job.failed_on.erase(task.position);
    settle(task.job, Range::of(task.position), state == TaskState::kSucceeded);
    if (state == TaskState::kFailed && job.rules.max_fails > 0 &&
        ++job.failed >= job.rules.max_fails) {
        cancel(task.job, Range::everything(), CancelCause::kMaxFails);
    }
}

void Dispatcher::returned(NodeId id, JobId job, Range tasks) {
    // A task that is known to have started cannot come back as if it had not.
    auto& running = nodes_.at(id).running;
    for (auto run = running.lower_bound({job, tasks.begin});
         run != running.end() && run->first < TaskId{job, tasks.end};) {
        lose(id, (run++)->first, Interruption::kLost, "its node lost track of it");
    }
    for (const Range& range : release(id, job, tasks)) requeue(job, range);
}

void Dispatcher::recall_answered(NodeId id) { nodes_.at(id).recalling = false; }

void Dispatcher::close_node(NodeId id) {
    nodes_.at(id).open = false;
    nodes_.at(id).is_leaving = true;
    reindex(id);
}

void Dispatcher::close_block(BlockId block) {
    if (!blocks_.contains(block)) return;
    for (const auto& [name, id] : blocks_.at(block).members()) close_node(id);
}

void Dispatcher::node_gone(NodeId id, const std::string& reason, bool said_goodbye) {
    const Node& node = nodes_.at(id);
    const bool was_due_to_end = node.is_leaving || node.traits.deadline - node.heard < kSilence;
    const Interruption cause = was_due_to_end ? Interruption::kEvicted : Interruption::kLost;
    close_node(id);
    while (!node.running.empty()) lose(id, node.running.begin()->first, cause, reason);
    while (!node.parts.empty()) lose(id, *node.parts.begin(), cause, reason);
    // Any other task may have started unreported, so its next execution needs another number.
    while (!said_goodbye && !node.tasks.empty()) {
        const auto& [job, tasks] = *node.tasks.begin();
        lose(id, {job, tasks.front().begin}, cause, reason);
    }
    ailing_.erase(id);
    while (!node.tasks.empty()) returned(id, node.tasks.begin()->first, Range::everything());
    workers_ -= node.traits.capacity.total.workers;
    blocks_.at(node.traits.block).remove(id, node.traits);
    if (blocks_.at(node.traits.block).members().empty()) blocks_.erase(node.traits.block);
    nodes_.erase(id);
    effects_.records.emplace_back(record::NodeGone{id});
}

void Dispatcher::block_gone(BlockId block, Time now) {
    std::set<NodeId> silent;
    for (const auto& [id, node] : nodes_) {
        if (node.traits.block == block && now - node.heard >= kSilence) silent.insert(id);
    }
    for (const NodeId id : silent) node_gone(id, fmt::format("block {} ended", block));
}

void Dispatcher::tick(Time now) {
    review_health(now);
    std::set<NodeId> expired;
    for (auto& [id, node] : nodes_) {
        if (now - node.heard < kSilence) continue;
        node.silent = true;
        reindex(id);
        if (now - node.heard >= node.traits.lease + kLeaseGrace) expired.insert(id);
    }
    for (const NodeId id : expired)
        node_gone(id, fmt::format("node {} fell silent", nodes_.at(id).traits.name));
}

Effects Dispatcher::advance(Time now) {
    tell_watchers();
    for (; now >= next_due(); retry_times_.erase(retry_times_.begin())) {
        const TaskId task = retry_times_.begin()->second;
        if (!jobs_.contains(task.job)) continue;  // it has been cancelled
        for (const Range& tasks : backing_off_.extract(jobs_.at(task.job).rules.priority, task.job,
                                                       Range::of(task.position)))
            enqueue(task.job, tasks);
    }
    sound_programs_.reset();
    if (!is_paused_) place(now);

    for (const TaskId task : std::exchange(changed_gangs_, {}))
        effects_.records.emplace_back(record::GangChanged{task, *gang_of(task)});
    for (const JobId id : std::exchange(finished_, {})) {
        if (jobs_.at(id).unfinished > 0) continue;  // retried meanwhile
        jobs_.erase(id);
        needed_ranges_.remove(id);
        effects_.retired.push_back(id);
    }
    return std::exchange(effects_, {});
}

std::vector<JobId> Dispatcher::jobs_within(Range ids) const {
    std::vector<JobId> found;
    for (auto job = jobs_.lower_bound(ids.begin); job != jobs_.end() && job->first < ids.end; ++job)
        found.push_back(job->first);
    return found;
}

std::uint64_t Dispatcher::unfinished() const {
    std::uint64_t count = 0;
    for (const auto& [id, job] : jobs_) count += job.rules.visit ? 0 : job.unfinished;
    return count;
}

void Dispatcher::enqueue(JobId id, Range tasks) {
    const Job& job = jobs_.at(id);
    if (job.rules.visit) return guest_queue_.push(job.rules, id, tasks);
    if (job.blockers > 0) return blocked_.push(job.rules, id, tasks);
    Queue& usual = job.rules.shape.is_plain() ? queue_ : gang_queue_;
    while (!tasks.empty()) {
        const Range alike{tasks.begin, std::min(tasks.end, job.history.end_of_run(tasks.begin))};
        const bool is_suspect = job.history.at(alike.begin).losses >= kLossesOfSuspect;
        (is_suspect ? suspects_ : usual).push(job.rules, id, alike);
        tasks.begin = alike.end;
    }
}

RangeSet Dispatcher::dequeue(JobId id, Range tasks) {
    RangeSet taken;
    const std::int32_t priority = jobs_.at(id).rules.priority;
    for (Queue* const queue : all_queues(*this)) {
        for (const Range& range : queue->extract(priority, id, tasks)) taken.insert(range);
    }
    return taken;
}

void Dispatcher::back_off(TaskId task, Time until) {
    dequeue(task.job, Range::of(task.position));
    backing_off_.push(jobs_.at(task.job).rules, task.job, Range::of(task.position));
    retry_times_.emplace(until, task);
}

void Dispatcher::hold(NodeId id, JobId job, Range tasks) {
    Node& node = nodes_.at(id);
    const JobRules& rules = jobs_.at(job).rules;
    if (!node.tasks.contains(job)) node.job_bytes += rules.job_bytes;
    node.task_bytes += rules.task_bytes * tasks.size();
    note_suspects(node, job, tasks);
    node.tasks[job].insert(tasks);
    node.held += tasks.size();
    ++node.grants;
    jobs_.at(job).holders.insert(id);
    reindex(id);
}

std::vector<Range> Dispatcher::release(NodeId id, JobId job, Range tasks) {
    Node& node = nodes_.at(id);
    const auto held = node.tasks.find(job);
    if (held == node.tasks.end()) return {};
    std::vector<Range> released = held->second.extract(tasks);
    const JobRules& rules = jobs_.at(job).rules;
    for (const Range& range : released) {
        node.held -= range.size();
        node.task_bytes -= rules.task_bytes * range.size();
    }
    node.suspects.erase(node.suspects.lower_bound({job, tasks.begin}),
                        node.suspects.lower_bound({job, tasks.end}));
    if (held->second.empty()) {
        node.job_bytes -= rules.job_bytes;
        node.tasks.erase(held);
        jobs_.at(job).holders.erase(id);
    }
    reindex(id);
    return released;
}

void Dispatcher::requeue(JobId id, Range tasks) {
    Job& job = jobs_.at(id);
    RangeSet spared;
    spared.insert(tasks);
    for (auto& [cause, cancel_requested] : job.cancel_requested) {
        for (const Range& range : cancel_requested.extract(tasks)) {
            spared.extract(range);
            effects_.records.emplace_back(record::Cancelled{id, range, cause});
            settle(id, range, false);
        }
    }
    for (const Range& range : spared.ranges()) {
        enqueue(id, range);
        effects_.records.emplace_back(record::Queued{id, range});
    }
}

void Dispatcher::settle(JobId id, Range tasks, bool is_success) {
    Job& job = jobs_.at(id);
    job.unfinished -= tasks.size();
    const Ending ending{id, tasks, is_success, job.unfinished == 0};
    if (!watchers_.empty()) endings_.push_back(ending);
    if (!is_success) {
        uncommitted_failures_.push_back(ending);
        ++effects_.uncommitted_failures;
    }
    if (job.unfinished == 0) finished_.insert(id);
}

void Dispatcher::reindex(NodeId id) {
    Node& node = nodes_.at(id);
    const auto file_under = [&](std::set<NodeId>& set, bool& is_there, bool belongs) {
        if (is_there == (belongs && node.takes_work())) return;
        is_there = !is_there;
        if (is_there) {
            set.insert(id);
        } else {
            set.erase(id);
        }
    };
    file_under(with_idle_workers_, node.is_with_idle_workers, node.idle_workers() > 0);
    file_under(with_room_, node.is_with_room, node.held < window(node));
    file_under(holding_ahead_, node.is_holding_ahead, node.prefetched() > 0);

    const FreeResources available = node.takes_work()
                                        ? FreeResources{node.free(), node.free() - node.reserved}
                                        : FreeResources{};
    if (available != node.available) {
        blocks_.at(node.traits.block)
            .refile({node.traits.name, id}, std::exchange(node.available, available), available);
    }
    if (reservation_ && node.reserved.workers > 0 && !node.takes_work())
        reservation_->deadline = Time::min();
}

}  // namespace pilot::core
