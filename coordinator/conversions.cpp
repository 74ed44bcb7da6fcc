#include "coordinator/conversions.h"

#include "proto/protocol.h"

namespace pilot {

core::JobRules rules_of(const wire::JobSpec& spec) {
    core::JobRules rules{.priority = spec.priority(),
                         .retries = spec.retries(),
                         .max_fails = spec.max_fails(),
                         .shape = shape_of(spec),
                         .runs_once = spec.has_visit() || spec.live_input()};
    if (spec.time_limit_seconds() > 0) rules.time_limit = from_seconds(spec.time_limit_seconds());
    if (spec.has_visit()) {
        const wire::Visit& visit = spec.visit();
        rules.visit = {
            .node = visit.node(),
            .host = visit.has_host() ? std::optional(task_of(visit.host())) : std::nullopt,
            .attempt = visit.host().attempt()};
    }
    return rules;
}

core::Outcome outcome_of(const wire::Outcome& outcome) {
    return {
        .interruption = static_cast<core::Interruption>(outcome.interruption()),
        .exit_code = outcome.has_exit_code() ? std::optional(outcome.exit_code()) : std::nullopt,
        .signal = outcome.has_signal() ? std::optional(outcome.signal()) : std::nullopt,
        .reason = outcome.reason(),
        .started = outcome.started(),
        .ended = outcome.ended(),
        .cpu_seconds = outcome.cpu_seconds(),
        .max_rss_bytes = outcome.max_rss_bytes(),
        .stderr_tail = outcome.stderr_tail()};
}

wire::Outcome message_of(const core::Outcome& outcome) {
    wire::Outcome message;
    message.set_interruption(static_cast<wire::Outcome::Interruption>(outcome.interruption));
    if (outcome.exit_code) message.set_exit_code(*outcome.exit_code);
    if (outcome.signal) message.set_signal(*outcome.signal);
    message.set_reason(outcome.reason);
    message.set_started(outcome.started);
    message.set_ended(outcome.ended);
    message.set_cpu_seconds(outcome.cpu_seconds);
    message.set_max_rss_bytes(outcome.max_rss_bytes);
    message.set_stderr_tail(outcome.stderr_tail);
    return message;
}

core::Gang gang_of(const wire::Gang& message) {
    core::Gang gang{.attempt = message.attempt(),
                    .has_started = message.has_started(),
                    .totals = outcome_of(message.totals()),
                    .mpi = {.loaded = message.loaded_mpi(), .contacted = message.contacted_us()}};
    if (message.has_decider()) gang.decider = message.decider();
    if (message.has_verdict()) gang.verdict = outcome_of(message.verdict());
    for (const wire::Gang::Part& part : message.parts()) {
        gang.parts.push_back(
            {.node = part.node(),
             .ranks = part.ranks(),
             .booked = {part.booked_workers(), part.booked_gpus(), part.booked_memory()},
             .seats = {part.seats().begin(), part.seats().end()},
             .workers = {part.workers().begin(), part.workers().end()},
             .is_done = part.is_done()});
    }
    return gang;
}

wire::Gang message_of(const core::Gang& gang) {
    wire::Gang message;
    message.set_attempt(gang.attempt);
    message.set_has_started(gang.has_started);
    if (gang.decider) message.set_decider(*gang.decider);
    if (gang.verdict) *message.mutable_verdict() = message_of(*gang.verdict);
    *message.mutable_totals() = message_of(gang.totals);
    message.set_loaded_mpi(gang.mpi.loaded);
    message.set_contacted_us(gang.mpi.contacted);
    for (const core::Gang::Part& part : gang.parts) {
        wire::Gang::Part& stored = *message.add_parts();
        stored.set_node(part.node);
        stored.set_ranks(part.ranks);
        stored.set_booked_workers(part.booked.workers);
        stored.set_booked_gpus(part.booked.gpus);
        stored.set_booked_memory(part.booked.memory);
        stored.mutable_seats()->Add(part.seats.begin(), part.seats.end());
        stored.mutable_workers()->Add(part.workers.begin(), part.workers.end());
        stored.set_is_done(part.is_done);
    }
    return message;
}

}  // namespace pilot
