// Carries out what the planner decides: keeps each site's pattern for its blocks, and stores what
// becomes of the site.
#pragma once

#include "coordinator/blocks.h"
#include "coordinator/nodes.h"

namespace pilot {

class Pools {
public:
    Pools(const Services& services, Blocks& blocks, Nodes& nodes, Inquiries& inquiries)
        : services_(services), blocks_(blocks), nodes_(nodes), inquiries_(inquiries) {}

    void adopt(const StoredFleet& stored);
    /// A site that is there already with the same request gets these options, and another chance.
    PoolId add(const wire::BlockSpec& spec);
    void close_all();
    void advance(Time now);

    bool empty() const { return patterns_.empty(); }

private:
    void remove(PoolId id);
    void store(PoolId id);
    void order(PoolId id, const core::BlockSize& size, Time now);

    Services services_;
    Blocks& blocks_;
    Nodes& nodes_;
    Inquiries& inquiries_;
    std::map<PoolId, wire::BlockSpec> patterns_;
    PoolId last_id_ = 0;
};

}  // namespace pilot
