// The life of each block, from its submission until the scheduler has let go of it. Like the
// dispatcher, it is told events and answers with effects.
#pragma once

#include <map>
#include <set>

#include "common/model/poll_result.h"
#include "common/rate_limit.h"
#include "coordinator/core/model.h"

namespace pilot::core {

/// How a block's reason begins while its scheduler does not answer.
inline constexpr std::string_view kNoAnswer = "no news from the scheduler";

/// What is stored of a block.
struct BlockStatus {
    BlockId id = 0;
    BlockState state = BlockState::kSubmitting;
    std::string ticket;
    std::string reason;
    bool had_nodes = false;

    bool is_over() const { return state == BlockState::kEnded || state == BlockState::kFailed; }
    bool operator==(const BlockStatus&) const = default;
};

/// A call to a scheduler. A block has one at a time, and each is answered by submitted() or
/// polled().
struct SchedulerCall {
    enum class Kind : std::uint8_t { kSubmit, kPoll, kCancelAndPoll };
    Kind kind;
    BlockId block;
    std::string ticket;
};

struct BlockTrackerEffects {
    std::vector<BlockStatus> changed;  // to be stored before the calls are made
    std::vector<SchedulerCall> calls;
    std::vector<BlockId>
        gone;  // by the scheduler's word, while nodes of them are still on the books
};

class BlockTracker {
public:
    void add(BlockId id, PollPace pace, Time now);
    /// After a restart. A block that was being submitted is looked for, and never submitted again.
    void adopt(const BlockStatus& status, PollPace pace, Time now);

    void submitted(BlockId id, const Submission& submission, Time now);
    /// `log_tail` is the end of the job's log, if the job is gone or lacks nodes.
    void polled(BlockId id, const PollResult& poll_result, const std::string& log_tail, Time now);
    /// For a remote site: why its login host is out of reach, or nothing if it is not.
    void note_connection(BlockId id, const std::string& trouble, Time now);
    void node_joined(BlockId id);
    /// `reason` is the node's own, if it said goodbye.
    void node_left(BlockId id, const std::string& reason, Time now);
    /// Gives it back. Its nodes are given time to leave before its job is cancelled.
    void release(BlockId id, const std::string& reason, Time now);
    void release_all(Time now);

    BlockTrackerEffects advance(Time now);
    /// When advance() next has something to do, if no event comes first.
    Time next_due() const;

    bool empty() const { return blocks_.empty(); }
    /// Whether nothing is left to give back. Leases of nodes that have fallen silent may be left.
    bool is_released(Time now) const;
    bool takes_nodes(BlockId id) const;
    std::vector<BlockStatus> statuses() const;

private:
    struct Block {
        BlockStatus status;
        BlockStatus stored;
        PollPace pace;
        Duration interval{};
        Time due;
        Time cancel_after = kNever;
        Time doubt_until;  // a job that was not found may still turn up
        Time answered;
        Time missing_since = kNever;
        std::string fault;  // why the scheduler will never run it
        std::string release_reason = "released";
        bool is_cut_off = false;
        bool is_given_up = false;
        bool has_outlived_job = false;
        bool was_cancelled = false;  // by the latest call
        bool needs_submit = false;
        bool calling = false;
        std::uint32_t nodes = 0;
    };

    static void advance_soon(Block& block, Time now);
    static void advance_without_job(Block& block);
    std::set<Duration> paces_to_poll(Time now);
    static void note_presence(Block& block, const PollResult& poll_result);
    void note_absence(Block& block, const PollResult& poll_result, const std::string& log_tail,
                      Time now);
    static void conclude(Block& block, const PollResult& poll_result, const std::string& log_tail);

    std::map<BlockId, Block> blocks_;
    std::map<Duration, RateLimit> polls_;  // by the slowest pace, which tells the kind of scheduler
    std::vector<BlockId> gone_;
};

}  // namespace pilot::core
