#pragma once

#include <list>

#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/endpoint.h"

namespace pilot {

/// Passes `pilot signal` on to the nodes, so that each task gets it exactly once. The order is
/// repeated until the node confirms it, and the node carries out each token once. The client is
/// answered when all have confirmed. If the coordinator dies before that, the client asks again.
class SignalRelay {
public:
    using Send = std::function<void(NodeId, const wire::Order&)>;

    SignalRelay(Endpoint& endpoint, const core::Dispatcher& dispatcher, Send send)
        : endpoint_(endpoint), dispatcher_(dispatcher), send_(std::move(send)) {}

    void signal(const Route& route, const wire::Request& request,
                const std::vector<wire::TaskRange>& tasks);
    void confirm(NodeId node, const std::string& token);
    /// To be called each second.
    void tick(Time now);

private:
    struct Delivery {
        Route route;
        std::uint64_t request = 0;
        std::string token;
        Time deadline;
        std::uint64_t tasks = 0;
        std::multimap<NodeId, wire::Order> unconfirmed;
    };

    /// Returns whether the client has been answered.
    bool answer_if_over(const Delivery& delivery, bool is_overdue);

    Endpoint& endpoint_;
    const core::Dispatcher& dispatcher_;
    Send send_;
    std::list<Delivery> deliveries_;
};

}  // namespace pilot
