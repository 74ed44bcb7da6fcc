#include "worker/agent/coordinator_link.h"

#include <algorithm>

#include "proto/protocol.h"

namespace pilot {
namespace {

/// A node that cannot join at all should not idle through a whole lease.
constexpr Duration kJoinTimeout = 20s;

/// When no report has been stored for this long, the coordinator's disk is full or has stalled.
constexpr Duration kStallTime = 5s;

/// After this long without a word, a new connection is likelier to work than the old one.
Duration silence_limit(Duration lease) {
    return std::clamp<Duration>(lease / 3, 2500ms, kJoinTimeout);
}

}  // namespace

void add_ranges(const std::map<JobId, RangeSet>& sets,
                google::protobuf::RepeatedPtrField<wire::TaskRange>& ranges) {
    for (const auto& [job, tasks] : sets) {
        for (const Range& range : tasks.ranges()) set_range(*ranges.Add(), job, range);
    }
}

CoordinatorLink::CoordinatorLink(const NodeSettings& settings, Party& party, Lease& lease, Time now)
    : settings_(settings),
      party_(party),
      lease_(lease),
      connection_(read_connection_file(settings.connection_file)),
      give_up_at_(now + std::min(settings.lease, kJoinTimeout)),
      beat_at_(now + kHeartbeat) {
    dial(now);
}

void CoordinatorLink::pass_on(wire::FromAgent message) {
    if (is_welcome_) passing_.push_back(std::move(message));
}

void CoordinatorLink::receive(Time now) {
    while (const auto event = dialer_.next()) {
        heard_at_ = now;
        wire::ToAgent message;
        switch (event->kind) {
            case Dialer::Event::Kind::kConnected:
                greet(now);
                break;
            case Dialer::Event::Kind::kDisconnected:
                dial(now);
                break;
            case Dialer::Event::Kind::kMessage:
                if (!message.ParseFromString(event->bytes) && message.refusal().empty())
                    fail("cannot read the coordinator's message");
                handle(message, now);
                break;
        }
    }
}

bool CoordinatorLink::send(Time now) {
    const bool is_beat = now >= beat_at_;
    if (is_beat) {
        beat_at_ = now + kHeartbeat;
        check_connection(now);
    }
    if (is_beat && dialer_.connected())
        passing_.emplace_back().set_sent_microseconds(now.time_since_epoch().count());
    if (outbox_.is_stored(outbox_.next_sequence() - 1)) stored_at_ = now;
    outbox_.seal(now);
    while (auto report = is_welcome_ ? outbox_.take_unsent() : std::nullopt)
        *passing_.emplace_back().mutable_report() = std::move(*report);
    const bool has_update = is_beat || !passing_.empty();
    for (wire::FromAgent& each : std::exchange(passing_, {})) transmit(std::move(each));
    return has_update;
}

Time CoordinatorLink::next_due() const { return std::min(beat_at_, outbox_.next_due()); }

bool CoordinatorLink::takes_output(std::uint32_t worker, Time now) const {
    const bool may_spool =
        !is_welcome_ || now - heard_at_ > 2 * kHeartbeat || now - stored_at_ > kStallTime;
    return !outbox_.is_full_for(worker, may_spool);
}

Path CoordinatorLink::spool_directory() {
    std::error_code is_missing;
    const Path named = std::filesystem::temp_directory_path(is_missing);
    return is_missing ? "/tmp" : named;
}

void CoordinatorLink::dial(Time now) {
    passing_.clear();
    dialer_.dial(connection_);
    is_welcome_ = false;
    heard_at_ = now;
}

void CoordinatorLink::greet(Time now) {
    wire::FromAgent message;
    wire::Hello& hello = *message.mutable_hello() = party_.introduce(now);
    hello.set_node(node_);
    hello.set_conversation(++conversation_);
    hello.set_lease_seconds(to_seconds(settings_.lease));
    message.set_sent_microseconds(now.time_since_epoch().count());
    transmit(std::move(message));
}

void CoordinatorLink::handle(const wire::ToAgent& message, Time now) {
    if (!outbox_.is_stored(message.stored())) stored_at_ = now;
    outbox_.acknowledge(message.stored());
    if (!message.refusal().empty()) fail("{}", message.refusal());
    if (message.has_renewed_microseconds() && now < give_up_at_) {
        give_up_at_ = Time(Duration(message.renewed_microseconds())) + settings_.lease;
        lease_.renew_until(give_up_at_);
    }
    if (message.welcome() != 0) {
        node_ = message.welcome();
        is_welcome_ = true;
        outbox_.rewind();
        party_.list_holdings(now);
        outbox_.flush_soon();
        outbox_.seal(now);  // before anything can be added that would come first
    }
    for (const wire::Order& order : message.orders()) party_.obey(order);
}

void CoordinatorLink::transmit(wire::FromAgent message) {
    message.set_protocol(kProtocolVersion);
    dialer_.send(message.SerializeAsString());
}

void CoordinatorLink::check_lease(Time now) const {
    if (now < give_up_at_) return;
    fail(
        "{} the coordinator; tried {}. Check that it still runs and that nodes can reach its host, "
        "or name an address with --listen",
        has_joined() ? "lost touch with" : "cannot reach", dialer_.describe_attempts());
}

void CoordinatorLink::check_connection(Time now) {
    bool has_moved = false;
    if (!dialer_.connected()) {
        try {
            const Connection latest = read_connection_file(settings_.connection_file);
            has_moved = latest.endpoints != connection_.endpoints;
            connection_ = latest;
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the addresses that we have may
                                  // still work
        }
    }
    const bool is_last_try =
        now + (2 * kHeartbeat) >= give_up_at_;  // keeps its outcome for the message
    if (has_moved || (now - heard_at_ >= silence_limit(settings_.lease) && !is_last_try)) dial(now);
}

}  // namespace pilot
