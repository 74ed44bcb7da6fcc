// What nodes are told: the dispatcher's orders, fences and input, as messages.
#include <algorithm>

#include "common/overloaded.h"
#include "common/system.h"
#include "coordinator/nodes.h"
#include "proto/protocol.h"

namespace pilot {

void Nodes::broadcast(const std::vector<NodeId>& ids, wire::Exchange exchange) {
    std::vector<Route> routes(ids.size());
    std::ranges::transform(ids, routes.begin(), [&](NodeId id) { return nodes_.at(id).route; });
    std::erase(routes, Route());
    wire::ToAgent message;
    *message.add_orders()->mutable_exchange() = std::move(exchange);
    broadcaster_.send(routes, std::move(message));
}

void Nodes::address(const core::Order& order) {
    wire::ToAgent& message = mail_[nodes_.at(order.node).route];
    std::visit(Overloaded{
                   [&](const core::order::Grant& grant) {
                       *order_about(grant.job, order.node).mutable_grant() =
                           services_.catalog.describe(grant);
                   },
                   [&](const core::order::Launch& launch) {
                       const core::Gang* const gang = services_.dispatcher.gang_of(launch.task);
                       if (gang == nullptr ||
                           !services_.dispatcher.is_live(order.node, launch.task, gang->attempt))
                           return;
                       *order_about(launch.task.job, order.node).mutable_launch() =
                           describe_launch(launch.task, order.node);
                   },
                   [&](const core::order::Recall& recall) {
                       message.add_orders()->set_recall(recall.count);
                   },
                   [&](const core::order::Cancel& cancel) {
                       set_range(*message.add_orders()->mutable_cancel(), cancel.job, cancel.tasks);
                   },
               },
               order.what);
}

wire::Order& Nodes::order_about(JobId job, NodeId id) {
    Node& node = nodes_.at(id);
    wire::ToAgent& message = mail_[node.route];
    if (node.defined.insert(job).second) {
        *message.add_orders()->mutable_define() =
            services_.catalog.definition(job, node.block, node.contexts);
        told_of_[job].insert(id);
    }
    return *message.add_orders();
}

wire::Order::Launch Nodes::describe_launch(TaskId task, NodeId id) const {
    const core::Gang& gang = *services_.dispatcher.gang_of(task);
    wire::Order::Launch launch;
    *launch.mutable_task() =
        services_.catalog.describe({task.job, Range::of(task.position), gang.attempt});
    for (const core::Gang::Part& part : gang.parts) {
        if (part.node == id) {
            launch.set_own_part(static_cast<std::uint32_t>(launch.parts_size()));
            launch.set_workers_per_rank(
                static_cast<std::uint32_t>(part.booked.workers / part.ranks));
            launch.mutable_seats()->Add(part.seats.begin(), part.seats.end());
        }
        wire::Order::Launch::Part& described = *launch.add_parts();
        described.set_ranks(part.ranks);
        if (nodes_.contains(part.node))
            described.set_node(nodes_.at(part.node).hello.info().name());
    }
    return launch;
}

void Nodes::feed(const Route& client, std::uint64_t request, wire::Input input) {
    advance(current_time());  // so that the input follows the launch
    const core::Gang* const gang = services_.dispatcher.gang_of({input.job(), 0});
    if (gang == nullptr || gang->parts.front().is_done)
        return services_.gateway.reply(client, request, {});
    feeders_[input.job()] = {client, request, input.offset()};
    *mail_[nodes_.at(gang->parts.front().node).route].add_orders()->mutable_input() =
        std::move(input);
}

void Nodes::confirm_input(const wire::Input& taken) {
    const auto feeder = feeders_.find(taken.job());
    if (feeder == feeders_.end() || feeder->second.offset != taken.offset()) return;
    wire::Reply reply;
    reply.set_affected(1);
    services_.gateway.reply(feeder->second.route, feeder->second.request, reply);
    feeders_.erase(feeder);
}

void Nodes::adopt_definitions(NodeId id, const std::map<JobId, RangeSet>& holdings) {
    for (const auto& [job, tasks] : holdings) {
        if (services_.catalog.contains(job)) {
            told_of_[job].insert(id);
        } else {
            mail_[nodes_.at(id).route].add_orders()->set_undefine(job);
        }
    }
}

void Nodes::redefine(JobId job) {
    for (const NodeId id : told_of_[job]) {
        if (const auto node = nodes_.find(id); node != nodes_.end())
            node->second.defined.erase(job);
    }
}

void Nodes::retire(JobId job) {
    feeders_.erase(job);
    services_.catalog.remove(job);
    for (const NodeId id : told_of_[job]) {
        const auto node = nodes_.find(id);
        if (node == nodes_.end()) continue;
        node->second.defined.erase(job);
        mail_[node->second.route].add_orders()->set_undefine(job);
    }
    told_of_.erase(job);
}

}  // namespace pilot
