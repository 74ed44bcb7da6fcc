#pragma once

#include <deque>
#include <map>

#include "coordinator/agents/agent_sessions.h"
#include "coordinator/agents/fence_router.h"

namespace pilot {

/// Passes agents' reports to the dispatcher, as fast as the journal can store their effects.
///
/// Reports queue here, and not in front of the journal, where clients would wait behind them. On a
/// full disk, a report that needs much space is deferred, with all later ones of its node.
class ReportReader {
public:
    ReportReader(core::Dispatcher& dispatcher, AgentSessions& sessions, FenceRouter& fences,
                 Progress& progress)
        : dispatcher_(dispatcher), sessions_(sessions), fences_(fences), progress_(progress) {}

    /// The report is still serialized.
    void push(NodeId id, std::string report) { unread_.emplace_back(id, std::move(report)); }
    bool has_unread() const { return !unread_.empty(); }
    /// Reads as many reports as one commit should hold, and returns their weight.
    std::size_t read_batch();
    /// Reads one node's reports ahead of their turn.
    void read_all_of(NodeId id);
    /// A node that reconnects sends its unacknowledged reports again.
    void drop_deferred(NodeId id) { deferred_.erase(id); }

    void set_disk_full(bool is_full);
    /// Call this once a second, before Dispatcher::tick().
    void tick(Time now);

private:
    /// Returns the report's weight.
    std::size_t read(NodeId id, std::string bytes);
    /// On a full disk: counts the report against the reserve, or returns false if it does not fit.
    bool charge_reserve(NodeId id, const wire::Report& report);
    void apply(NodeId id, wire::Report& report);

    core::Dispatcher& dispatcher_;
    AgentSessions& sessions_;
    FenceRouter& fences_;
    Progress& progress_;
    std::deque<std::pair<NodeId, std::string>> unread_;
    std::map<NodeId, std::deque<std::string>> deferred_;
    /// Reports are parsed into this, which spares five allocations for each task.
    std::vector<char> arena_ = std::vector<char>(128 * kKiB);
    bool is_disk_full_ = false;
    std::size_t results_on_full_disk_ = 0;
};

}  // namespace pilot
