// The coordinator's side of its conversations with agents: see proto/agent.proto.
#pragma once

#include "coordinator/broadcaster.h"
#include "coordinator/inquiries.h"
#include "coordinator/journal/recorder.h"
#include "coordinator/journal/stored_fleet.h"
#include "coordinator/signal_relay.h"
#include "coordinator/switchboard.h"

namespace pilot {

class Nodes {
public:
    Nodes(const Services& services, Inquiries& inquiries)
        : services_(services), inquiries_(inquiries) {}

    /// After a restart. Each node has a full lease in which to call again.
    void adopt(const StoredFleet& stored, Time now);
    void receive(const Route& route, BlockId block, wire::FromAgent message, Time now);
    /// Answers the client once the job's first process has taken the input.
    void feed(const Route& client, std::uint64_t request, wire::Input input);
    SignalRelay& signals() { return signals_; }

    /// Tells every node, present and future, to end its tasks and leave.
    void dismiss_all();
    /// Each node is sent the job again, before its next task of it.
    void redefine(JobId job);
    /// The same for a block that the fleet has released.
    void dismiss_block(BlockId block, const std::string& reason);

    /// Lets the dispatcher act on all that has happened, stores the result, and then tells the
    /// nodes.
    void advance(Time now);
    Time next_due() const { return broadcaster_.next_due(); }
    /// Each second, before the dispatcher's.
    void tick(Time now);

private:
    struct Node {
        BlockId block = 0;
        wire::Hello hello;
        Route route;
        std::uint64_t last_report = 0;
        double last_heard = 0;    // in Unix seconds
        std::set<JobId> defined;  // in this conversation
        Catalog::Known contexts;  // likewise
        std::string farewell;
    };

    /// A client that waits for its input to be taken.
    struct Feeder {
        Route route;
        std::uint64_t request;
        std::uint64_t offset;
    };

    /// Messages for conversations, which wait for the next commit.
    using Mail = std::map<Route, wire::ToAgent>;

    void greet(const Route& route, BlockId block, const wire::Hello& hello, Time now);
    NodeId enrol(BlockId block, const wire::Hello& hello);
    /// Applies the report, unless it must wait for room on the disk.
    void read(NodeId id, wire::Report report);
    bool must_wait_for_room(NodeId id, const wire::Report& report);
    void apply(NodeId id, wire::Report report);
    /// A node keeps the definitions of the jobs that it holds tasks of, and must be told when they
    /// end.
    void adopt_definitions(NodeId id, const std::map<JobId, RangeSet>& holdings);
    /// Has the dispatcher act on the reports that were read, which weigh so much.
    void commit(std::size_t weight, Time now);
    void broadcast(const std::vector<NodeId>& ids, wire::Exchange exchange);
    void store_description(NodeId id);
    void dismiss(NodeId id, const std::string& reason);
    void address(const core::Order& order);
    wire::Order& order_about(JobId job, NodeId id);
    wire::Order::Launch describe_launch(TaskId task, NodeId id) const;
    void confirm_input(const wire::Input& taken);
    void retire(JobId job);
    void forget(NodeId id, Time now);

    void refuse(const Route& route, const std::string& reason);

    Services services_;
    Inquiries& inquiries_;
    std::unordered_map<NodeId, Node> nodes_;
    std::unordered_map<Route, NodeId> by_route_;
    std::set<Route> given_up_;  // and not yet told so
    std::unordered_map<std::string, NodeId> by_supervisor_;
    std::unordered_map<JobId, std::set<NodeId>> told_of_;
    std::unordered_map<JobId, Feeder> feeders_;
    Switchboard switchboard_{services_.dispatcher,
                             [this](NodeId id, const wire::Exchange& exchange) {
                                 *mail_[nodes_.at(id).route].add_orders()->mutable_exchange() =
                                     exchange;
                             },
                             std::bind_front(&Nodes::broadcast, this)};
    Broadcaster broadcaster_{services_.gateway.listener()};
    SignalRelay signals_{services_.gateway, services_.dispatcher,
                         [this](NodeId id, const wire::Order& order) {
                             *mail_[nodes_.at(id).route].add_orders() = order;
                         }};
    // Reports wait here, and not in front of the journal, where clients would wait behind them.
    std::deque<std::pair<NodeId, wire::Report>> unread_;
    std::map<NodeId, std::deque<wire::Report>> waiting_for_room_;
    std::size_t results_on_full_disk_ = 0;
    std::size_t unstored_weight_ = 0;
    Time next_sign_of_life_;
    NodeId last_id_ = 0;
    bool dismissing_ = false;
    Progress progress_;
    Mail mail_;
};

}  // namespace pilot
