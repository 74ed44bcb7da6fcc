#include "client/client.h"

#include <poll.h>

#include <array>

#include "common/os/system.h"
#include "proto/request_version.h"

namespace pilot {
namespace {

constexpr Duration kConnectTimeout = 10s;

}  // namespace

Client::Client(const Connection& connection, Time deadline) : deadline_(deadline) {
    dialer_.dial(connection);
}

wire::Reply Client::call(const wire::Request& request, int interrupt) {
    connect(interrupt);
    // Input is answered only when the task reads it, so the timeout is kept here.
    const Time deadline =
        request.has_input()
            ? current_time() + std::chrono::milliseconds(request.patience_milliseconds())
            : kNever;
    post(request);
    while (current_time() < deadline) {
        while (std::optional<wire::Reply> reply = next_reply()) {
            if (reply->id() != 0 && reply->id() != last_id_) continue;  // to an interrupted call
            if (!reply->refusal().empty())
                throw Error(reply->refusal(), parse_reason_code(reply->refusal_code()));
            return std::move(*reply);
        }
        await(interrupt, deadline - current_time());
    }
    return {};
}

// A request may be too large to copy. Protobuf merges messages that follow each other, so a second
// one brings the protocol and the id.
void Client::post(const wire::Request& request) {
    wire::Request envelope;
    envelope.set_protocol(version_of(request));
    envelope.set_id(++last_id_);
    const std::size_t size = envelope.ByteSizeLong() + request.ByteSizeLong();
    if (size > kMaxMessageBytes)
        fail("the request is larger than the limit of {}", format_size(kMaxMessageBytes));
    std::string bytes;
    bytes.reserve(size);
    if (!envelope.AppendToString(&bytes) || !request.AppendToString(&bytes))
        fail("the request cannot be encoded");
    dialer_.send(std::move(bytes));
}

std::optional<wire::Reply> Client::next_unasked() {
    while (std::optional<wire::Reply> reply = next_reply()) {
        if (reply->id() == kNoRequest) return reply;
    }
    return std::nullopt;
}

std::optional<wire::Reply> Client::next_reply() {
    const auto event = dialer_.next();
    if (!event) return std::nullopt;
    if (event->kind == Dialer::Event::Kind::kDisconnected)
        throw Unreachable("the connection to the coordinator broke");
    wire::Reply reply;
    // A refusal can be read in any version of the protocol.
    if (!reply.ParseFromString(event->bytes) && reply.refusal().empty())
        fail("cannot read the coordinator's reply");
    if (reply.id() == kNoRequest && !reply.trouble().empty() && on_delay_)
        on_delay_(reply.trouble());
    return reply;
}

void Client::connect(int interrupt) {
    const Time deadline = current_time() + kConnectTimeout;
    while (!dialer_.connected() && !dialer_.next()) {
        const Duration left = deadline - current_time();
        if (left <= 0s || dialer_.all_refused())
            throw Unreachable("cannot reach the coordinator; tried " + dialer_.describe_attempts());
        await(interrupt, left);
    }
}

void Client::await(int interrupt, Duration timeout) const {
    std::array<pollfd, 2> sources{
        {{.fd = interrupt, .events = POLLIN}, {.fd = dialer_.descriptor(), .events = POLLIN}}};
    ::poll(sources.data(), sources.size(),
           poll_timeout(std::min(timeout, deadline_ - current_time())));
    if (current_time() >= deadline_) throw TimedOut();
    if (sources[0].revents != 0) throw Interrupted();
}

}  // namespace pilot
