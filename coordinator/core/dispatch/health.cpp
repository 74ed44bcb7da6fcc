// Nodes on which tasks keep failing. Such a node fails fast, so it would be first in line for
// every task. But a streak of failures may as well be the tasks' fault, so there are two stages.
//
// After five failures in a row a node is ailing. The programs that failed avoid it while a sound
// node is running them too, since that will show whose fault it is. A job that fails everywhere
// soon makes all nodes ailing, and goes on at full speed.
//
// An ailing node is set aside once such a program has succeeded elsewhere, or has lasted much
// longer there, or once many different programs have failed. Every job that can do without the node
// then avoids it. It gets a trial now and then, whose failure is not charged to the task.
//
// Two cases differ. Without evidence from another node, a task's second trial is charged, so that
// jobs that fail everywhere do not wait for busy nodes. And a node that fails one program while it
// runs others, as with a broken GPU, is set aside for that program alone.
#include <algorithm>
#include <utility>

#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/placement/layout.h"

namespace pilot::core {
namespace {

constexpr Duration kShortestPause = 2s;
constexpr Duration kMaxPause = 5min;
/// A node that keeps a task running for this long is at least not eating the queue.
constexpr Duration kSteady = 10s;
/// How long a retry waits for another node than the one that it failed on.
constexpr Duration kRetryTimeout = 10s;
/// A success on another node is evidence if it came at most this long before the streak.
constexpr Duration kRecent = 1s;
constexpr std::size_t kProgramsRemembered = 8;
constexpr std::size_t kManyPrograms = 3;
constexpr std::uint32_t kMaxThreshold = 80;

}  // namespace

void Dispatcher::note_success(NodeId id, const JobRules& rules) {
    if (!has_node(id) || rules.visit) return;
    Node& node = nodes_.at(id);
    std::erase_if(node.streaks,
                  [&](const auto& streak) { return streak.program == rules.program; });
    node.health.runs_other_programs =
        node.health.is_confirmed && std::ranges::any_of(node.streaks, [&](const auto& streak) {
            return streak.failures >= node.health.threshold;
        });
    if (!node.health.runs_other_programs) clear_failures(id);
    successes_[rules.program] = {id, node.heard};
    for (const NodeId other : ailing_) {
        if (nodes_.at(other).health.has_failed(rules.program) && other != id)
            set_aside(other, true);
    }
}

void Dispatcher::note_failure(NodeId id, TaskId task, const Outcome& outcome) {
    Job& job = jobs_.at(task.job);
    const bool may_be_the_nodes = outcome.interruption == Interruption::kNone ||
                                  outcome.interruption == Interruption::kFault ||
                                  outcome.interruption == Interruption::kTimeLimit ||
                                  outcome.interruption == Interruption::kLost;
    if (!may_be_the_nodes || !has_node(id) || nodes_.at(id).is_leaving || job.rules.visit) return;
    Node& node = nodes_.at(id);
    Health& health = node.health;
    const std::uint64_t program = job.rules.program;

    // A task that fails here too has not failed for the sake of the node that it came from.
    const auto last = job.failed_on.find(task.position);
    if (last != job.failed_on.end() && !health.is_set_aside && last->second.first != id &&
        ailing_.contains(last->second.first) && nodes_.at(last->second.first).health.is_set_aside &&
        nodes_.at(last->second.first).health.programs == std::vector{program})
        clear_failures(last->second.first);
    job.failed_on[task.position] = {id, node.heard};

    if (health.failures++ == 0) health.since = node.heard;
    if (outcome.ended > 0)
        health.longest_failure =
            std::max(health.longest_failure,
                     from_seconds(std::clamp(outcome.ended - outcome.started, 0.0, 1e8)));
    if (!health.has_failed(program)) health.programs.push_back(program);
    if (health.programs.size() > kProgramsRemembered)
        health.programs.erase(health.programs.begin());

    const auto succeeds_elsewhere_since = [&](Time since) {
        const auto success = successes_.find(program);
        return success != successes_.end() && success->second.first != id &&
               success->second.second + kRecent >= since;
    };
    const auto former = std::ranges::find(node.streaks, program, &ProgramStreak::program);
    ProgramStreak streak =
        former != node.streaks.end() ? *former : ProgramStreak{program, 0, node.heard};
    ++streak.failures;
    if (former != node.streaks.end()) node.streaks.erase(former);
    if (node.streaks.size() == kProgramsRemembered) node.streaks.erase(node.streaks.begin());
    node.streaks.push_back(streak);
    node.last_failure = node.heard;
    if (!health.is_ailing() && keeps_failing(node, program) &&
        succeeds_elsewhere_since(streak.since)) {
        health.failures = streak.failures;
        health.since = streak.since;
        health.runs_other_programs = true;
    }

    if (health.is_ailing() && ailing_.insert(id).second) {
        health.last_trial = node.heard;
        sound_room_.clear();
        if (node.prefetched() > 0) recall(id, node.held);
    }
    const bool succeeds_elsewhere = succeeds_elsewhere_since(health.since);
    const bool fails_at_everything = health.programs.size() >= kManyPrograms &&
                                     health.failures >= 2 * health.threshold &&
                                     ailing_.size() < nodes_.size();
    if (health.is_ailing() && (succeeds_elsewhere || fails_at_everything))
        set_aside(id, succeeds_elsewhere);
    reindex(id);
}

// What the node was given before it was set aside is excused only in a long streak. Short ones
// happen by chance where many tasks fail, and those tasks should not run twice.
bool Dispatcher::is_to_blame(NodeId id, TaskId task) const {
    if (!ailing_.contains(id)) return false;
    const Node& node = nodes_.at(id);
    const Health& health = node.health;
    const Job& job = jobs_.at(task.job);
    const JobRules& rules = job.rules;
    return health.is_set_aside &&
           (health.is_confirmed || job.history.at(task.position).attempts == 0) &&
           (health.has_had_trial || health.failures >= 2 * health.threshold) &&
           avoids(rules, node, node.heard);
}

bool Dispatcher::keeps_failing(const Node& node, std::uint64_t program) {
    const auto streak = std::ranges::find(node.streaks, program, &ProgramStreak::program);
    return streak != node.streaks.end() && streak->failures >= node.health.threshold;
}

void Dispatcher::note_trial(Node& node, const JobRules& rules, Time now) {
    if (!avoids(rules, node, now)) return;
    node.health.has_had_trial = true;
    node.health.last_trial = now;
    node.health.pause = std::min(node.health.pause * 2, kMaxPause);
}

void Dispatcher::set_aside(NodeId id, bool is_confirmed) {
    Health& health = nodes_.at(id).health;
    health.is_confirmed |= is_confirmed;
    if (health.is_set_aside) return;
    health.is_set_aside = true;
    effects_.records.emplace_back(record::SetAside{id, true});
}

void Dispatcher::restore_set_aside(NodeId id) {
    Health& health = nodes_.at(id).health;
    health = {.failures = health.threshold,
              .is_set_aside = true,
              .is_confirmed = true,
              .has_had_trial = true};
    ailing_.insert(id);
}

// Each false alarm doubles the streak that the next one takes.
void Dispatcher::clear_failures(NodeId id) {
    if (!has_node(id)) return;
    Health& health = nodes_.at(id).health;
    health.has_succeeded = true;
    if (health.failures == 0) return;
    if (health.is_set_aside) effects_.records.emplace_back(record::SetAside{id, false});
    health = {
        .threshold = std::min(health.threshold * (health.is_set_aside ? 2 : 1), kMaxThreshold),
        .has_succeeded = true};
    if (ailing_.erase(id) > 0) sound_room_.clear();
    reindex(id);
}

void Dispatcher::review_health(Time now) {
    sound_room_.clear();
    std::erase_if(successes_,
                  [&](const auto& success) { return now - success.second.second > kSteady; });
    if (ailing_.empty()) return;
    const std::map<std::uint64_t, Time> sound_programs = programs_on_sound_nodes();
    for (const NodeId id : std::set(ailing_)) {
        const Node& node = nodes_.at(id);
        const auto has_outlasted = [&](Time since, Duration least) {
            return since != kNever &&
                   now - since >= std::max(least, 2 * node.health.longest_failure);
        };
        // A task from before the streak shows nothing about what has gone wrong since.
        const auto is_steady = [&](Time since) {
            return since >= node.health.since && has_outlasted(since, kSteady);
        };
        if (node.health.runs_other_programs) {
            // No trial has come for long, so the program is no longer being run.
            if (now - node.last_failure > kSteady + 2 * node.health.pause) clear_failures(id);
        } else if (std::ranges::any_of(node.running, is_steady,
                                       [](const auto& run) { return run.second.since; }) ||
                   std::ranges::any_of(node.parts, [&](TaskId task) {
                       return !jobs_.at(task.job).rules.visit && is_steady(gangs_.at(task).since);
                   })) {
            clear_failures(id);
        } else if (std::ranges::any_of(node.health.programs, [&](std::uint64_t program) {
                       return sound_programs.contains(program) &&
                              has_outlasted(sound_programs.at(program), kRecent);
                   })) {
            set_aside(id, true);
        }
    }
}

std::map<std::uint64_t, Time> Dispatcher::programs_on_sound_nodes() const {
    std::map<std::uint64_t, Time> programs;
    const auto note = [&](JobId job, Time since) {
        Time& oldest = programs.try_emplace(jobs_.at(job).rules.program, kNever).first->second;
        oldest = std::min(oldest, since);
    };
    for (const auto& [id, node] : nodes_) {
        if (!node.is_up() || node.health.is_ailing()) continue;
        for (const auto& [job, tasks] : node.tasks) note(job, kNever);
        for (const auto& [task, run] : node.running) note(task.job, run.since);
        for (const TaskId task : node.parts) note(task.job, gangs_.at(task).since);
    }
    return programs;
}

bool Dispatcher::has_room_on_sound_nodes(const JobRules& rules, Time now) const {
    const auto [answer, is_new] = sound_room_.try_emplace({rules.shape, rules.time_needed()});
    if (!is_new) return answer->second;
    const RoomOn room_when_empty = [&](NodeId id) -> std::uint64_t {
        const Node& node = nodes_.at(id);
        // One that is only reconnecting, as all do after a restart, will be back at once.
        if (node.silent || node.is_leaving || node.health.is_ailing() || !fits(rules, node, now))
            return 0;
        return ranks_fitting(rules.shape, node.traits.capacity, node.traits.capacity.total);
    };
    answer->second = !lay_on_any_block(rules, now, room_when_empty).empty();
    return answer->second;
}

bool Dispatcher::avoids(const JobRules& rules, const Node& node, Time now) const {
    const Health& health = node.health;
    if (!health.is_ailing() || rules.visit || !has_room_on_sound_nodes(rules, now)) return false;
    if (health.runs_other_programs) return keeps_failing(node, rules.program);
    return health.is_set_aside ||
           (health.has_failed(rules.program) && runs_on_sound_nodes(rules.program));
}

bool Dispatcher::runs_on_sound_nodes(std::uint64_t program) const {
    if (!sound_programs_) sound_programs_ = programs_on_sound_nodes();
    return sound_programs_->contains(program);
}

bool Dispatcher::has_clean_record(const Node& node, Time now) {
    return node.health.failures == 0 &&
           (node.streaks.empty() || now >= node.last_failure + kRetryTimeout);
}

bool Dispatcher::will_try(NodeId id, TaskId task, Time now) const {
    const Node& node = nodes_.at(id);
    const Health& health = node.health;
    if (has_clean_record(node, now)) return true;
    const Job& job = jobs_.at(task.job);
    if (avoids(job.rules, node, now)) {
        // A program that has not failed here need not wait long to show that the node is sound.
        const Duration pause = health.has_failed(job.rules.program) ? health.pause : kShortestPause;
        const bool has_no_other_judge =
            !health.is_confirmed && !runs_on_sound_nodes(job.rules.program);
        const bool is_first = job.history.at(task.position).attempts == 0;
        return now >= health.last_trial + pause && !job.rules.runs_once &&
               (is_first || has_no_other_judge);
    }
    const auto last = job.failed_on.find(task.position);
    if (last == job.failed_on.end() || last->second.first != id || job.rules.shape.has_ranks() ||
        now >= last->second.second + kRetryTimeout)
        return true;
    return std::ranges::none_of(nodes_, [&](const auto& other) {
        return other.first != id && other.second.takes_work() &&
               other.second.health.failures == 0 && fits(job.rules, other.second, now);
    });
}

std::optional<Range> Dispatcher::offer(NodeId id, JobId job, const RangeSet& waiting,
                                       Time now) const {
    const Node& node = nodes_.at(id);
    const Histories& history = jobs_.at(job).history;
    const bool is_trial = avoids(jobs_.at(job).rules, node, now);
    for (auto position = waiting.first_from(0); position;) {
        if (will_try(id, {job, *position}, now)) {
            Range tasks = Range::of(*position);
            while (!is_trial && tasks.size() < window(node) && waiting.contains(tasks.end) &&
                   will_try(id, {job, tasks.end}, now))
                ++tasks.end;
            return tasks;
        }
        if (history.at(*position).attempts == 0) break;  // no other would be taken either
        position = waiting.first_from(is_trial ? history.end_of_run(*position) : *position + 1);
    }
    return std::nullopt;
}

}  // namespace pilot::core
