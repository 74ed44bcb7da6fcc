// Carries out what the fleet decides: writes each block's files, and calls its scheduler.
#pragma once

#include "bootstrap/block_plan.h"
#include "coordinator/inquiries.h"
#include "coordinator/journal/stored_fleet.h"

namespace pilot {

class Blocks {
public:
    Blocks(const Services& services, Inquiries& inquiries)
        : services_(services), inquiries_(inquiries) {}

    void adopt(const StoredFleet& stored, Time now);
    /// Refuses a block that cannot work. It is submitted once it has been stored.
    BlockId add(wire::BlockSpec spec, Time now);
    void advance(Time now);

    /// Whether a block has had workers, and none is left.
    bool all_ended() const { return had_nodes_ && blocks_.empty(); }
    /// The scheduler's ids of the blocks that are not over.
    std::vector<std::string> scheduler_ids() const;

private:
    struct Block {
        Block(wire::BlockSpec block_spec, const Path& directory)
            : spec(std::move(block_spec)), files{directory}, plan(spec, files) {}

        std::string scheduler_id(const std::string& ticket) const;

        wire::BlockSpec spec;
        BlockFiles files;
        BlockPlan plan;
    };

    void admit(BlockId id, const Block& block, const KeyPair& keys);
    void write_files(const Block& block) const;
    void start_call(const core::SchedulerCall& call);
    /// Blocks, and returns how to tell the fleet.
    EventLoop::Callback perform(const core::SchedulerCall& call, const Block& block);

    Services services_;
    Inquiries& inquiries_;
    std::map<BlockId, std::shared_ptr<const Block>> blocks_;
    BlockId last_id_ = 0;
    bool had_nodes_ = false;
    /// A thread for each call, so that one hanging scheduler holds up no other.
    std::map<BlockId, std::jthread> calls_;
};

}  // namespace pilot
