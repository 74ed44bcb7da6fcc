// Carries out what the autoscaler decides: keeps each site's pattern for its blocks, and stores
// what becomes of the site.
#pragma once

#include "coordinator/agents/agent_sessions.h"
#include "coordinator/blocks/blocks.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/provision/autoscaler.h"
#include "coordinator/core/provision/block_tracker.h"
#include "coordinator/journal/journal_thread.h"

namespace pilot {

class Pools {
public:
    Pools(JournalThread& journal, core::Dispatcher& dispatcher, core::BlockTracker& block_tracker,
          core::Autoscaler& autoscaler, Blocks& blocks, AgentSessions& sessions,
          QueryService& query_service)
        : journal_(journal),
          dispatcher_(dispatcher),
          block_tracker_(block_tracker),
          autoscaler_(autoscaler),
          blocks_(blocks),
          sessions_(sessions),
          query_service_(query_service) {}

    void adopt(const StoredBlocks& stored);
    /// A site that is there already with the same request gets these options, and another chance.
    PoolId add(const wire::BlockSpec& spec);
    void close_all();
    void advance(Time now);

    bool empty() const { return patterns_.empty(); }

private:
    void remove(PoolId id);
    void store(PoolId id);
    void order(PoolId id, const core::BlockSize& size, Time now);

    JournalThread& journal_;
    core::Dispatcher& dispatcher_;
    core::BlockTracker& block_tracker_;
    core::Autoscaler& autoscaler_;
    Blocks& blocks_;
    AgentSessions& sessions_;
    QueryService& query_service_;
    std::map<PoolId, wire::BlockSpec> patterns_;
    PoolId last_id_ = 0;
};

}  // namespace pilot
