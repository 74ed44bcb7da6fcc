#include "worker/agent/core/outbox.h"

#include "common/error.h"

namespace pilot {
namespace {

/// Results that share a commit cost a tenth as much each.
constexpr Duration kPace = 50ms;
/// The start of a very short subjob waits for its end, which would else wait behind that commit.
constexpr Duration kLeastDelay = 5ms;
constexpr std::size_t kLargeReport = kMiB;
constexpr std::size_t kMaxInMemory = 8 * kMiB;
/// Each worker may have so much output waiting, however full the outbox is.
constexpr std::size_t kWorkersShare = 2 * kMiB;
/// More bytes than this on their way would keep heartbeats waiting behind it.
constexpr std::size_t kMaxInFlight = 4 * kMiB;
constexpr std::uint64_t kMaxInSpool = 512 * kMiB;

bool continues(const wire::Output& first, const wire::Output& second) {
    return first.id().job() == second.id().job() &&
           first.id().position() == second.id().position() &&
           first.id().attempt() == second.id().attempt() && first.rank() == second.rank() &&
           first.stream() == second.stream();
}

}  // namespace

wire::Report& Outbox::draft() { return draft_ ? *draft_ : draft_.emplace(); }

void Outbox::add_ended(wire::Ended ended) {
    if (is_evicted_ && ended.outcome().interruption() == wire::Outcome::LOST)
        ended.mutable_outcome()->set_interruption(wire::Outcome::EVICTED);
    *draft().add_ended() = std::move(ended);
}

void Outbox::add_output(std::uint32_t worker, wire::Output piece) {
    draft_output_[worker] += piece.data().size();
    unstored_output_[worker] += piece.data().size();
    draft_bytes_ += piece.data().size();
    is_urgent_ |= draft_bytes_ >= kLargeReport;
    auto& pieces = *draft().mutable_output();
    if (!pieces.empty() && continues(*pieces.rbegin(), piece)) {
        pieces.rbegin()->mutable_data()->append(piece.data());
    } else {
        pieces.Add(std::move(piece));
    }
}

Time Outbox::next_due() const {
    if (!draft_) return kNever;
    return is_urgent_ ? last_sealed_ : std::max(last_sealed_ + kPace, drafted_at_ + kLeastDelay);
}

void Outbox::seal(Time now) {
    if (!is_draft_dated_) drafted_at_ = now;
    is_draft_dated_ = draft_.has_value();
    if (now < next_due()) return;
    wire::Report report = std::move(draft());
    draft_.reset();
    draft_bytes_ = 0;
    is_urgent_ = is_draft_dated_ = false;
    last_sealed_ = now;

    Sealed& sealed = sealed_.emplace_back(
        Sealed{.sequence = ++sequence_, .output = std::exchange(draft_output_, {})});
    if (report.has_holdings()) sealed.holdings = report.holdings();
    report.clear_holdings();
    report.set_sequence(sequence_);
    sealed.bytes = report.SerializeAsString();
    sealed.size = sealed.bytes.size();
    if (bytes_in_memory_ >= kMaxInMemory) spool(sealed);
    bytes_in_memory_ += sealed.bytes.size();
}

std::optional<std::string> Outbox::take_unsent() {
    if (sent_ == sealed_.size() || bytes_in_flight_ >= kMaxInFlight) return std::nullopt;
    const Sealed& sealed = sealed_[sent_++];
    bytes_in_flight_ += sealed.size;
    std::optional<std::string> bytes =
        sealed.bytes.empty() ? files_.read_spool(sealed.offset, sealed.size) : sealed.bytes;
    if (!bytes) fail("cannot read back what was spooled to the node's disk");
    if (sealed.holdings) {
        // Serialized messages merge when they are joined.
        wire::Report rest;
        *rest.mutable_holdings() = *sealed.holdings;
        *bytes += rest.SerializeAsString();
    }
    return bytes;
}

void Outbox::acknowledge(std::uint64_t sequence) {
    for (; !sealed_.empty() && sealed_.front().sequence <= sequence; sealed_.pop_front()) {
        const Sealed& stored = sealed_.front();
        bytes_in_memory_ -= stored.bytes.size();
        for (const auto& [worker, bytes] : stored.output) {
            unstored_output_[worker] -= bytes;
            if (unstored_output_[worker] == 0) unstored_output_.erase(worker);
        }
        if (sent_ > 0) {
            --sent_;
            bytes_in_flight_ -= stored.size;
        }
        if (!stored.bytes.empty()) continue;
        --spooled_;
        if (spooled_ == 0) {
            files_.clear_spool();
            spool_size_ = 0;
        }
    }
}

void Outbox::rewind() {
    sent_ = bytes_in_flight_ = 0;
    // A list of holdings is true only for the conversation that it opened.
    for (Sealed& sealed : sealed_) sealed.holdings.reset();
}

bool Outbox::is_full_for(std::uint32_t worker, bool may_spool) const {
    if (bytes_in_memory_ + draft_bytes_ < kMaxInMemory) return false;
    if (!unstored_output_.contains(worker) || unstored_output_.at(worker) < kWorkersShare)
        return false;
    // Memory goes past its limit only where the spool has failed.
    return !may_spool || spool_size_ >= kMaxInSpool || bytes_in_memory_ >= 2 * kMaxInMemory;
}

void Outbox::spool(Sealed& report) {
    if (!files_.write_spool(spool_size_, report.bytes)) return;
    report.offset = spool_size_;
    spool_size_ += report.size;
    std::string().swap(report.bytes);
    ++spooled_;
}

}  // namespace pilot
