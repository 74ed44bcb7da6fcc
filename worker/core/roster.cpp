#include "worker/core/roster.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace pilot::node {
namespace {

/// A worker's followers are this much work, or one task that is no longer.
constexpr Duration kStock = 10ms;
constexpr std::size_t kMostFollowers = 64;
constexpr std::size_t kLargestFollower = 16 * kKiB;

}  // namespace

void Roster::grant(Task task) {
    if (closed_) return give_back(task.id);
    queue_.push_back(std::move(task));
}

void Roster::recall(std::uint64_t count) {
    for (; count > 0 && queue_.size() > free_.size(); --count) {
        give_back(queue_.back().id);
        queue_.pop_back();
    }
}

std::vector<Assignment> Roster::cancel(JobId job, Range tasks) {
    give_back(job, tasks);
    std::vector<Assignment> concerned = assigned();
    std::erase_if(concerned, [&](const Assignment& each) {
        return each.task.id.job != job || !tasks.contains(each.task.id.position);
    });
    return concerned;
}

std::vector<Assignment> Roster::close() {
    closed_ = true;
    for (const Task& task : std::exchange(queue_, {})) give_back(task.id);
    return assigned();
}

void Roster::worker_up(WorkerIndex worker) {
    workers_.at(worker).is_up = true;
    if (!workers_[worker].is_booked) free_.push_back(worker);
}

void Roster::book(WorkerIndex worker) {
    workers_.at(worker).is_booked = true;
    std::erase(free_, worker);
}

void Roster::release(WorkerIndex worker) {
    workers_.at(worker).is_booked = false;
    if (workers_[worker].is_up) free_.push_back(worker);
}

void Roster::worker_down(WorkerIndex worker) {
    workers_.at(worker).is_up = false;
    std::erase(free_, worker);
    declined(worker, workers_[worker].followers.size());
}

void Roster::ended(WorkerIndex worker, bool failed, Duration taken) {
    Worker& post = workers_.at(worker);
    const Task task = std::exchange(post.task, std::nullopt).value();
    if (!post.followers.empty()) {
        post.task = std::move(post.followers.front());
        post.followers.pop_front();
    }
    post.last_taken = std::max<Duration>(taken, 1us);
    // The coordinator decides whether they still run, and must do so before they start.
    if (failed && task.terms.counts_failures) give_back(task.id.job, Range::everything());
    if (post.is_up && !post.task) free_.push_back(worker);
    if (taken < kStock) quick_.push_back(worker);
}

void Roster::declined(WorkerIndex worker, std::size_t count) {
    for (auto& followers = workers_.at(worker).followers; count > 0; --count) {
        give_back(followers.at(0).id);
        followers.pop_front();
    }
}

Duration Roster::slack() const {
    Duration least = kStock;
    for (const Worker& post : workers_) {
        if (post.followers.empty()) return 0s;
        least = std::min(least, std::min(post.last_taken, kStock) * std::ssize(post.followers));
    }
    return least;
}

bool Roster::may_follow(const Worker& post, Time now) const {
    const std::size_t count = post.followers.size() + 1;
    // The queue keeps as many for each other worker.
    if (is_paused_ || !post.is_up || !post.task || queue_.size() < count * workers_.size())
        return false;
    const Task& next = queue_.front();
    return count <= kMostFollowers && std::cmp_less_equal(count, kStock / post.last_taken) &&
           !next.terms.counts_failures && next.line.size() <= kLargestFollower &&
           now + next.terms.time_limit <= deadline_;
}

RosterEffects Roster::advance(Time now) {
    RosterEffects effects;
    for (; !free_.empty() && !is_paused_; free_.pop_front()) {
        const std::optional<Task>& task = workers_[free_.front()].task = take_next(now);
        if (!task) break;
        effects.start.push_back({free_.front(), *task});
    }
    for (const WorkerIndex worker : std::exchange(quick_, {})) {
        for (Worker& post = workers_[worker]; may_follow(post, now);)
            effects.start.push_back({worker, post.followers.emplace_back(take_next(now).value())});
    }
    effects.returned = std::exchange(returned_, {});
    return effects;
}

TaskSets Roster::holdings() const {
    TaskSets held;
    for (const Task& task : queue_) held[task.id.job].insert(Range::of(task.id.position));
    for (const auto& [worker, task] : assigned())
        held[task.id.job].insert(Range::of(task.id.position));
    return held;
}

std::vector<Assignment> Roster::assigned() const {
    std::vector<Assignment> all;
    for (WorkerIndex worker = 0; worker < workers_.size(); ++worker) {
        // From the last, so that each is called off before its turn can come.
        const Worker& post = workers_[worker];
        for (const Task& task : std::views::reverse(post.followers)) all.push_back({worker, task});
        if (post.task) all.push_back({worker, *post.task});
    }
    return all;
}

std::optional<Task> Roster::take_next(Time now) {
    while (!queue_.empty()) {
        Task task = std::move(queue_.front());
        queue_.pop_front();
        if (now + task.terms.time_limit <= deadline_) return task;
        give_back(task.id);
    }
    return std::nullopt;
}

void Roster::give_back(JobId job, Range tasks) {
    std::erase_if(queue_, [&](const Task& task) {
        if (task.id.job != job || !tasks.contains(task.id.position)) return false;
        give_back(task.id);
        return true;
    });
}

}  // namespace pilot::node
