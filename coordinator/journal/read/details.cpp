#include "coordinator/journal/read/details.h"

#include <algorithm>
#include <limits>
#include <map>

#include "coordinator/journal/dependencies.h"
#include "coordinator/journal/holds.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/internal/spans.h"
#include "coordinator/journal/read/job_options.h"
#include "coordinator/journal/read/listings.h"
#include "coordinator/journal/read/obstacles.h"
#include "coordinator/journal/read/task_reader.h"
#include "coordinator/journal/read/task_rows.h"
#include "proto/journal.pb.h"
#include "proto/parameters.h"
#include "proto/protocol.h"

namespace pilot {
namespace {

/// A page ends after this many jobs and runs, or after about this many bytes of specs.
constexpr int kEntriesPerPage = 10'000;
constexpr std::size_t kSpecBytesPerEntry = 1024;

constexpr const char* kEveryJob = R"sql(
    SELECT id, name, submitted, waiting, numbers, spec FROM jobs
    JOIN specs ON specs.job = id
    WHERE id >= ? AND id < ? ORDER BY id)sql";

constexpr const char* kAllWithSerials = R"sql(
    SELECT id, name, submitted, waiting, numbers, spec FROM serials
    JOIN jobs ON id = serials.job
    JOIN specs ON specs.job = id
    WHERE serials.job >= ? AND serials.job < ? ORDER BY serials.job)sql";

constexpr const char* kUnfinishedWithSerials = R"sql(
    SELECT id, name, submitted, waiting, numbers, spec FROM jobs INDEXED BY unfinished_jobs
    CROSS JOIN serials ON serials.job = id
    CROSS JOIN specs ON specs.job = id
    WHERE waiting + running > 0 AND id >= ? AND id < ? ORDER BY id)sql";

struct DetailedJob {
    JobId id;
    std::string name;
    double submitted;
    std::uint64_t waiting;
    std::string numbers;
    std::string spec;
};

/// Moves what a listing needs of the spec.
void take_summary(wire::JobSpec& whole, wire::JobSpec& summary) {
    summary.set_kind(whole.kind());
    summary.set_directory(whole.directory());
    if (!whole.directory_pattern().empty())
        summary.set_directory_pattern(whole.directory_pattern());
    if (whole.shape().ByteSizeLong() > 0) *summary.mutable_shape() = whole.shape();
    summary.set_time_limit_seconds(whole.time_limit_seconds());
    summary.set_max_running(whole.max_running());
    summary.set_priority(whole.priority());
    summary.set_slurm_variables(whole.slurm_variables());
    if (whole.has_memory_variable()) *summary.mutable_memory_variable() = whole.memory_variable();
    summary.set_first_serial(whole.first_serial());
    summary.mutable_labels()->Swap(whole.mutable_labels());
}

[[noreturn]] void fail_for_damage(JobId job) {
    throw StorageError(fmt::format("the journal's copy of job {} is damaged", job));
}

bool is_wanted(const wire::JobSpec& spec, const wire::Request::Details& options) {
    const bool has_input = spec.kind() == wire::JobSpec::EACH_LINE ||
                           spec.kind() == wire::JobSpec::SHELL_LINES ||
                           !parameter_names(spec).empty();
    const bool has_files = !spec.stdout_path().empty() || !spec.stderr_path().empty();
    return (has_input || !options.only_with_input()) && (has_files || !options.only_with_files());
}

/// Fills one page.
class DetailsPage {
public:
    DetailsPage(Journal& journal, const wire::Request& request, wire::Reply& reply)
        : journal_(journal), request_(request), reply_(reply), feasibility_(journal) {}

    /// Returns false if the page is full. The reply then says where the next one begins.
    bool add(const DetailedJob& job, const std::vector<Range>& selected) {
        const wire::Cursor& cursor = request_.cursor();
        const Position from = job.id == cursor.job() ? cursor.position() : 0;
        if (!has_room_for({job.id, from})) return false;
        const auto& names = request_.details().names();
        if (!names.empty() && std::ranges::count(names, job.name) == 0) return true;

        if (!spec_.ParseFromString(job.spec)) fail_for_damage(job.id);
        if (!is_wanted(spec_, request_.details())) return true;

        wire::JobDetails& details = *reply_.add_details();
        describe(job, details);
        if (request_.details().as_submitted()) {
            describe_submission(details);
            return true;
        }
        describe_for_queue(job, details);
        const Numbering numbering = numbering_of(details.tasks());
        return std::ranges::all_of(selected, [&](Range tasks) {
            return add_runs({std::max(tasks.begin, from), std::min(tasks.end, numbering.size())},
                            numbering, details);
        });
    }

private:
    bool has_room_for(TaskId next) {
        if (--room_ >= 0) return true;
        reply_.mutable_next()->set_job(next.job);
        reply_.mutable_next()->set_position(next.position);
        return false;
    }

    static void describe(const DetailedJob& job, wire::JobDetails& details) {
        details.set_id(job.id);
        details.set_name(job.name);
        details.set_submitted(job.submitted);
        if (!details.mutable_tasks()->ParseFromString(job.numbers)) fail_for_damage(job.id);
    }

    void describe_submission(wire::JobDetails& details) {
        list_job_options(journal_, spec_, details);
        *details.mutable_counts() = count_job(journal_, details.id());
        spec_.clear_overrides();
        spec_.clear_implied_variables();
        for (wire::Program& program : *spec_.mutable_programs()) program.clear_overrides();
        add_whole_spec(details);
    }

    void describe_for_queue(const DetailedJob& job, wire::JobDetails& details) {
        holds_.clear();
        cancellations_.reset();
        if (job.waiting > 0) {
            holds_ = holds_within(journal_, job.id, Range::everything());
            const ReasonCode code = first_awaited(journal_, job.id, spec_)
                                        ? ReasonCode::kDependency
                                        : feasibility_.obstacle_to(spec_).reason.code;
            if (code != ReasonCode::kNone) details.set_waiting_code(word_for(code));
            if (spec_.max_running() > 0) *details.mutable_counts() = count_job(journal_, job.id);
        }
        if (!request_.details().whole_specs()) return take_summary(spec_, *details.mutable_spec());
        add_whole_spec(details);
    }

    void add_whole_spec(wire::JobDetails& details) {
        spec_.clear_input();
        if (spec_.has_script()) spec_.mutable_script()->clear_text();
        *details.mutable_spec() = spec_;
        // The first run of a job always fits, or the next page would begin at the same place.
        room_ = std::max(room_ - static_cast<int>(spec_.ByteSizeLong() / kSpecBytesPerEntry), 1);
    }

    bool add_runs(Range tasks, const Numbering& numbering, wire::JobDetails& details) {
        const bool skips_ended = request_.details().unfinished_only();
        while (!tasks.empty()) {
            const std::optional<Span> span = span_from(journal_.sql(), details.id(), tasks.begin);
            const bool is_in_span = span && span->tasks.contains(tasks.begin);
            if (skips_ended && (!is_in_span || span->kind == Span::Kind::kCancelled)) {
                if (!span) break;
                tasks.begin = is_in_span ? span->tasks.end : span->tasks.begin;
                continue;
            }
            if (!has_room_for({details.id(), tasks.begin})) return false;
            if (!is_in_span) {
                add_ended_task(tasks.begin, numbering, details);
                ++tasks.begin;
                continue;
            }
            const Position end = span->kind == Span::Kind::kGranted
                                     ? tasks.begin + 1
                                     : std::min(span->tasks.end, tasks.end);
            tasks.begin += add_run(span->kind, {tasks.begin, end}, numbering, details);
        }
        return true;
    }

    /// A task that is in no span has ended as its last attempt has.
    void add_ended_task(Position position, const Numbering& numbering, wire::JobDetails& details) {
        const TaskId task{details.id(), position};
        wire::JobDetails::Run& run = *details.add_runs();
        run.set_position(position);
        run.set_count(1);
        wire::TaskRow& row = *run.mutable_first();
        row.set_job(task.job);
        row.set_task(numbering.number_at(position));
        if (const StoredAttempt* const success = successes_.find(task)) {
            describe_attempt(journal_, *success, row);
        } else {
            read_attempt(journal_, task, std::numeric_limits<std::uint32_t>::max(), row);
        }
        row.mutable_outcome()->clear_stderr_tail();
        if (spec_.shape().ranks() > 1) add_nodes_of_gang(task, row, run);
    }

    /// Adds the first of these tasks, and those after it that are alike. Returns their number.
    std::uint64_t add_run(Span::Kind kind, Range tasks, const Numbering& numbering,
                          wire::JobDetails& details) {
        const TaskId first{details.id(), tasks.begin};
        wire::JobDetails::Run& run = *details.add_runs();
        wire::TaskRow& row = *run.mutable_first();
        if (kind == Span::Kind::kQueued && !request_.details().whole_specs()) {
            row.set_task(numbering.number_at(first.position));
        } else {
            describe_run(first, kind == Span::Kind::kCancelled, run);
        }
        const auto hold = std::ranges::upper_bound(holds_, first.position, {}, &Range::end);
        if (row.state() == wire::WAITING && hold != holds_.end()) {
            row.set_is_held(hold->contains(first.position));
            tasks.end = std::min(tasks.end, row.is_held() ? hold->end : hold->begin);
        }
        run.set_position(tasks.begin);
        run.set_count(tasks.size());
        return tasks.size();
    }

    void describe_run(TaskId task, bool was_cancelled_waiting, wire::JobDetails::Run& run) {
        wire::TaskRow& row = *run.mutable_first() = task_row(journal_, task);
        row.mutable_outcome()->clear_stderr_tail();
        if (was_cancelled_waiting) {
            row.mutable_outcome()->Clear();
            row.mutable_outcome()->set_ended(time_of_cancellation(task));
        } else if (spec_.shape().ranks() > 1 && row.state() != wire::WAITING) {
            add_nodes_of_gang(task, row, run);
        }
    }

    double time_of_cancellation(TaskId task) {
        if (!cancellations_) {
            cancellations_.emplace();
            for (const auto [first, time] : journal_.sql().rows<Position, double>(
                     R"sql(SELECT first, time FROM events
                           WHERE id = ? AND kind = ? AND state = ? ORDER BY sequence)sql",
                     task.job, wire::Event::TASK, wire::CANCELLED))
                (*cancellations_)[first] = time;
        }
        const auto next = cancellations_->upper_bound(task.position);
        return next == cancellations_->begin() ? 0 : std::prev(next)->second;
    }

    void add_nodes_of_gang(TaskId task, const wire::TaskRow& row, wire::JobDetails::Run& run) {
        const auto stored =
            row.state() == wire::RUNNING
                ? journal_.sql().value<std::string>(
                      "SELECT gang FROM gangs WHERE job = ? AND position = ?", task.job,
                      task.position)
                : journal_.sql().value<std::string>(
                      R"sql(SELECT gang FROM attempts JOIN past_gangs USING (sequence)
                            WHERE job = ? AND position = ? AND attempt = ?)sql",
                      task.job, task.position, row.attempts());
        const auto gang = parse_stored<wire::Gang>(stored.value_or(""));
        for (const wire::Gang::Part& part : gang.parts()) {
            run.add_nodes(
                journal_.sql()
                    .value<std::string>("SELECT name FROM nodes WHERE id = ?", part.node())
                    .value_or(""));
        }
    }

    Journal& journal_;
    const wire::Request& request_;
    wire::Reply& reply_;
    SuccessFinder successes_{journal_};
    Feasibility feasibility_;
    /// This is the spec of the job at hand. It is reused, since that makes parsing much quicker.
    wire::JobSpec spec_;
    /// These are its held tasks, in rising order.
    std::vector<Range> holds_;
    /// This says when its tasks from each position on were cancelled. It is loaded on demand.
    std::optional<std::map<Position, double>> cancellations_;
    int room_ = kEntriesPerPage;
};

std::vector<Range> selected_tasks_of(JobId job, const Selection& selection) {
    if (selection.jobs.contains(job)) return {Range::everything()};
    return selection.tasks.at(job).ranges();
}

const char* query_for(const wire::Request::Details& options) {
    if (options.as_submitted()) return kEveryJob;
    return options.unfinished_only() ? kUnfinishedWithSerials : kAllWithSerials;
}

}  // namespace

void list_details(Journal& journal, const Selection& selection, const wire::Request& request,
                  wire::Reply& reply) {
    DetailsPage page(journal, request, reply);
    const char* const sql = query_for(request.details());
    for (const Range& ids :
         selection.concerned_jobs().within({request.cursor().job(), Range::everything().end})) {
        for (const DetailedJob& job : journal.sql().rows<DetailedJob>(sql, ids.begin, ids.end)) {
            if (!page.add(job, selected_tasks_of(job.id, selection))) return;
        }
    }
}

}  // namespace pilot
