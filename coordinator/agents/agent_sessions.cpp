#include "coordinator/agents/agent_sessions.h"

#include <spdlog/spdlog.h>

#include "common/os/system.h"
#include "common/text.h"
#include "coordinator/conversions.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr const char* kGivenUp =
    "this node was given up for lost, and its tasks have gone to others";
constexpr Duration kSignOfLifeInterval = 30s;
/// So many results that have no output are stored in the reserve of a full disk.
constexpr std::size_t kMaxResultsOnFullDisk = 1000;

core::NodeTraits traits_of(BlockId block, const wire::Hello& hello, Time now) {
    return {
        .block = block,
        .name = hello.info().name(),
        .block_nodes = hello.info().block_nodes(),
        .capacity = capacity_of(hello.info()),
        .lease = from_seconds(hello.lease_seconds()),
        .deadline = hello.has_seconds_left() ? now + from_seconds(hello.seconds_left()) : kNever};
}

std::string supervisor_of(BlockId block, const wire::Hello& hello) {
    return fmt::format("{} {}", block, hello.supervisor());
}

}  // namespace

void AgentSessions::adopt(const StoredBlocks& stored, Time now) {
    last_id_ = stored.last_node;
    for (const auto& [id, block, hello, last_report, is_set_aside] : stored.nodes) {
        nodes_[id] = {.block = block,
                      .hello = hello,
                      .last_report = last_report,
                      .last_heard = stored.last_sign_of_life};
        orders_.reset(id, block, hello.info().name(), {});
        by_supervisor_[supervisor_of(block, hello)] = id;
        dispatcher_.node_joined(id, traits_of(block, hello, now), now);
        if (is_set_aside) dispatcher_.restore_set_aside(id);
        block_tracker_.node_joined(block);
    }
}

void AgentSessions::receive(const Route& route, BlockId block, wire::FromAgent message, Time now) {
    if (message.has_hello()) on_hello(route, block, message.hello(), now);
    const auto known = by_route_.find(route);
    if (known == by_route_.end() || !dispatcher_.has_node(known->second)) {
        // Otherwise ZeroMQ has connected again by itself, and the agent has yet to notice and
        // greet.
        if (given_up_.erase(route) > 0) refuse(route, kGivenUp);
        return;
    }
    dispatcher_.node_heard(known->second, now);
    nodes_.at(known->second).last_heard = unix_time();
    if (message.has_report())
        unread_.emplace_back(known->second, std::move(*message.mutable_report()));
    if (message.has_exchange())
        fence_router_.receive(known->second, std::move(*message.mutable_exchange()));
    if (!message.signal_taken().empty()) signals_.confirm(known->second, message.signal_taken());
    if (message.has_input_taken()) stdin_.confirm(message.input_taken());
    if (message.has_sent_microseconds()) {
        // Not after a commit: a slow disk must not cost a node its lease.
        wire::ToAgent renewal;
        renewal.set_renewed_microseconds(message.sent_microseconds());
        endpoint_.send(route, std::move(renewal));
    }
}

void AgentSessions::feed(const Route& client, std::uint64_t request, wire::Input input) {
    advance(current_time());  // so that the input follows the launch
    stdin_.feed(client, request, std::move(input));
}

void AgentSessions::broadcast(const std::vector<NodeId>& ids, wire::Exchange exchange) {
    std::vector<Route> routes(ids.size());
    std::ranges::transform(ids, routes.begin(), [&](NodeId id) { return nodes_.at(id).route; });
    std::erase(routes, Route());
    wire::ToAgent message;
    *message.add_orders()->mutable_exchange() = std::move(exchange);
    broadcaster_.send(routes, std::move(message));
}

void AgentSessions::on_hello(const Route& route, BlockId block, const wire::Hello& hello,
                             Time now) {
    NodeId id = 0;
    const auto known = by_supervisor_.find(supervisor_of(block, hello));
    for (auto& [sender, report] : unread_) {  // what it has said before comes first
        if (known != by_supervisor_.end() && sender == known->second)
            read(sender, std::exchange(report, {}));
    }
    if (known != by_supervisor_.end() && dispatcher_.has_node(known->second)) {
        const wire::Hello& former = nodes_.at(known->second).hello;
        if (std::pair(hello.generation(), hello.conversation()) <=
            std::pair(former.generation(), former.conversation()))
            return;
        waiting_for_room_.erase(known->second);  // it sends them again
        if (hello.generation() == former.generation()) {
            id = known->second;
        } else {
            dispatcher_.node_gone(known->second,
                                  fmt::format("the agent on {} died", hello.info().name()));
        }
    }
    if (id == 0 && hello.node() != 0) return refuse(route, kGivenUp);
    if (id == 0 && !block_tracker_.takes_nodes(block))
        return refuse(route, fmt::format("block {} has been released", block));
    if (id == 0 && hello.info().workers().empty()) return refuse(route, "this node has no workers");
    if (id == 0) id = register_node(block, hello);

    Node& node = nodes_.at(id);
    by_route_.erase(node.route);
    by_route_[route] = id;
    node.route = route;
    node.hello = hello;
    orders_.reset(id, block, hello.info().name(), route);
    dispatcher_.node_joined(id, traits_of(block, hello, now), now);
    store_description(id);
    orders_.message_for(route).set_welcome(id);
    orders_.message_for(route).set_stored(node.last_report);
    fence_router_.node_rejoined(id);
    if (dismissing_ || !block_tracker_.takes_nodes(block)) dismiss(id, "its block was released");
}

NodeId AgentSessions::register_node(BlockId block, const wire::Hello& hello) {
    const NodeId id = ++last_id_;
    nodes_[id].block = block;
    by_supervisor_[supervisor_of(block, hello)] = id;
    block_tracker_.node_joined(block);
    spdlog::info("block {}: {} joined with {} workers", block, printable(hello.info().name()),
                 hello.info().workers_size());
    return id;
}

void AgentSessions::read(NodeId id, wire::Report report) {
    if (waiting_for_room_.contains(id) || must_wait_for_room(id, report)) {
        waiting_for_room_[id].push_back(std::move(report));
    } else {
        apply(id, std::move(report));
    }
}

bool AgentSessions::must_wait_for_room(NodeId id, const wire::Report& report) {
    if (!disk_.is_full()) {
        results_on_full_disk_ = 0;
        return false;
    }
    const auto is_wanted = [&](const auto& part) {
        return dispatcher_.wants_output(id, task_of(part.id()), part.id().attempt());
    };
    const auto results = static_cast<std::size_t>(std::ranges::count_if(report.ended(), is_wanted));
    if (std::ranges::any_of(report.output(), is_wanted) ||
        results_on_full_disk_ + results > kMaxResultsOnFullDisk)
        return true;
    results_on_full_disk_ += results;
    return false;
}

void AgentSessions::apply(NodeId id, wire::Report report) {
    core::Dispatcher& dispatcher = dispatcher_;
    if (!dispatcher.has_node(id)) return;
    Node& node = nodes_.at(id);
    if (report.sequence() <= node.last_report) return;
    node.last_report = pipeline_.progress().receipts[id] = report.sequence();
    orders_.message_for(node.route).set_stored(report.sequence());

    for (const wire::Started& started : report.started()) {
        dispatcher.started(
            id, task_of(started.id()), started.id().attempt(),
            {.worker = started.worker(),
             .rank = started.has_rank() ? std::optional(started.rank()) : std::nullopt,
             .pid = started.pid(),
             .started = started.time()});
    }
    for (const wire::Seated& seated : report.seated()) {
        dispatcher.seated(id, task_of(seated.id()), seated.id().attempt(),
                          {seated.workers().begin(), seated.workers().end()});
    }
    for (const wire::AttemptId& faulted : report.faulted())
        dispatcher.faulted(id, task_of(faulted), faulted.attempt());
    for (wire::Output& piece : *report.mutable_output()) {
        if (dispatcher.wants_output(id, task_of(piece.id()), piece.id().attempt()))
            pipeline_.progress().output.push_back(std::move(piece));
    }
    for (const wire::Ended& ended : report.ended()) {
        dispatcher.ended(id, task_of(ended.id()), ended.id().attempt(), outcome_of(ended.outcome()),
                         {ended.loaded_mpi(), ended.contacted_us()});
        fence_router_.part_ended(task_of(ended.id()));
    }
    for (const wire::TaskRange& tasks : report.returned())
        dispatcher.returned(id, tasks.job(), range_of(tasks));
    if (report.answers_recall()) dispatcher.recall_answered(id);
    if (report.has_holdings()) {
        std::map<JobId, RangeSet> holdings;
        for (const wire::TaskRange& tasks : report.holdings().tasks())
            holdings[tasks.job()].insert(range_of(tasks));
        dispatcher.reconcile(id, holdings);
        orders_.adopt_definitions(id, holdings);
    }
    if (report.has_info()) {
        *node.hello.mutable_info() = report.info();
        store_description(id);
    }
    if (report.leaving() || dismissing_ || !block_tracker_.takes_nodes(node.block))
        dispatcher.close_node(id);
    if (report.has_goodbye()) {
        node.exit_reason = report.goodbye();
        dispatcher.node_gone(id, node.exit_reason, true);
    }
}

void AgentSessions::store_description(NodeId id) {
    const Node& node = nodes_.at(id);
    journal_.post([this, id, block = node.block, hello = node.hello](Journal& journal) {
        put_node(journal, id, block, hello);
        return [this] { query_service_.blocks_changed(); };
    });
}

void AgentSessions::dismiss_all() {
    dismissing_ = true;
    advance(current_time());  // orders to cancel come first
    for (const auto& [id, node] : nodes_) dismiss(id, "the pilot was stopped");
}

void AgentSessions::dismiss_block(BlockId block, const std::string& reason) {
    for (const auto& [id, node] : nodes_) {
        if (node.block == block && dispatcher_.has_node(id)) dismiss(id, reason);
    }
}

void AgentSessions::dismiss(NodeId id, const std::string& reason) {
    dispatcher_.close_node(id);
    orders_.add_order(id).set_dismiss(reason);
}

void AgentSessions::tick(Time now) {
    signals_.tick(now);
    if (!by_route_.empty() && now >= next_sign_of_life_) {
        next_sign_of_life_ = now + kSignOfLifeInterval;
        journal_.post([](Journal& journal) {
            note_sign_of_life(journal);
            return nullptr;
        });
    }
    // A node whose reports are still to be read has not fallen silent.
    for (const auto& [id, report] : unread_) {
        if (dispatcher_.has_node(id)) dispatcher_.node_heard(id, now);
    }
    // There may be room by now, or the tasks that they tell of may have been cancelled.
    for (auto& [id, reports] : std::exchange(waiting_for_room_, {})) {
        for (; !reports.empty(); reports.pop_back())
            unread_.emplace_front(id, std::move(reports.back()));
    }
}

void AgentSessions::advance(Time now) {
    const auto may_read = [&] { return !unread_.empty() && pipeline_.has_room(); };
    do {
        std::size_t weight = 0;
        for (; may_read() && weight < CommitPipeline::kCommitWeight; unread_.pop_front()) {
            auto& [id, report] = unread_.front();
            weight += CommitPipeline::weight_of(report);
            read(id, std::move(report));
        }
        commit(weight, now);
    } while (may_read());
    broadcaster_.advance(now);
}

void AgentSessions::commit(std::size_t weight, Time now) {
    core::Effects effects = dispatcher_.advance(now);
    for (const core::Order& order : effects.orders) orders_.encode(order);
    for (const JobId job : effects.retired) {
        stdin_.drop(job);
        orders_.retire(job);
    }
    for (const core::Record& entry : effects.records) {
        if (const auto* const aside = std::get_if<core::record::SetAside>(&entry);
            aside != nullptr && nodes_.contains(aside->node)) {
            spdlog::warn("{} {}", printable(nodes_.at(aside->node).hello.info().name()),
                         aside->is_aside
                             ? "is set aside: its tasks keep failing, and succeed elsewhere"
                             : "works again");
        }
        if (const auto* const over = std::get_if<core::record::GangEnded>(&entry))
            fence_router_.forget(over->task);
        if (const auto* const gone = std::get_if<core::record::NodeGone>(&entry))
            forget(gone->node, now);
    }
    pipeline_.commit(std::move(effects), orders_.take_messages(), weight);
}

void AgentSessions::forget(NodeId id, Time now) {
    const Node node = std::move(nodes_.extract(id).mapped());
    pipeline_.progress().last_heard[id] = node.last_heard;
    orders_.remove(id);
    if (node.exit_reason.empty()) given_up_.insert(node.route);
    by_route_.erase(node.route);
    const auto latest = by_supervisor_.find(supervisor_of(node.block, node.hello));
    if (latest != by_supervisor_.end() && latest->second == id) by_supervisor_.erase(latest);
    block_tracker_.node_left(node.block, node.exit_reason, now);
    spdlog::info("block {}: {} left: {}", node.block, printable(node.hello.info().name()),
                 node.exit_reason.empty() ? "without a word" : printable(node.exit_reason));
}

// After whatever the conversation is still owed, such as the receipt for a goodbye.
void AgentSessions::refuse(const Route& route, const std::string& reason) {
    orders_.message_for(route).set_refusal(reason);
}

}  // namespace pilot
