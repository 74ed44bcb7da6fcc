#include "worker/worker_watch.h"

#include "proto/protocol.h"

namespace pilot {
namespace {

/// Checks are counted, and not seconds, since the whole node may have been suspended.
constexpr int kMaxStrikes = 3;

}  // namespace

void WorkerWatch::note_interrupt(const wire::ToWorker::Interrupt& order, Time now) {
    ++interrupts_sent_;
    last_interrupt_ = order;
    interrupt_deadline_ = now + from_seconds(order.grace_seconds());
}

bool WorkerWatch::check(const WorkerStatus& status, Time now) {
    if (strikes_ >= kMaxStrikes) return true;
    const Time own = status.deadline;
    const Time ordered = status.interrupts_read < interrupts_sent_ ? interrupt_deadline_ : kNever;
    const Time deadline = std::min(own, ordered);
    strikes_ = deadline < now && deadline == missed_ ? strikes_ + 1 : 0;
    missed_ = deadline;
    has_missed_interrupt_ = ordered < own;
    cause_ = has_missed_interrupt_ ? last_interrupt_.cause() : status.cause.load();
    return strikes_ >= kMaxStrikes;
}

std::optional<wire::Outcome> WorkerWatch::outcome_of(const wire::AttemptId& id) const {
    if (strikes_ < kMaxStrikes ||
        (has_missed_interrupt_ && task_of(last_interrupt_.id()) != task_of(id)))
        return std::nullopt;
    wire::Outcome outcome;
    outcome.set_interruption(cause_);
    outcome.set_reason(
        fmt::format("it was killed{}, while its worker was stuck, as on a file server that hangs",
                    cause_ == wire::Outcome::TIME_LIMIT ? " at its time limit" : ""));
    return outcome;
}

}  // namespace pilot
