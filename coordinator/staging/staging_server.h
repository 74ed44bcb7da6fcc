#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "common/os/event_loop.h"
#include "common/os/system.h"
#include "common/state/state_directory.h"
#include "coordinator/agents/job_definitions.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/endpoint.h"
#include "coordinator/staging/staged_files.h"

namespace pilot {

/// Answers the transfer clients of running tasks, on a thread of its own. It works out each path
/// from the job, so a node reaches only what its task was given.
class StagingServer {
public:
    StagingServer(const StateDirectory& directory, EventLoop& loop, Endpoint& endpoint,
                  core::Dispatcher& dispatcher, JobDefinitions& job_definitions)
        : directory_(directory),
          loop_(loop),
          endpoint_(endpoint),
          dispatcher_(dispatcher),
          job_definitions_(job_definitions) {}
    StagingServer(const StagingServer&) = delete;
    StagingServer& operator=(const StagingServer&) = delete;
    ~StagingServer();

    void serve(const Route& route, BlockId block, wire::Transfer request);
    /// Discards what has arrived for attempts that are over.
    void sweep();

private:
    struct Delivery {
        BlockId block;
        wire::AttemptId attempt;
        IncomingFile incoming;
        bool is_committed = false;  // only the thread looks at it
    };
    using Work = std::function<void(wire::TransferReply&)>;

    Work work_for(BlockId block, wire::Transfer request);
    void post(std::function<void()> work_item);
    void run();

    const StateDirectory& directory_;
    EventLoop& loop_;
    Endpoint& endpoint_;
    core::Dispatcher& dispatcher_;
    JobDefinitions& job_definitions_;
    std::string epoch_ = random_token();
    std::map<std::string, std::shared_ptr<Delivery>> deliveries_;  // by their tag
    std::mutex mutex_;
    std::condition_variable wakeup_;
    std::deque<std::function<void()>> work_items_;  // an empty one is the last
    std::thread thread_;
};

}  // namespace pilot
