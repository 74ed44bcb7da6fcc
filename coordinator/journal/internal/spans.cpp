#include "coordinator/journal/internal/spans.h"

#include <algorithm>

namespace pilot {
namespace {

void write(Database& database, JobId job, const Span& span) {
    database.run(
        R"sql(INSERT OR REPLACE INTO spans (job, stop, first, kind, node, cause)
              VALUES (?, ?, ?, ?, ?, ?))sql",
        job, span.tasks.end, span.tasks.begin, span.kind, span.node, span.cause);
}

void remove(Database& database, JobId job, const Span& span) {
    database.run("DELETE FROM spans WHERE job = ? AND stop = ?", job, span.tasks.end);
}

bool says_the_same(const Span& a, const Span& b) {
    return a.kind == b.kind && a.node == b.node && a.cause == b.cause;
}

}  // namespace

void put_span(Database& database, JobId job, Span span) {
    RangeSet replaced;
    replaced.insert(span.tasks);
    erase_spans(database, job, replaced);
    if (span.tasks.begin > 0) {
        const auto before = span_from(database, job, span.tasks.begin - 1);
        if (before && before->tasks.end == span.tasks.begin && says_the_same(*before, span)) {
            remove(database, job, *before);
            span.tasks.begin = before->tasks.begin;
        }
    }
    write(database, job, span);
}

void erase_spans(Database& database, JobId job, const RangeSet& tasks) {
    for (auto next = tasks.first_from(0); next;) {
        const std::optional<Span> span = span_from(database, job, *next);
        if (!span) return;
        Span rest = *span;
        for (const Range& erased : tasks.within(span->tasks)) {
            rest.tasks.end = erased.begin;
            if (!rest.tasks.empty()) write(database, job, rest);
            rest.tasks = {erased.end, span->tasks.end};
        }
        // What is left at the end has the key of the old row.
        if (rest.tasks.empty()) {
            remove(database, job, *span);
        } else if (rest.tasks != span->tasks) {
            write(database, job, rest);
        }
        next = tasks.first_from(span->tasks.end);
    }
}

std::optional<Span> span_from(Database& database, JobId job, Position position) {
    const auto found =
        database.first_row<Position, Position, Span::Kind, NodeId, core::CancelCause>(
            R"sql(SELECT first, stop, kind, node, cause FROM spans
                  WHERE job = ? AND stop > ? ORDER BY stop LIMIT 1)sql",
            job, position);
    if (!found) return std::nullopt;
    const auto [first, stop, kind, node, cause] = *found;
    return Span{{first, stop}, kind, node, cause};
}

std::vector<Span> spans_within(Database& database, JobId job, Range tasks) {
    std::vector<Span> spans;
    while (auto span = span_from(database, job, tasks.begin)) {
        span->tasks = {std::max(span->tasks.begin, tasks.begin),
                       std::min(span->tasks.end, tasks.end)};
        if (span->tasks.empty()) break;
        spans.push_back(*span);
        tasks.begin = span->tasks.end;
    }
    return spans;
}

RangeSet unfinished_within(Database& database, JobId job, Range tasks) {
    RangeSet found;
    for (const Span& span : spans_within(database, job, tasks)) {
        if (span.kind != Span::Kind::kCancelled) found.insert(span.tasks);
    }
    return found;
}

}  // namespace pilot
