// Connections that keep the order of their messages, delay them, and break.
#pragma once

#include <deque>
#include <memory>

#include "common/duration.h"
#include "proto/agent.pb.h"
#include "tests/support.h"

namespace pilot::simulation {

template <typename Message>
class Lane {
public:
    void send(Message message, Time now, Dice& dice) {
        const Duration delay =
            std::chrono::milliseconds(dice.one_in(50) ? dice.below(4000) : dice.below(200));
        queue_.emplace_back(now + delay, std::move(message));
    }

    std::optional<Message> receive(Time now) {
        if (queue_.empty() || queue_.front().first > now) return std::nullopt;
        Message message = std::move(queue_.front().second);
        queue_.pop_front();
        return message;
    }

private:
    std::deque<std::pair<Time, Message>> queue_;
};

/// Once it is broken nothing more is sent, and what is on its way may still arrive.
struct Wire {
    Lane<wire::FromAgent> up;
    Lane<wire::ToAgent> down;
    bool is_broken = false;
};

using WirePtr = std::shared_ptr<Wire>;

inline void require(bool holds, const char* claim) {
    if (!holds) fail("broken promise: {}", claim);
}

}  // namespace pilot::simulation
