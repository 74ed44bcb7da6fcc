#include "coordinator/journal/read/event_pages.h"

#include <algorithm>
#include <map>

#include "coordinator/journal/internal/attempt_history.h"
#include "coordinator/journal/read/output_pages.h"
#include "coordinator/journal/read/task_reader.h"
#include "coordinator/journal/read/task_rows.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

constexpr std::uint64_t kEventsPerPage = 4096;

using Events = google::protobuf::RepeatedPtrField<wire::Event>;

/// Decides which events a request wants.
class Filter {
public:
    Filter(Journal& journal, const wire::Request::Events& options)
        : journal_(journal), options_(options) {}

    bool wants(wire::Event::Kind kind, std::uint64_t id) {
        if (options_.jobs_only() && kind != wire::Event::JOB) return false;
        if (options_.owner() == 0) return true;
        if (kind != wire::Event::TASK) return false;
        const auto [known, is_new] = is_owned_.try_emplace(id);
        if (is_new)
            known->second = journal_.sql().value<std::uint64_t>(
                                "SELECT owner FROM owners WHERE job = ?", id) == options_.owner();
        return known->second;
    }

    bool wants_outcome_of(wire::TaskState state) const {
        return options_.owner() == 0 || state != wire::SUCCEEDED;
    }

private:
    Journal& journal_;
    const wire::Request::Events& options_;
    std::map<JobId, bool> is_owned_;
};

wire::TaskRow& name_task(Journal& journal, TaskId task, wire::Event& event) {
    event.set_position(task.position);
    wire::TaskRow& row = *event.mutable_task();
    row.set_job(task.job);
    row.set_task(journal.numbering(task.job).number_at(task.position));
    return row;
}

void add_changes(Journal& journal, Range page, Filter& filter, Events& events) {
    struct Change {
        std::uint64_t last;
        double time;
        wire::Event::Kind kind;
        std::uint64_t id;
        Position first;
        Position stop;
        int state;
        core::CancelCause cause;
    };
    for (const Change& change :
         journal.sql().rows<Change>(R"sql(SELECT sequence, time, kind, id, first, stop, state, cause
                                          FROM events
                                          WHERE sequence >= ? ORDER BY sequence)sql",
                                    page.begin)) {
        const std::uint64_t start = change.last + 1 - (change.stop - change.first);
        if (start >= page.end) return;
        if (!filter.wants(change.kind, change.id)) continue;
        const Reason reason =
            describe_cancellation(journal, {change.id, change.first}, change.cause);
        for (std::uint64_t sequence = std::max(start, page.begin);
             sequence <= change.last && sequence < page.end; ++sequence) {
            wire::Event& event = *events.Add();
            event.set_sequence(sequence);
            event.set_time(change.time);
            event.set_kind(change.kind);
            if (change.kind == wire::Event::TASK) {
                wire::TaskRow& row =
                    name_task(journal, {change.id, change.first + (sequence - start)}, event);
                row.set_state(static_cast<wire::TaskState>(change.state));
                set_reason(row, reason);
            } else {
                event.set_id(change.id);
                event.set_state(change.state);
            }
        }
    }
}

void add_endings(Journal& journal, Range page, Filter& filter, Events& events) {
    AttemptHistory history(journal, page.begin);
    while (const StoredAttempt* const next = history.next()) {
        const StoredAttempt& attempt = *next;
        if (attempt.sequence >= page.end) return;
        if (!filter.wants(wire::Event::TASK, attempt.job)) continue;
        wire::Event& event = *events.Add();
        event.set_sequence(attempt.sequence);
        event.set_time(attempt.ended);
        wire::TaskRow& row = name_task(journal, attempt.task(), event);
        if (filter.wants_outcome_of(attempt.state)) {
            describe_attempt(journal, attempt, row);
        } else {
            row.set_state(attempt.state);
            row.set_attempts(attempt.number);
        }
    }
}

/// Gives each ending its output. Returns false if it has cut the page short, since that was full.
bool add_results(Journal& journal, wire::Reply& reply) {
    OutputPage results(journal);
    const std::set<int> streams{wire::STDOUT, wire::STDERR, wire::RESULT};
    Events& events = *reply.mutable_events();
    for (auto event = events.begin(); event != events.end(); ++event) {
        if (results.is_full()) {
            reply.mutable_next()->set_sequence(event->sequence() - 1);
            events.erase(event, events.end());
            return false;
        }
        if (event->task().attempts() > 0)
            results.add_output({event->task().job(), event->position()}, *event->mutable_task(),
                               streams);
    }
    return true;
}

}  // namespace

bool read_events(Journal& journal, const wire::Request& request, wire::Reply& reply) {
    const wire::Request::Events& options = request.events();
    const std::uint64_t end = journal.last_sequence() + 1;
    if (request.cursor().sequence() >= end)
        fail("there is no event {}; the latest in this pilot is {}", request.cursor().sequence(),
             end - 1);
    const std::uint64_t begin = options.from_now() ? end : request.cursor().sequence() + 1;
    const Range page{begin, std::min(end, begin + kEventsPerPage)};
    Filter filter(journal, options);
    Events& events = *reply.mutable_events();
    add_changes(journal, page, filter, events);
    const int changes = events.size();
    if (!options.jobs_only()) add_endings(journal, page, filter, events);
    std::inplace_merge(
        events.pointer_begin(), events.pointer_begin() + changes, events.pointer_end(),
        [](const wire::Event* a, const wire::Event* b) { return a->sequence() < b->sequence(); });

    reply.mutable_next()->set_sequence(page.end - 1);
    const bool is_whole = options.owner() == 0 || add_results(journal, reply);
    return !is_whole || page.end < end;
}

}  // namespace pilot
