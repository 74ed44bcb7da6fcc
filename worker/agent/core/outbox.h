#pragma once

#include <deque>
#include <map>
#include <optional>

#include "common/duration.h"
#include "worker/agent/core/ports.h"

namespace pilot {

/// Keeps an agent's reports from their first entry until the coordinator has stored them.
///
/// Events are written to a draft. That is sealed, and given its number, at once if it is urgent or
/// the node has been quiet, and otherwise every 50 ms. While the coordinator is away, what does not
/// fit in memory goes to the spool.
class Outbox {
public:
    explicit Outbox(FilePort& files) : files_(files) {}

    /// The report that is being written.
    wire::Report& draft();
    void add_output(std::uint32_t worker, wire::Output piece);
    void add_ended(wire::Ended ended);
    /// The node's block is ending, so an attempt that is lost from now on is reported as evicted.
    void note_eviction() { is_evicted_ = true; }
    /// Makes the draft due at once.
    void flush_soon() { is_urgent_ = true; }

    Time next_due() const;
    /// Numbers the draft and keeps it, if it is due.
    void seal(Time now);
    /// Returns the next report to send, serialized, or nothing if too much is on its way already.
    std::optional<std::string> take_unsent();
    void acknowledge(std::uint64_t sequence);
    /// Begins a new conversation, in which all that is not stored is sent again.
    void rewind();

    /// The number that the draft will have.
    std::uint64_t next_sequence() const { return sequence_ + 1; }
    bool is_stored(std::uint64_t sequence) const {
        return sequence < (sealed_.empty() ? next_sequence() : sealed_.front().sequence);
    }
    bool is_empty() const { return !draft_ && sealed_.empty(); }
    /// Whether this worker's output must wait. One that has written little is never held up by
    /// what others have written.
    bool is_full_for(std::uint32_t worker, bool may_spool) const;

private:
    using BytesByWorker = std::map<std::uint32_t, std::size_t>;

    struct Sealed {
        std::uint64_t sequence;
        std::size_t size;
        /// Empty if the report is in the spool, at `offset`.
        std::string bytes;
        std::uint64_t offset = 0;
        std::optional<wire::Report::Holdings> holdings;
        BytesByWorker output;
    };

    void spool(Sealed& report);

    FilePort& files_;

    std::optional<wire::Report> draft_;
    std::size_t draft_bytes_ = 0;
    BytesByWorker draft_output_;
    /// This includes the draft's.
    BytesByWorker unstored_output_;
    bool is_evicted_ = false;
    bool is_urgent_ = false;
    Time last_sealed_;
    /// This is when seal() first found the draft.
    Time drafted_at_;
    bool is_draft_dated_ = false;
    std::uint64_t sequence_ = 0;
    std::deque<Sealed> sealed_;
    /// How many of the sealed reports this conversation has sent.
    std::size_t sent_ = 0;
    std::size_t bytes_in_flight_ = 0;
    std::size_t bytes_in_memory_ = 0;
    std::uint64_t spool_size_ = 0;
    std::size_t spooled_ = 0;
};

}  // namespace pilot
