#pragma once

#include <deque>
#include <optional>

#include "common/duration.h"
#include "proto/agent.pb.h"

namespace pilot {

/// An agent's reports, from their first entry until the coordinator has stored them. It decides
/// when one is sent: at once if it is urgent or the node has been quiet, and otherwise at a pace.
class Outbox {
public:
    /// The report that is being written.
    wire::Report& draft();
    void add_output(wire::Output piece);
    /// The draft is not to wait for its pace.
    void hurry() { is_urgent_ = true; }

    Time next_due() const;
    /// Numbers the draft and keeps it. Nothing if it is not due.
    const wire::Report* seal(Time now);
    void acknowledge(std::uint64_t sequence);
    /// What a new conversation must send again.
    const std::deque<wire::Report>& unacknowledged();

    bool is_empty() const { return !draft_ && sealed_.empty(); }
    /// Whether the tasks' output must wait.
    bool is_full() const;

private:
    std::optional<wire::Report> draft_;
    std::size_t draft_bytes_ = 0;
    bool is_urgent_ = false;
    std::deque<wire::Report> sealed_;
    std::size_t sealed_bytes_ = 0;
    std::uint64_t sequence_ = 0;
    Time last_sealed_;
};

}  // namespace pilot
