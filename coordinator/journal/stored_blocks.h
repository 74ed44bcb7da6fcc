// Blocks and their nodes.
#pragma once

#include "coordinator/core/provision/autoscaler.h"
#include "coordinator/journal/journal.h"
#include "proto/client.pb.h"
#include "proto/journal.pb.h"

namespace pilot {

struct StoredBlock {
    core::BlockStatus status;
    wire::BlockSpec spec;
};

struct StoredNode {
    NodeId id = 0;
    BlockId block = 0;
    wire::Hello hello;
    std::uint64_t last_report = 0;
    bool is_set_aside = false;
};

struct StoredPool {
    core::PoolStatus status;
    wire::BlockSpec spec;
    wire::Promise promise;
};

/// Those that are not over, and the highest ids ever given.
struct StoredBlocks {
    std::vector<StoredBlock> blocks;
    std::vector<StoredNode> nodes;
    std::vector<StoredPool> pools;
    BlockId last_block = 0;
    NodeId last_node = 0;
    PoolId last_pool = 0;
    double last_sign_of_life = 0;
};

void add_block(Journal& journal, BlockId id, const wire::BlockSpec& spec, std::uint32_t nodes,
               const wire::Promise& promise);
void update_block(Journal& journal, const core::BlockStatus& status,
                  const std::string& scheduler_id);
/// Adds the node, or updates its description.
void put_node(Journal& journal, NodeId id, BlockId block, const wire::Hello& hello);
void put_pool(Journal& journal, const StoredPool& pool);
void remove_pool(Journal& journal, PoolId id);
/// So that an outage is not taken for time in which the nodes worked.
void note_sign_of_life(Journal& journal);
/// When a coordinator was last seen at work, in Unix seconds.
double last_sign_of_life(Journal& journal);

/// Records that the pilot has been told to stop, so that a restart goes on with that.
void note_stop(Journal& journal, bool cancels);
void clear_stop(Journal& journal);
/// Whether the stop that is under way cancels tasks; nothing if there is none.
std::optional<bool> find_stop(Journal& journal);

StoredBlocks load_blocks(Journal& journal);

}  // namespace pilot
