// The arithmetic of blocks on demand: what the blocks in hand will serve, and which block would
// serve the rest.
#pragma once

#include <span>

#include "coordinator/core/provision/demand.h"

namespace pilot::core {

/// The blocks that a site can give.
struct Offer {
    std::uint32_t most_nodes = 1;
    std::uint32_t step = 1;
    Duration walltime{};  // 0: no limit
    Duration overhead{};  // the part of it in which no task can run
    Capacity node;
    // Otherwise they are a guess, until a node has joined.
    bool are_cores_known = true;
    bool are_workers_known = true;

    /// Its node, or where that would not do for the task, the best that it may turn out to be.
    Capacity node_for(const Shape& shape) const;

    /// What a task may count on in its longest block.
    Duration usable_time() const { return walltime > 0s ? walltime - overhead : 24h * 9999; }
};

struct BlockSize {
    std::uint32_t nodes = 0;
    Duration walltime{};
};

/// A block in hand, running or not.
struct Supply {
    std::uint32_t nodes = 0;
    Capacity node;
    Duration time_left{};
    const Offer* offer = nullptr;  // instead of `node`, while none has joined
    bool is_expiring = false;      // its successor should be in the queue by now
    double free = 1;               // the share of it that no task has been counted on
    bool is_needed = false;        // by waiting tasks
};

/// Waiting tasks that no block in hand will serve.
struct Shortfall {
    Demand demand;
    double at_once = 0;   // how many of them are worth running side by side
    double unseated = 0;  // how many would still wait if all turned out to be long
    bool has_no_block = false;
    bool fits_none = true;  // not even one that is about to end
};

/// A task that is shorter than `horizon` counts for that much less: a block for it alone would
/// come too late, or be idle too soon.
std::vector<Shortfall> find_shortfalls(std::span<const Demand> demands, std::span<Supply> supplies,
                                       Duration horizon);

bool can_serve(const Offer& offer, const Demand& demand);

/// The smallest and shortest block for them, all of which the offer can serve. `blocks_left` is
/// how many more may be asked for, this one included.
BlockSize size_block(const Offer& offer, std::span<const Shortfall> shortfalls,
                     std::uint32_t blocks_left);

}  // namespace pilot::core
