// Which blocks to ask for, and which to give back. A pool is a site whose blocks come and go with
// the queue. Like the dispatcher and the block tracker, the autoscaler has no I/O and no clock.
#pragma once

#include "common/rate_limit.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/provision/block_tracker.h"
#include "coordinator/core/provision/sizing.h"

namespace pilot::core {

/// After so many failed starts in a row, a pool with no running block is paused.
inline constexpr std::uint32_t kMaxFailedStarts = 3;

struct PoolRules {
    Offer offer;
    std::uint32_t min_blocks = 0;
    std::uint32_t max_blocks = 1;
    std::optional<std::uint64_t> total_blocks;
    Duration submit_interval{};
};

/// What is stored of a pool.
struct PoolStatus {
    enum class State : std::uint8_t { kActive, kPaused, kUsedUp };

    PoolId id = 0;
    State state = State::kActive;
    std::uint64_t submitted = 0;
    std::string reason;  // for what it does, or does not do

    bool operator==(const PoolStatus&) const = default;
};

/// What was asked for. Fixed blocks have these too, since they take their share of the work.
struct BlockShape {
    PoolId pool = 0;  // 0: a fixed block
    std::uint32_t nodes = 0;
    Capacity node;
    Duration walltime{};  // 0: no limit
    std::optional<Duration> idle_timeout;
};

struct AutoscalerEffects {
    struct Order {
        PoolId pool;
        BlockSize size;
    };
    struct Release {
        BlockId block;
        std::string reason;
    };

    /// To be answered by add_block() or order_failed() before the next advance().
    std::optional<Order> order;
    /// No task is on them. Their nodes must be closed before the dispatcher next advances.
    std::vector<Release> releases;
    std::vector<BlockId> closed;      // to be given no more work
    std::vector<PoolStatus> changed;  // to be stored with the block that is ordered
    std::vector<PoolId> learned;      // their offer has changed
};

class Autoscaler {
public:
    /// Replaces the rules of one that is there, and forgets its failures.
    void put_pool(const PoolStatus& status, const PoolRules& rules);
    void remove_pool(PoolId id) { pools_.erase(id); }
    void add_block(BlockId id, const BlockShape& terms, Time now);
    void block_changed(const BlockStatus& status, Time now);
    void order_failed(PoolId id, const std::string& reason, Time now);
    /// There is new work.
    void advance_soon() { due_ = std::min(due_, last_review_ + kSoonestReview); }

    AutoscalerEffects advance(const Dispatcher& dispatcher, Time now);
    Time next_due() const { return is_needed() ? due_ : kNever; }

    const PoolStatus& status_of(PoolId id) const { return pools_.at(id).status; }
    bool is_failing(PoolId id) const {
        return pools_.at(id).failed_starts > 0 || status_of(id).state == PoolStatus::State::kPaused;
    }
    const Offer& offer_of(PoolId id) const { return pools_.at(id).rules.offer; }

private:
    static constexpr Duration kSoonestReview = 200ms;

    struct Pool {
        PoolStatus status;
        PoolStatus stored;
        PoolRules rules;
        RateLimit submissions;
        std::optional<Duration> queue_wait;
        std::uint32_t failed_starts = 0;
        Time failed_at = Time::min();
        Time retry_at;
        std::string last_failure;
        Time stranded_since = kNever;
        bool has_shown_node = false;
    };

    struct Block {
        BlockShape terms;
        BlockState state = BlockState::kSubmitting;
        Time ordered_at;
        Time started_at = kNever;
        Time useful_at;  // when it last had work, or any was counted on it
        BlockUse use;
        bool makes_way = false;

        bool is_pending() const { return state < BlockState::kRunning; }
    };

    bool is_needed() const { return !pools_.empty() || has_timeouts_; }
    std::uint32_t count_blocks(PoolId id, BlockState from, BlockState to) const;
    void observe(Block& block, const BlockUse& use, Time now, AutoscalerEffects& effects);

    std::optional<Supply> supply_of(const Block& block, PoolId viewer, Time now) const;
    std::vector<Shortfall> review(PoolId id, const std::vector<Demand>& demands, Time now);
    std::optional<BlockSize> decide(Pool& pool, std::vector<Shortfall> shortfalls, Time now) const;
    void make_way(Pool& pool, const std::vector<Shortfall>& shortfalls, Time now);
    std::string hindrance_to(const Pool& pool, Time now) const;
    void release_unused(Time now, AutoscalerEffects& effects);

    std::map<PoolId, Pool> pools_;
    std::map<BlockId, Block> blocks_;
    bool has_timeouts_ = false;
    Time due_;
    Time last_review_;
};

}  // namespace pilot::core
