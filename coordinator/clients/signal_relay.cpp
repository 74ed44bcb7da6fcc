#include "coordinator/clients/signal_relay.h"

#include "common/os/system.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr Duration kDeliveryTimeout = 20s;

}  // namespace

void SignalRelay::signal(const Route& route, const wire::Request& request,
                         const std::vector<wire::TaskRange>& tasks) {
    Delivery delivery{route, request.id(),
                      request.token().empty() ? random_token() : request.token(),
                      current_time() + kDeliveryTimeout};
    for (const wire::TaskRange& range : tasks) {
        std::set<NodeId> nodes;
        delivery.tasks += dispatcher_.find_running(range.job(), range_of(range), nodes);
        wire::Order order;
        *order.mutable_signal()->mutable_tasks() = range;
        order.mutable_signal()->set_number(request.signal());
        order.mutable_signal()->set_token(delivery.token);
        for (const NodeId node : nodes)
            send_(node, delivery.unconfirmed.emplace(node, order)->second);
    }
    if (!answer_if_over(delivery, false)) deliveries_.push_back(std::move(delivery));
}

// A node's orders travel in one message, so one confirmation stands for all.
void SignalRelay::confirm(NodeId node, const std::string& token) {
    deliveries_.remove_if([&](Delivery& delivery) {
        if (delivery.token == token) delivery.unconfirmed.erase(node);
        return answer_if_over(delivery, false);
    });
}

void SignalRelay::tick(Time now) {
    deliveries_.remove_if([&](Delivery& delivery) {
        std::erase_if(delivery.unconfirmed,
                      [&](const auto& order) { return !dispatcher_.has_node(order.first); });
        if (answer_if_over(delivery, now >= delivery.deadline)) return true;
        for (const auto& [node, order] : delivery.unconfirmed) send_(node, order);
        return false;
    });
}

bool SignalRelay::answer_if_over(const Delivery& delivery, bool is_overdue) {
    if (!delivery.unconfirmed.empty() && !is_overdue) return false;
    wire::Reply reply;
    reply.set_affected(delivery.tasks);
    if (!delivery.unconfirmed.empty())
        reply.set_refusal(
            fmt::format("a node has not answered for {}, so its tasks may not have had the signal",
                        format_duration(kDeliveryTimeout)));
    endpoint_.reply(delivery.route, delivery.request, std::move(reply));
    return true;
}

}  // namespace pilot
