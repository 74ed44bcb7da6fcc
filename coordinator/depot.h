#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "common/system.h"
#include "coordinator/services.h"
#include "coordinator/staged_files.h"

namespace pilot {

/// Answers the couriers of running tasks, on a thread of its own. It works out each path from the
/// job, so a node reaches only what its task was given.
class Depot {
public:
    explicit Depot(const Services& services) : services_(services) {}
    Depot(const Depot&) = delete;
    Depot& operator=(const Depot&) = delete;
    ~Depot();

    void serve(const Route& route, BlockId block, wire::Transfer request);
    /// Discards what has arrived for attempts that are over.
    void sweep();

private:
    struct Delivery {
        BlockId block;
        wire::AttemptId attempt;
        Arrival arrival;
        bool is_committed = false;  // only the thread looks at it
    };
    using Work = std::function<void(wire::TransferReply&)>;

    Work work_for(BlockId block, wire::Transfer request);
    void post(std::function<void()> errand);
    void run();

    Services services_;
    std::string epoch_ = random_token();
    std::map<std::string, std::shared_ptr<Delivery>> deliveries_;  // by their tag
    std::mutex mutex_;
    std::condition_variable wakeup_;
    std::deque<std::function<void()>> errands_;  // an empty one is the last
    std::thread thread_;
};

}  // namespace pilot
