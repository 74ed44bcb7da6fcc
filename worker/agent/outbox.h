#pragma once

#include <deque>
#include <map>
#include <optional>

#include "common/duration.h"
#include "common/os/file.h"
#include "proto/agent.pb.h"

namespace pilot {

/// An agent's reports, from their first entry until the coordinator has stored them. It decides
/// when one is sent: at once if it is urgent or the node has been quiet, and otherwise at a pace.
/// While the coordinator is away, what does not fit in memory goes to a file that has no name.
class Outbox {
public:
    /// With no directory, nothing is spooled.
    explicit Outbox(Path spool_directory = {}) : spool_directory_(std::move(spool_directory)) {}

    /// The report that is being written.
    wire::Report& draft();
    void add_output(std::uint32_t worker, wire::Output piece);
    void add_ended(wire::Ended ended);
    /// The node's block is ending, so an attempt that is lost from now on is reported as evicted.
    void note_eviction() { is_evicted_ = true; }
    /// The draft is not to wait for its pace.
    void flush_soon() { is_urgent_ = true; }

    Time next_due() const;
    /// Numbers the draft and keeps it, if it is due.
    void seal(Time now);
    /// The next report to send; nothing if too much is on its way already.
    std::optional<wire::Report> take_unsent();
    void acknowledge(std::uint64_t sequence);
    /// A new conversation must send again all that is not stored.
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
        std::string bytes;  // empty if it is in the spool
        std::uint64_t offset = 0;
        std::optional<wire::Report::Holdings> holdings;
        BytesByWorker output;
    };

    void spool(Sealed& report);

    std::optional<wire::Report> draft_;
    std::size_t draft_bytes_ = 0;
    BytesByWorker draft_output_;
    BytesByWorker unstored_output_;  // that of the draft too
    bool is_evicted_ = false;
    bool is_urgent_ = false;
    Time last_sealed_;
    std::uint64_t sequence_ = 0;
    std::deque<Sealed> sealed_;
    std::size_t sent_ = 0;  // of those
    std::size_t bytes_in_flight_ = 0;
    std::size_t bytes_in_memory_ = 0;
    Path spool_directory_;
    Fd spool_;
    std::uint64_t spool_size_ = 0;
    std::size_t spooled_ = 0;
};

}  // namespace pilot
