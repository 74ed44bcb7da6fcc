#pragma once

#include <unordered_map>

#include "coordinator/journal/journal_queue.h"
#include "coordinator/sender.h"

namespace pilot {

/// Takes a client's request through the journal, so that it has its whole effect or none.
class RequestRunner {
public:
    /// Sends the reply to one request.
    using Respond = std::function<void(wire::Reply)>;
    /// The part of a request that needs the journal. Its sequel must see that `respond` is called.
    using Step = std::function<JournalQueue::Sequel(Journal&, wire::Request&, Respond respond)>;

    RequestRunner(JournalQueue& queue, Sender& sender) : queue_(queue), sender_(sender) {}

    /// If the step throws, it is undone and the request is refused. This itself throws if the
    /// client has too much waiting for the disk.
    void run(const Route& route, wire::Request request, Step step);
    /// Gives the reply or the refusal to `respond`. With `is_eager`, the step is posted with
    /// JournalQueue::post_eager().
    void run(const Route& route, wire::Request request, Step step, Respond respond, bool is_eager);
    /// Returns what sends the reply to the request with this id.
    Respond responder(const Route& route, std::uint64_t id);
    /// Whether a submission or a retry is on its way to the disk.
    bool has_unstored_work() const { return !unstored_bytes_.empty(); }

private:
    void add_unstored(const Route& route, std::uint64_t bytes);
    void remove_unstored(const Route& route, std::uint64_t bytes);

    JournalQueue& queue_;
    Sender& sender_;
    std::unordered_map<Route, std::uint64_t> unstored_bytes_;
};

}  // namespace pilot
