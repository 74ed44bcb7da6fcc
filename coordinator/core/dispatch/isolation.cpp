// Finding the task that kills its node, as the OOM killer may make it do.
//
// All tasks of a node are lost together, and nothing shows which was to blame. So a task that has
// been lost twice is a suspect, and each further loss lets it share a node with fewer suspects. Its
// last attempt has its nodes to itself, so that a task fails only for what it has done itself.
#include <algorithm>
#include <utility>

#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/placement/layout.h"

namespace pilot::core {
namespace {

/// How many kinds of suspect that cannot start are passed over.
constexpr int kMaxSuspectsSkipped = 64;

/// Half of the workers after two losses, and an eighth after three.
std::uint64_t suspects_allowed(std::uint32_t losses, std::uint64_t workers) {
    return std::max<std::uint64_t>(workers / (losses == kLossesOfSuspect ? 2 : 8), 1);
}

}  // namespace

void Dispatcher::place_suspects(Time now) {
    std::vector<Gang::Part> wanted;
    int skipped = 0;
    for (auto job = suspects_.head_after(std::nullopt); job && skipped < kMaxSuspectsSkipped;) {
        const TaskId task{job->job, suspects_.front(*job).value()};
        std::vector<Gang::Part> parts = find_place_apart(task, false, now);
        if (parts.empty()) {
            if (wanted.empty()) wanted = find_place_apart(task, true, now);
            ++skipped;
        } else if (jobs_.at(task.job).rules.shape.is_plain()) {
            grant(parts.front().node, {task.job, Range::of(task.position), 1}, 1);
        } else {
            launch(task, std::move(parts), now);
        }
        if (!suspects_.front(*job) || suspects_.front(*job) == task.position)
            job = suspects_.head_after(job);
    }
    keep_for_suspect(std::move(wanted));
}

// With `may_wait`, the nodes are chosen as if their ordinary tasks had ended.
std::vector<Gang::Part> Dispatcher::find_place_apart(TaskId task, bool may_wait, Time now) const {
    const JobRules& rules = jobs_.at(task.job).rules;
    const std::uint32_t losses = jobs_.at(task.job).history.at(task.position).losses;
    return lay_on_any_block(rules, now, [&](NodeId id) -> std::uint64_t {
        const Node& node = nodes_.at(id);
        const Capacity& capacity = node.traits.capacity;
        if (!node.is_up() || node.is_isolating() || !fits(rules, node, now) ||
            avoids(rules, node, now))
            return 0;
        const bool is_apart =
            losses + 1 >= kMaxLosses
                ? may_wait || node.is_empty()
                : node.suspects.size() < suspects_allowed(losses, capacity.total.workers);
        return is_apart
                   ? ranks_fitting(rules.shape, capacity, may_wait ? capacity.total : node.free())
                   : 0;
    });
}

void Dispatcher::keep_for_suspect(std::vector<Gang::Part> parts) {
    const auto mark = [&](bool is_kept) {
        for (const Gang::Part& part : kept_for_suspect_) {
            if (!has_node(part.node)) continue;
            nodes_.at(part.node).is_kept_for_suspect = is_kept;
            reindex(part.node);
        }
    };
    mark(false);
    kept_for_suspect_ = std::move(parts);
    mark(true);
}

void Dispatcher::note_suspects(Node& node, JobId job, Range tasks) {
    const Histories& history = jobs_.at(job).history;
    for (Position position = tasks.begin; position < tasks.end;) {
        const std::uint32_t losses = history.at(position).losses;
        if (losses >= kLossesOfSuspect) {
            node.suspects[{job, position++}] = losses;
        } else {
            position = history.end_of_run(position);
        }
    }
}

}  // namespace pilot::core
