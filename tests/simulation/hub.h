// One life of a coordinator: the real dispatcher, block tracker and autoscaler, and a disk that
// commits when it is told to.
#pragma once

#include <functional>
#include <list>

#include "coordinator/conversions.h"
#include "coordinator/core/dispatch/dispatcher.h"
#include "tests/simulation/disk.h"

namespace pilot::simulation {

inline constexpr PollPace kPace{.soonest = 250ms, .latest = 4s};
inline constexpr std::uint32_t kNodesPerBlock = 2;
inline constexpr std::uint32_t kMaxBlocks = 2;

class Hub {
public:
    Hub(Disk& disk, Ledger& ledger, Dice& dice, Time now)
        : disk_(disk), ledger_(ledger), dice_(dice), last_node_(disk.last_node) {
        for (const auto& [id, status] : disk.blocks) {
            if (status.is_over()) continue;
            block_tracker.adopt(status, kPace, now);
            autoscaler.add_block(id, terms(), now);
            autoscaler.block_changed(status, now);
        }
        if (disk.pool) {
            autoscaler.put_pool(*disk.pool, {.offer = {.most_nodes = kNodesPerBlock,
                                                       .step = kNodesPerBlock,
                                                       .node = terms().node},
                                             .max_blocks = kMaxBlocks,
                                             .submit_interval = 2s});
        }
        for (const auto& [id, stored] : disk.nodes) {
            peers_[id] = {stored};
            dispatcher.node_joined(id, traits_of(stored), now);
            block_tracker.node_joined(stored.block);
        }
        for (const auto& [job, rules] : disk.jobs) dispatcher.add(disk.snapshot_of(job));
    }
    Hub(const Hub&) = delete;
    Hub& operator=(const Hub&) = delete;
    ~Hub() {
        for (const auto& [connection, block] : wires_) connection->is_broken = true;
    }

    void accept(WirePtr connection, BlockId block) {
        wires_.emplace_back(std::move(connection), block);
    }
    /// It happens at the next commit, and not at all after a crash.
    void store(std::function<void()> change) { uncommitted_.push_back(std::move(change)); }

    void add_block(Time now) {
        const BlockId id = ++ledger_.last_block;
        block_tracker.add(id, kPace, now);
        autoscaler.add_block(id, terms(), now);
        store([this, id] { disk_.blocks.try_emplace(id, core::BlockStatus{.id = id}); });
    }

    void step(Time now, bool commits) {
        for (const auto& [connection, block] : wires_) {
            while (const auto message = connection->up.receive(now))
                receive(connection, block, *message, now);
        }
        wires_.remove_if(
            [&](const auto& entry) { return entry.first->is_broken && dice_.one_in(10); });
        dispatcher.tick(now);
        plan(now);
        advance(now);
        dispatcher.check_invariants();
        if (!commits) return;
        for (const auto& change : std::exchange(uncommitted_, {})) change();
        for (auto& [connection, message] : std::exchange(pending_messages_, {}))
            send(connection, std::move(message), now);
        calls.splice(calls.end(), uncommitted_calls_);
    }

    core::Dispatcher dispatcher;
    core::BlockTracker block_tracker;
    core::Autoscaler autoscaler;
    std::list<core::SchedulerCall> calls;
    bool is_paused = false;

private:
    struct Peer {
        Disk::Node node;
        WirePtr wire;
    };

    core::BlockShape terms() const {
        return {.pool = disk_.pool ? 1U : 0U,
                .nodes = kNodesPerBlock,
                .node = {{kWorkers}, kWorkers},
                .idle_timeout = disk_.pool ? std::optional<Duration>(3s) : std::nullopt};
    }

    void plan(Time now) {
        const core::AutoscalerEffects effects = autoscaler.advance(dispatcher, now);
        for (const auto& [block, reason] : effects.releases) {
            require(!dispatcher.use_of(block).is_busy, "no block is released under a task");
            block_tracker.release(block, reason, now);
        }
        for (const auto& [id, peer] : peers_) {
            if (dispatcher.has_node(id) && !block_tracker.takes_nodes(peer.node.block))
                dispatcher.close_node(id);
        }
        // A restart lifts a pause here, as `start` would.
        for (core::PoolStatus status : effects.changed) {
            is_paused |= std::exchange(status.state, {}) == core::PoolStatus::State::kPaused;
            store([this, status] { disk_.pool = status; });
        }
        if (effects.order) add_block(now);
    }

    static core::NodeTraits traits_of(const Disk::Node& node) {
        return {.block = node.block,
                .name = node.hello.supervisor(),
                .block_nodes = kNodesPerBlock,
                .capacity = {{kWorkers}, kWorkers},
                .lease = kLease};
    }

    wire::ToAgent& mail_to(const WirePtr& connection) {
        return pending_messages_.emplace_back(connection, wire::ToAgent()).second;
    }

    void send(const WirePtr& connection, wire::ToAgent message, Time now) {
        if (connection && !connection->is_broken)
            connection->down.send(std::move(message), now, dice_);
    }

    void receive(const WirePtr& connection, BlockId block, const wire::FromAgent& message,
                 Time now) {
        if (message.has_hello()) return greet(connection, block, message.hello(), now);
        const auto peer = std::ranges::find_if(peers_, [&](const auto& entry) {
            return entry.second.wire == connection && dispatcher.has_node(entry.first);
        });
        if (peer == peers_.end()) return mail_to(connection).set_refusal("given up");
        dispatcher.node_heard(peer->first, now);
        if (message.has_report()) apply(peer->first, message.report());
        if (!message.has_sent_microseconds()) return;
        wire::ToAgent renewal;
        renewal.set_renewed_microseconds(message.sent_microseconds());
        send(connection, renewal, now);
    }

    void greet(const WirePtr& connection, BlockId block, const wire::Hello& hello, Time now) {
        NodeId id = 0;
        for (const auto& [known, peer] : peers_) {
            const wire::Hello& former = peer.node.hello;
            if (former.supervisor() != hello.supervisor() || !dispatcher.has_node(known)) continue;
            if (hello.conversation() <= former.conversation()) return;
            if (hello.generation() == former.generation()) {
                id = known;
            } else {
                dispatcher.node_gone(known, "succeeded");
            }
        }
        if (id == 0 && (hello.node() != 0 || !block_tracker.takes_nodes(block)))
            return mail_to(connection).set_refusal("no place");
        if (id == 0) {
            id = ++last_node_;
            block_tracker.node_joined(block);
        }
        Peer& peer = peers_[id];
        peer = {{block, hello, peer.node.last_report}, connection};
        dispatcher.node_joined(id, traits_of(peer.node), now);
        store([this, id, node = peer.node] {
            disk_.nodes[id] = node;
            disk_.last_node = std::max(disk_.last_node, id);
        });
        wire::ToAgent& welcome = mail_to(connection);
        welcome.set_welcome(id);
        welcome.set_stored(peer.node.last_report);
    }

    void apply(NodeId id, const wire::Report& report) {
        Peer& peer = peers_.at(id);
        if (report.sequence() <= peer.node.last_report) return;
        require(report.sequence() == ++peer.node.last_report, "no report is lost");
        store([this, id, sequence = report.sequence()] {
            disk_.nodes.at(id).last_report = sequence;
        });
        mail_to(peer.wire).set_stored(report.sequence());
        for (const wire::Started& started : report.started())
            dispatcher.started(id, task_of(started.id()), started.id().attempt(), {});
        for (const wire::Ended& ended : report.ended())
            dispatcher.ended(id, task_of(ended.id()), ended.id().attempt(),
                             outcome_of(ended.outcome()));
        for (const wire::TaskRange& tasks : report.returned())
            dispatcher.returned(id, tasks.job(), range_of(tasks));
        if (report.answers_recall()) dispatcher.recall_answered(id);
        if (!report.has_holdings()) return;
        std::map<JobId, RangeSet> holdings;
        for (const wire::TaskRange& tasks : report.holdings().tasks())
            holdings[tasks.job()].insert(range_of(tasks));
        dispatcher.reconcile(id, holdings);
    }

    void advance(Time now) {
        const core::Effects effects = dispatcher.advance(now);
        for (const core::Order& order : effects.orders) {
            std::visit(
                [&](const auto& what) {
                    write(what, order.node, mail_to(peers_.at(order.node).wire));
                },
                order.what);
        }
        for (const core::Record& entry : effects.records) {
            store([this, entry] { disk_.apply(entry, ledger_); });
            if (const auto* const gone = std::get_if<core::record::NodeGone>(&entry))
                block_tracker.node_left(peers_.extract(gone->node).mapped().node.block, "", now);
        }
        const core::BlockTrackerEffects of_block_tracker = block_tracker.advance(now);
        for (const core::BlockStatus& status : of_block_tracker.changed) {
            autoscaler.block_changed(status, now);
            store([this, status] { disk_.blocks[status.id] = status; });
        }
        uncommitted_calls_.insert(uncommitted_calls_.end(), of_block_tracker.calls.begin(),
                                  of_block_tracker.calls.end());
        for (const BlockId block : of_block_tracker.gone) dispatcher.block_gone(block, now);
    }

    static void write(const core::order::Grant& grant, NodeId /*node*/, wire::ToAgent& message) {
        describe(grant, *message.add_orders()->mutable_grant());
    }
    static void write(const core::order::Recall& recall, NodeId /*node*/, wire::ToAgent& message) {
        message.add_orders()->set_recall(recall.count);
    }
    static void write(const core::order::Cancel& cancel, NodeId /*node*/, wire::ToAgent& message) {
        set_range(*message.add_orders()->mutable_cancel(), cancel.job, cancel.tasks);
    }

    void write(const core::order::Launch& launch, NodeId node, wire::ToAgent& message) const {
        const core::Gang* const gang = dispatcher.gang_of(launch.task);
        if (gang == nullptr || !dispatcher.is_live(node, launch.task, gang->attempt)) return;
        wire::Order::Launch& order = *message.add_orders()->mutable_launch();
        describe({launch.task.job, Range::of(launch.task.position), gang->attempt},
                 *order.mutable_task());
        order.set_workers_per_rank(gang->parts[gang->part_on(node).value()].ranks);
    }

    static void describe(const core::order::Grant& grant, wire::Order::Grant& message) {
        message.set_job(grant.job);
        message.set_first_position(grant.tasks.begin);
        message.set_attempt(grant.attempt);
        message.mutable_numbers()->Resize(static_cast<int>(grant.tasks.size()), 0);
    }

    Disk& disk_;
    Ledger& ledger_;
    Dice& dice_;
    NodeId last_node_;
    std::map<NodeId, Peer> peers_;
    std::list<std::pair<WirePtr, BlockId>> wires_;
    std::vector<std::function<void()>> uncommitted_;
    std::list<core::SchedulerCall> uncommitted_calls_;
    std::list<std::pair<WirePtr, wire::ToAgent>> pending_messages_;
};

}  // namespace pilot::simulation
