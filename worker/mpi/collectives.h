#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "proto/agent.pb.h"

namespace pilot {

/// One part's fences and fetches with the others: see Exchange in proto/agent.proto.
class Collectives {
public:
    using Send = std::function<void(const wire::Exchange&)>;
    using Callback = std::function<void(const std::string& data)>;

    Collectives(wire::AttemptId id, std::uint32_t own_part, Send send)
        : id_(std::move(id)), own_part_(own_part), send_(std::move(send)) {}

    /// Fences carry no id: those with one key are matched by their order.
    void fence(const std::string& key, const std::vector<std::uint32_t>& parts, std::string data,
               Callback done);
    void fetch(std::uint32_t rank, std::uint32_t owner, Callback done);
    void answer(wire::Exchange::Fetch question, const std::string& data) const;

    /// Takes the result of a fence, or the answer to a fetch.
    void receive(const wire::Exchange& exchange);
    /// For a new conversation.
    void repeat() const;
    /// Whether no other part can still need the data of a fence that this one has completed.
    bool is_settled() const;

private:
    struct Open {
        wire::Exchange sent;
        Callback done;
    };

    struct Series {
        std::uint32_t rounds = 0;
        std::optional<wire::Exchange> last_completed;  // another part may not have had its result
        bool is_settled = true;
        std::deque<Open> open;  // only the first has been sent
    };

    wire::AttemptId id_;
    std::uint32_t own_part_;
    Send send_;
    std::map<std::string, Series> fences_;
    std::multimap<std::uint32_t, Open> fetches_;  // by rank
};

}  // namespace pilot
