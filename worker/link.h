#pragma once

#include <google/protobuf/message_lite.h>

#include <optional>
#include <string>

#include "common/file.h"

namespace pilot {

/// Messages over a private stream socket, each after its length. Nothing here blocks.
class Link {
public:
    explicit Link(Fd socket) : socket_(std::move(socket)) {}

    int descriptor() const { return socket_.get(); }

    /// What does not fit at once waits for flush(). To a peer that is gone, nothing is sent.
    void send(const google::protobuf::MessageLite& message);
    void flush();
    bool is_backed_up() const { return written_ < outgoing_.size(); }

    /// Reads what has arrived. False once the peer is gone.
    bool fill();
    /// False if no whole message has been read.
    bool take(google::protobuf::MessageLite& message);

private:
    Fd socket_;
    std::string outgoing_;
    std::size_t written_ = 0;
    std::string incoming_;
    std::size_t taken_ = 0;
};

/// What the supervisor and the agent say to each other. Workers are known by their index, and
/// helpers by higher numbers that the agent gives them.
struct Handover {
    enum class Kind : std::uint8_t {
        // To the agent. Each also says that nothing is left of a predecessor's processes.
        kNewWorker,
        kHelperGone,
        // To the supervisor.
        kStartGuestWorker,
        kStartPmixServer,
    };

    Kind kind = Kind::kNewWorker;
    std::uint32_t index = 0;
    pid_t pid = 0;
    Fd socket;
};

// Both block. To a peer that is gone nothing is sent, and from it nothing comes.
void send_handover(int channel, const Handover& handover);
std::optional<Handover> receive_handover(int channel);

}  // namespace pilot
