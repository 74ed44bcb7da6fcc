#pragma once

#include <functional>

#include "common/model/ids.h"
#include "common/range_set.h"
#include "proto/agent.pb.h"
#include "proto/transport/dialer.h"
#include "worker/agent/outbox.h"
#include "worker/lease.h"
#include "worker/node.h"

namespace pilot {

void add_ranges(const std::map<JobId, RangeSet>& sets,
                google::protobuf::RepeatedPtrField<wire::TaskRange>& ranges);

/// The agent's side of its conversations with the coordinator: see proto/agent.proto. It keeps
/// the node connected and its lease renewed, and throws once there is no hope of that.
class CoordinatorLink {
public:
    /// The agent, as the coordinator link sees it.
    class Party {
    public:
        Party() = default;
        Party(const Party&) = delete;
        Party& operator=(const Party&) = delete;
        virtual ~Party() = default;

        virtual wire::Hello introduce(Time now) const = 0;
        /// Completes the outbox's draft with what the node holds.
        virtual void list_holdings(Time now) = 0;
        virtual void obey(const wire::Order& order) = 0;
    };

    CoordinatorLink(const NodeSettings& settings, Party& party, Lease& lease, Time now);

    int descriptor() const { return dialer_.descriptor(); }
    Outbox& outbox() { return outbox_; }
    bool has_joined() const { return node_ != 0; }

    /// For what is not stored. It is lost if there is no conversation.
    void pass_on(wire::FromAgent message);

    /// Throws once it has ended.
    void check_lease(Time now) const;
    void receive(Time now);
    /// Returns whether it sent anything, after which receive() must be called again.
    bool send(Time now);
    Time next_due() const;
    /// False while the writes of this worker's task must block.
    bool takes_output(std::uint32_t worker, Time now) const;

private:
    static Path spool_directory();
    void dial(Time now);
    void greet(Time now);
    void handle(const wire::ToAgent& message, Time now);
    void transmit(wire::FromAgent message);
    void check_connection(Time now);

    const NodeSettings& settings_;
    Party& party_;
    Lease& lease_;
    Dialer dialer_;
    Connection connection_;
    Outbox outbox_{spool_directory()};
    std::uint64_t node_ = 0;
    std::uint32_t conversation_ = 0;
    bool is_welcome_ = false;
    std::vector<wire::FromAgent> passing_;
    Time give_up_at_;  // unless the lease is renewed
    Time heard_at_;
    Time stored_at_;  // when a report was last stored, or none was waiting for that
    Time beat_at_;
};

}  // namespace pilot
