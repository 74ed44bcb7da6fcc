#include "coordinator/journal/jobs.h"

#include "coordinator/journal/conversions.h"
#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/holds.h"
#include "coordinator/journal/internal/counters.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/events.h"
#include "coordinator/journal/internal/job_loader.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/revisions.h"
#include "coordinator/journal/serials.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// Returns the id of the environment's one row.
std::uint64_t store_environment(Database& database, const std::string& variables) {
    // Most jobs have the environment of the one before. Comparing with that is cheaper than the
    // index, whose keys are long.
    auto id = database.value<std::uint64_t>(
        R"sql(SELECT id FROM environments
              WHERE id = (SELECT environment FROM specs ORDER BY job DESC LIMIT 1)
                  AND variables = ?)sql",
        variables);
    if (id) return *id;
    database.run("INSERT OR IGNORE INTO environments (variables) VALUES (?)", variables);
    return std::get<0>(
        database.row<std::uint64_t>("SELECT id FROM environments WHERE variables = ?", variables));
}

}  // namespace

LiveJob add_job(Journal& journal, wire::Submit submit) {
    const Range tasks{0, numbering_of(submit.tasks()).size()};
    const std::uint64_t environment = store_environment(journal.sql(), submit.environment());
    const JobId id = next_id(journal.sql(), Counter::kJobs);
    journal.sql().run(
        R"sql(INSERT INTO jobs (id, name, key, token, submitted, waiting)
              VALUES (?, ?, ?, ?, ?, ?))sql",
        id, submit.name(), unless_empty(submit.key()), unless_empty(submit.token()),
        journal.unix_time(), tasks.size());

    wire::JobSpec& spec = *submit.mutable_spec();
    spec.clear_revision();
    spec.set_first_serial(spec.slurm_variables()
                              ? assign_serials(journal, id, tasks.size(), spec.first_serial())
                              : 0);

    wire::TaskList numbers;
    *numbers.mutable_numbers() = submit.tasks().numbers();
    // SQLite would hold two more copies of lines that were bound to the statement.
    const std::string& lines = submit.tasks().lines();
    journal.sql().run(
        R"sql(INSERT INTO specs (job, environment, numbers, spec, lines)
              VALUES (?, ?, ?, ?, zeroblob(?)))sql",
        id, environment, numbers.SerializeAsString(), submit.spec().SerializeAsString(),
        lines.size());
    if (!lines.empty()) journal.sql().blob("specs", "lines", id, Blob::Access::kWrite).write(lines);
    put_span(journal.sql(), id, {.tasks = tasks});
    add_job_event(journal, id, core::TaskState::kWaiting);
    if (submit.spec().owner() != 0)
        journal.sql().run("INSERT INTO owners (job, owner) VALUES (?, ?)", id,
                          submit.spec().owner());

    LiveJob job{
        .spec = std::move(*submit.mutable_spec()),
        .environment = std::make_shared<std::string>(std::move(*submit.mutable_environment())),
        .tasks = std::move(*submit.mutable_tasks())};
    job.snapshot = {
        .job = id, .rules = rules_of(job.spec, job.tasks, *job.environment), .waiting = {tasks}};
    job.snapshot.rules.name = submit.name();
    if (submit.hold()) {
        add_hold(journal, id, tasks);
        job.snapshot.on_hold = {tasks};
    }
    renew_dependencies(journal, job.spec, job.snapshot);
    return job;
}

RangeSet jobs_of(Journal& journal, ExecutorId executor) {
    RangeSet jobs;
    for (const auto [job] :
         journal.sql().rows<JobId>("SELECT job FROM owners WHERE owner = ?", executor))
        jobs.insert(Range::of(job));
    return jobs;
}

void load_unfinished_jobs(Journal& journal, const std::function<void(LiveJob)>& use) {
    JobLoader loader(journal);
    for (const auto [id] :
         journal.sql().rows<JobId>("SELECT id FROM jobs WHERE waiting + running > 0 ORDER BY id")) {
        LiveJob job = loader.load(id);
        core::JobSnapshot& snapshot = job.snapshot;
        for (const Span& span : spans_within(journal.sql(), id, Range::everything())) {
            if (span.kind == Span::Kind::kCancelled) continue;
            if (span.kind == Span::Kind::kQueued) {
                snapshot.waiting.push_back(span.tasks);
            } else {
                snapshot.held.push_back(
                    {.node = span.node, .tasks = span.tasks, .cancel_requested = span.cause});
            }
            load_attempt_counts(journal, span.tasks, snapshot);
        }
        for (const auto [position, started] : journal.sql().rows<Position, double>(
                 "SELECT position, started FROM running WHERE job = ?", id)) {
            snapshot.running.emplace(position, started);
        }
        for (const auto& [position, gang] : journal.sql().rows<Position, std::string>(
                 "SELECT position, gang FROM gangs WHERE job = ?", id)) {
            snapshot.gangs.emplace(position, gang_of(parse_stored<wire::Gang>(gang)));
        }
        if (job.spec.revision() > 0)
            snapshot.outdated = Revisions(journal, id).find_outdated(snapshot);
        load_dependencies(journal, job.spec, snapshot);
        use(std::move(job));
    }
}

void load_spec(Journal& journal, JobId job, wire::JobSpec& spec) {
    parse_stored(
        std::get<0>(journal.sql().row<std::string>("SELECT spec FROM specs WHERE job = ?", job)),
        spec);
}

wire::JobSpec spec_of(Journal& journal, JobId job) {
    wire::JobSpec spec;
    load_spec(journal, job, spec);
    return spec;
}

}  // namespace pilot
