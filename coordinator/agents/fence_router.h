#pragma once

#include <map>

#include "coordinator/core/dispatch/dispatcher.h"
#include "proto/agent.pb.h"

namespace pilot {

/// Passes data between the parts of subjobs: see Exchange in proto/agent.proto.
class FenceRouter {
public:
    using Send = std::function<void(NodeId, const wire::Exchange&)>;

    using Broadcast = std::function<void(const std::vector<NodeId>&, wire::Exchange)>;

    FenceRouter(core::Dispatcher& dispatcher, Send send, Broadcast broadcast)
        : dispatcher_(dispatcher), send_(std::move(send)), broadcast_(std::move(broadcast)) {}

    void receive(NodeId node, wire::Exchange exchange);
    /// Asks the node again for what it owes.
    void node_rejoined(NodeId node);
    /// Fails the gang if a fence waits for a part that has ended, and settles those that all others
    /// have had.
    void part_ended(TaskId task);
    void forget(TaskId task) { subjobs_.erase(task); }

private:
    struct Round {
        std::vector<std::uint32_t> parts;
        std::map<std::uint32_t, std::string> data;  // by part
        std::set<std::uint32_t> confirmed;          // these have the result
        bool is_settled = false;

        bool is_complete() const { return data.size() == parts.size(); }
    };

    struct Subjob {
        std::map<std::string, std::map<std::uint32_t, Round>> fences;
        std::map<std::pair<std::uint32_t, std::uint32_t>, wire::Exchange>
            fetches;  // by asker and rank
    };

    void join_fence(const core::Gang& gang, std::uint32_t part, wire::Exchange exchange);
    /// Tells the parts of each round whose data none of them can need again.
    void settle(TaskId task, const core::Gang& gang);
    void pass_fetch(const core::Gang& gang, wire::Exchange exchange);
    void send(const core::Gang& gang, std::uint32_t part, const wire::Exchange& exchange) const;
    void blame(TaskId task, std::uint32_t part);

    core::Dispatcher& dispatcher_;
    Send send_;
    Broadcast broadcast_;
    std::map<TaskId, Subjob> subjobs_;
};

}  // namespace pilot
