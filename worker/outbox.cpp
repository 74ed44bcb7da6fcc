#include "worker/outbox.h"

#include "common/size.h"

namespace pilot {
namespace {

/// Results that share a commit cost a tenth as much each.
constexpr Duration kPace = 25ms;
constexpr std::size_t kLargeReport = kMiB;
constexpr std::size_t kCapacity = 8 * kMiB;

std::size_t output_bytes(const wire::Report& report) {
    std::size_t bytes = 0;
    for (const wire::Output& piece : report.output()) bytes += piece.data().size();
    return bytes;
}

bool continues(const wire::Output& first, const wire::Output& second) {
    return first.id().job() == second.id().job() &&
           first.id().position() == second.id().position() &&
           first.id().attempt() == second.id().attempt() && first.rank() == second.rank() &&
           first.stream() == second.stream();
}

}  // namespace

wire::Report& Outbox::draft() { return draft_ ? *draft_ : draft_.emplace(); }

void Outbox::add_output(wire::Output piece) {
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
    return is_urgent_ ? last_sealed_ : last_sealed_ + kPace;
}

const wire::Report* Outbox::seal(Time now) {
    if (now < next_due()) return nullptr;
    draft().set_sequence(++sequence_);
    sealed_.push_back(std::move(draft()));
    draft_.reset();
    sealed_bytes_ += std::exchange(draft_bytes_, 0);
    is_urgent_ = false;
    last_sealed_ = now;
    return &sealed_.back();
}

void Outbox::acknowledge(std::uint64_t sequence) {
    for (; !sealed_.empty() && sealed_.front().sequence() <= sequence; sealed_.pop_front())
        sealed_bytes_ -= output_bytes(sealed_.front());
}

const std::deque<wire::Report>& Outbox::unacknowledged() {
    // A list of holdings is true only for the conversation that it opened.
    for (wire::Report& report : sealed_) report.clear_holdings();
    return sealed_;
}

bool Outbox::is_full() const { return sealed_bytes_ + draft_bytes_ >= kCapacity; }

}  // namespace pilot
