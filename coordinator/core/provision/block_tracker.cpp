#include "coordinator/core/provision/block_tracker.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace pilot::core {
namespace {

/// Enough for a node to end tasks that ignore TERM, and to report them.
constexpr Duration kTimeToLeave = 8s;
/// How long a busy scheduler may take to list a job whose submission it did not answer.
constexpr Duration kTimeToAppear = 30s;

constexpr int kPollBurst = 10;

/// How long a job must be missing from the scheduler's listings before that is believed.
constexpr Duration kTimeToReappear = 15s;

std::string with_detail(std::string summary, const std::string& detail) {
    return detail.empty() ? summary : summary.append(": ").append(detail);
}

}  // namespace

void BlockTracker::add(BlockId id, PollPace pace, Time now) {
    blocks_[id] = {.status = {.id = id},
                   .stored = {.id = id},
                   .pace = pace,
                   .due = now,
                   .answered = now,
                   .needs_submit = pace.has_job()};
}

void BlockTracker::adopt(const BlockStatus& status, PollPace pace, Time now) {
    Block& block =
        blocks_[status.id] = {.status = status, .stored = status, .pace = pace, .answered = now};
    if (status.ticket.empty()) block.doubt_until = now + kTimeToAppear;
    if (status.state == BlockState::kDraining) block.cancel_after = now;
    advance_soon(block, now);
}

void BlockTracker::submitted(BlockId id, const Submission& submission, Time now) {
    Block& block = blocks_.at(id);
    BlockStatus& status = block.status;
    block.calling = false;
    advance_soon(block, now);
    // Nodes that have joined prove a refusal wrong.
    const bool is_disproved =
        submission.verdict == Submission::Verdict::kRefused && status.had_nodes;
    switch (is_disproved ? Submission::Verdict::kUnknown : submission.verdict) {
        case Submission::Verdict::kAccepted:
            status.ticket = submission.ticket;
            if (status.state == BlockState::kSubmitting) status.state = BlockState::kQueued;
            break;
        case Submission::Verdict::kRefused:
            status.state = BlockState::kFailed;
            status.reason = with_detail("its job was refused", submission.words);
            break;
        case Submission::Verdict::kNotSent:
            status.state = BlockState::kEnded;
            status.reason = submission.words;
            break;
        case Submission::Verdict::kUnknown:
            if (status.state == BlockState::kSubmitting) status.reason = submission.words;
            block.doubt_until = now + kTimeToAppear;
            break;
    }
}

void BlockTracker::polled(BlockId id, const PollResult& poll_result, const std::string& log_tail,
                          Time now) {
    Block& block = blocks_.at(id);
    BlockStatus& status = block.status;
    block.calling = false;
    block.interval = std::min(block.interval * 2, block.pace.latest);
    block.due = now + block.interval;
    if (block.nodes > 0)
        block.due = std::min(block.due, std::max(block.cancel_after, now + block.pace.soonest));
    if (poll_result.state != PollResult::State::kNoAnswer) {
        block.answered = now;
        if (status.reason.starts_with(kNoAnswer)) status.reason.clear();
    }

    switch (poll_result.state) {
        case PollResult::State::kQueued:
        case PollResult::State::kRunning:
            if (status.state == BlockState::kRunning && block.nodes > 0) status.reason = log_tail;
            return note_presence(block, poll_result);
        case PollResult::State::kBroken:
            status.ticket = poll_result.ticket;
            block.fault = poll_result.words;
            if (!std::exchange(block.is_given_up, true)) advance_soon(block, now);
            return;
        case PollResult::State::kGone:
            return note_absence(block, poll_result, log_tail, now);
        case PollResult::State::kOutOfSight:
            if (block.nodes == 0) conclude(block, poll_result, "it was on another host");
            return;
        case PollResult::State::kNoAnswer:
            if (status.state == BlockState::kRunning && block.nodes == 0)
                return;  // keep the node's last words
            status.reason = with_detail(
                fmt::format("{} for {}", kNoAnswer, format_duration(now - block.answered)),
                poll_result.words);
            return;
    }
}

void BlockTracker::note_presence(Block& block, const PollResult& poll_result) {
    BlockStatus& status = block.status;
    status.ticket = poll_result.ticket;
    block.missing_since = kNever;
    const bool is_queued = poll_result.state == PollResult::State::kQueued;
    const bool is_requeued = status.state == BlockState::kRunning && block.nodes == 0 && is_queued;
    if (is_requeued) status.had_nodes = false;
    if (status.state == BlockState::kSubmitting || is_requeued) status.state = BlockState::kQueued;
    if (status.state == BlockState::kQueued)
        status.reason = is_queued ? poll_result.words : "starting";
}

// One empty listing proves nothing, so a job must stay missing for a while. It is then cancelled
// before it is given up, so that even a scheduler that has lied all along leaves nothing behind.
void BlockTracker::note_absence(Block& block, const PollResult& poll_result,
                                const std::string& log_tail, Time now) {
    if (block.status.ticket.empty() && now < block.doubt_until) return;
    block.missing_since = std::min(block.missing_since, now);
    block.due = std::min(block.due, now + std::max<Duration>(1s, block.pace.soonest * 8));
    const bool is_sure =
        poll_result.is_certain || block.status.ticket.empty() || block.was_cancelled;
    if (block.nodes > 0 && poll_result.nodes_may_live) {
        block.has_outlived_job = true;
        block.due = now + block.interval;
    } else if (block.nodes > 0) {
        if (poll_result.is_certain || now >= block.missing_since + kTimeToReappear)
            gone_.push_back(block.status.id);
    } else if (is_sure) {
        conclude(block, poll_result, log_tail);
    } else if (now >= block.missing_since + kTimeToReappear) {
        block.is_given_up = true;
        block.due = now;
    }
}

void BlockTracker::conclude(Block& block, const PollResult& poll_result,
                            const std::string& log_tail) {
    BlockStatus& status = block.status;
    const std::string& words = block.fault.empty() ? poll_result.words : block.fault;
    const std::string verdict = words.empty() ? "" : " (" + words + ")";
    if (status.state == BlockState::kDraining) {
        status.state = BlockState::kEnded;
        status.reason = block.release_reason;
    } else if (status.had_nodes || poll_result.was_preempted) {
        status.state = BlockState::kEnded;
        status.reason = status.reason.empty() ? with_detail("its job ended" + verdict, log_tail)
                                              : status.reason + verdict;
    } else if (!block.fault.empty()) {
        status.state = BlockState::kFailed;
        status.reason = "the scheduler cannot start its job: " + block.fault;
    } else {
        const bool was_seen = !status.ticket.empty() || !poll_result.ticket.empty();
        status.state = BlockState::kFailed;
        status.reason =
            was_seen ? with_detail("its job ended before any worker started" + verdict, log_tail)
                     : with_detail("its job never reached the scheduler", status.reason);
    }
}

void BlockTracker::note_connection(BlockId id, const std::string& trouble, Time now) {
    Block& block = blocks_.at(id);
    const bool was_cut_off = std::exchange(block.is_cut_off, !trouble.empty());
    if (was_cut_off && trouble.empty()) advance_soon(block, now);
    if (!was_cut_off && !trouble.empty() && !block.status.is_over())
        block.status.reason = with_detail(std::string(kNoAnswer), trouble);
}

void BlockTracker::node_joined(BlockId id) {
    Block& block = blocks_.at(id);
    ++block.nodes;
    block.status.had_nodes = true;
    block.is_given_up = false;
    block.missing_since = kNever;
    if (block.status.state == BlockState::kDraining) return;
    block.status.state = BlockState::kRunning;
    if (!block.status.reason.starts_with(kNoAnswer)) block.status.reason.clear();
}

void BlockTracker::node_left(BlockId id, const std::string& reason, Time now) {
    Block& block = blocks_.at(id);
    if (--block.nodes > 0) return;
    if (block.status.state == BlockState::kRunning) block.status.reason = reason;
    advance_soon(block, now);
}

void BlockTracker::release(BlockId id, const std::string& reason, Time now) {
    Block& block = blocks_.at(id);
    if (block.status.is_over() || block.status.state == BlockState::kDraining) return;
    block.status.state = block.needs_submit ? BlockState::kEnded : BlockState::kDraining;
    block.status.reason = block.release_reason = reason;
    block.cancel_after = now + kTimeToLeave;
    advance_soon(block, now);
}

void BlockTracker::release_all(Time now) {
    for (const auto& [id, block] : blocks_) release(id, "released", now);
}

// When one block's poll is due, the others of its pace join in, and share the call. Giving a block
// back is not held up by the limit.
std::set<Duration> BlockTracker::paces_to_poll(Time now) {
    std::set<Duration> paces;
    for (auto& [id, block] : blocks_) {
        const PollPace& pace = block.pace;
        if (block.calling || block.needs_submit || now < block.due || paces.contains(pace.latest))
            continue;
        RateLimit& limit =
            polls_.try_emplace(pace.latest, kPollBurst, pace.sustained).first->second;
        if (block.status.state == BlockState::kDraining) {
            paces.insert(pace.latest);
        } else if (now >= limit.next_allowed()) {
            paces.insert(pace.latest);
            limit.spend(now);
        } else {
            block.due = limit.next_allowed();
        }
    }
    return paces;
}

BlockTrackerEffects BlockTracker::advance(Time now) {
    using enum SchedulerCall::Kind;
    BlockTrackerEffects effects{.gone = std::exchange(gone_, {})};
    const std::set<Duration> due_paces = paces_to_poll(now);
    for (auto& [id, block] : blocks_) {
        if (!block.pace.has_job()) advance_without_job(block);
        if (block.status != block.stored) effects.changed.push_back(block.stored = block.status);
        if (block.status.is_over() || block.calling || !block.pace.has_job() ||
            (now < block.due && !due_paces.contains(block.pace.latest)))
            continue;
        const bool is_released = block.status.state == BlockState::kDraining &&
                                 (block.nodes == 0 || now >= block.cancel_after);
        block.was_cancelled = !block.status.ticket.empty() &&
                              (is_released || (block.is_given_up && block.nodes == 0));
        const auto check = block.was_cancelled ? kCancelAndPoll : kPoll;
        effects.calls.push_back(
            {std::exchange(block.needs_submit, false) ? kSubmit : check, id, block.status.ticket});
        block.calling = true;
    }
    std::erase_if(blocks_, [](const auto& block) { return block.second.status.is_over(); });
    return effects;
}

void BlockTracker::advance_without_job(Block& block) {
    BlockStatus& status = block.status;
    block.due = kNever;
    if (block.nodes > 0 || status.is_over()) return;
    const bool is_released = status.state == BlockState::kDraining;
    status.state = is_released ? BlockState::kEnded : BlockState::kQueued;
    if (!is_released) status.reason = "waiting for `pilot worker`";
}

bool BlockTracker::is_released(Time now) const {
    return std::ranges::all_of(blocks_, [&](const auto& entry) {
        const Block& block = entry.second;
        return (block.has_outlived_job || !block.pace.has_job()) && now >= block.cancel_after;
    });
}

Time BlockTracker::next_due() const {
    Time due = kNever;
    for (const auto& [id, block] : blocks_) {
        if (!block.calling) due = std::min(due, block.due);
    }
    return due;
}

bool BlockTracker::takes_nodes(BlockId id) const {
    const auto block = blocks_.find(id);
    return block != blocks_.end() && !block->second.status.is_over() &&
           block->second.status.state != BlockState::kDraining;
}

std::vector<BlockStatus> BlockTracker::statuses() const {
    std::vector<BlockStatus> all;
    all.reserve(blocks_.size());
    for (const auto& [id, block] : blocks_) all.push_back(block.status);
    return all;
}

void BlockTracker::advance_soon(Block& block, Time now) {
    block.interval = block.pace.soonest;
    block.due = now + block.interval;
}

}  // namespace pilot::core
