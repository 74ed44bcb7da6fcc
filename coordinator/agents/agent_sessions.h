// The coordinator's side of its conversations with agents: see proto/agent.proto.
#pragma once

#include "coordinator/agents/broadcaster.h"
#include "coordinator/agents/fence_router.h"
#include "coordinator/agents/job_definitions.h"
#include "coordinator/clients/query_service.h"
#include "coordinator/clients/signal_relay.h"
#include "coordinator/clients/stdin_forwarder.h"
#include "coordinator/commit_pipeline.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "coordinator/core/provision/block_tracker.h"
#include "coordinator/disk_space.h"
#include "coordinator/endpoint.h"
#include "coordinator/journal/journal_thread.h"
#include "coordinator/journal/recorder.h"
#include "coordinator/journal/stored_blocks.h"

namespace pilot {

class AgentSessions {
public:
    AgentSessions(DiskSpace& disk, Endpoint& endpoint, JournalThread& journal,
                  core::Dispatcher& dispatcher, core::BlockTracker& block_tracker,
                  JobDefinitions& job_definitions, QueryService& query_service)
        : disk_(disk),
          endpoint_(endpoint),
          journal_(journal),
          dispatcher_(dispatcher),
          block_tracker_(block_tracker),
          query_service_(query_service),
          orders_(dispatcher, job_definitions) {}

    /// After a restart. Each node has a full lease in which to call again.
    void adopt(const StoredBlocks& stored, Time now);
    void receive(const Route& route, BlockId block, wire::FromAgent message, Time now);
    /// Answers the client once the job's first process has taken the input.
    void feed(const Route& client, std::uint64_t request, wire::Input input);
    SignalRelay& signals() { return signals_; }

    /// Tells every node, present and future, to end its tasks and leave.
    void dismiss_all();
    /// The same for a block that is being given back.
    void dismiss_block(BlockId block, const std::string& reason);
    /// Each node is sent the job again, before its next task of it.
    void redefine(JobId job) { orders_.redefine(job); }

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
        double last_heard = 0;  // in Unix seconds
        std::string exit_reason;
    };

    void on_hello(const Route& route, BlockId block, const wire::Hello& hello, Time now);
    NodeId register_node(BlockId block, const wire::Hello& hello);
    /// Applies the report, unless it must wait for room on the disk.
    void read(NodeId id, wire::Report report);
    bool must_wait_for_room(NodeId id, const wire::Report& report);
    void apply(NodeId id, wire::Report report);
    /// Has the dispatcher act on the reports that were read, which weigh so much.
    void commit(std::size_t weight, Time now);
    void broadcast(const std::vector<NodeId>& ids, wire::Exchange exchange);
    void store_description(NodeId id);
    void dismiss(NodeId id, const std::string& reason);
    void forget(NodeId id, Time now);

    void refuse(const Route& route, const std::string& reason);

    DiskSpace& disk_;
    Endpoint& endpoint_;
    JournalThread& journal_;
    core::Dispatcher& dispatcher_;
    core::BlockTracker& block_tracker_;
    QueryService& query_service_;
    OrderEncoder orders_;
    CommitPipeline pipeline_{journal_, endpoint_, dispatcher_, query_service_};
    StdinForwarder stdin_{endpoint_, dispatcher_, orders_};
    std::unordered_map<NodeId, Node> nodes_;
    std::unordered_map<Route, NodeId> by_route_;
    std::set<Route> given_up_;  // and not yet told so
    std::unordered_map<std::string, NodeId> by_supervisor_;
    FenceRouter fence_router_{dispatcher_,
                              [this](NodeId id, const wire::Exchange& exchange) {
                                  *orders_.add_order(id).mutable_exchange() = exchange;
                              },
                              std::bind_front(&AgentSessions::broadcast, this)};
    Broadcaster broadcaster_{endpoint_.listener()};
    SignalRelay signals_{endpoint_, dispatcher_, [this](NodeId id, const wire::Order& order) {
                             orders_.add_order(id) = order;
                         }};
    // Reports wait here, and not in front of the journal, where clients would wait behind them.
    std::deque<std::pair<NodeId, wire::Report>> unread_;
    std::map<NodeId, std::deque<wire::Report>> waiting_for_room_;
    std::size_t results_on_full_disk_ = 0;
    Time next_sign_of_life_;
    NodeId last_id_ = 0;
    bool dismissing_ = false;
};

}  // namespace pilot
