// Carries out what the fleet decides: writes each block's files, and calls its scheduler.
#pragma once

#include "bootstrap/block_plan.h"
#include "coordinator/inquiries.h"
#include "coordinator/journal/stored_fleet.h"

namespace pilot {

class Blocks {
public:
    Blocks(const Services& services, Inquiries& inquiries)
        : services_(services), inquiries_(inquiries) {
        postbox_->loop = &services.loop;
    }
    Blocks(const Blocks&) = delete;
    Blocks& operator=(const Blocks&) = delete;
    ~Blocks() {
        const std::scoped_lock lock(postbox_->mutex);
        postbox_->loop = nullptr;
    }

    void adopt(const StoredFleet& stored, Time now);
    /// Refuses a block that cannot work. It is submitted once it has been stored.
    BlockId add(wire::BlockSpec spec, Time now);
    void advance(Time now);

    /// Cancels the blocks that there are now, without the journal, and without this object.
    std::function<void()> last_resort() const;

    /// Whether a block has had workers, and none is left.
    bool all_ended() const { return had_nodes_ && blocks_.empty(); }
    /// The scheduler's ids of the blocks that are not over.
    std::vector<std::string> scheduler_ids() const;

private:
    struct Block {
        Block(wire::BlockSpec block_spec, const Path& directory, Relays& relays);

        std::string scheduler_id(const std::string& ticket) const;

        wire::BlockSpec spec;

        BlockPlan plan;
        Path connection_file;               // in the state directory
        std::shared_ptr<RemoteHost> relay;  // null for a site that is not remote
        std::shared_ptr<Host> host;
    };

    struct Errand {
        core::SchedulerCall call;
        std::shared_ptr<const Block> block;
        bool lacks_nodes = false;
    };

    /// Where the threads that call schedulers leave their results, while there is someone to read.
    struct Postbox {
        std::mutex mutex;
        EventLoop* loop = nullptr;
    };

    void admit(BlockId id, const Block& block, const KeyPair& keys,
               const std::vector<std::string>& listen);

    void start_calls(const std::vector<core::SchedulerCall>& calls);
    // These block, and return how to tell the fleet.
    static EventLoop::Callback submit(Host& host, const Errand& errand, const Path& root,
                                      core::Fleet& fleet);
    static EventLoop::Callback poll(Host& host, const std::vector<Errand>& errands,
                                    core::Fleet& fleet);

    Services services_;
    Inquiries& inquiries_;
    std::map<BlockId, std::shared_ptr<const Block>> blocks_;
    BlockId last_id_ = 0;
    bool had_nodes_ = false;
    std::set<BlockId> unheard_of_;  // their scheduler does not answer, and the log has said so
    std::shared_ptr<Postbox> postbox_ = std::make_shared<Postbox>();
};

}  // namespace pilot
