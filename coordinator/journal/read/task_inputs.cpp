#include "coordinator/journal/read/task_inputs.h"

#include "common/text.h"
#include "coordinator/journal/internal/database.h"
#include "coordinator/journal/jobs.h"
#include "proto/parameters.h"
#include "proto/placeholders.h"
#include "proto/protocol.h"
#include "proto/remote_job.h"

namespace pilot {
namespace {

bool is_list(const wire::JobSpec& spec) {
    return spec.kind() == wire::JobSpec::EACH_LINE || spec.kind() == wire::JobSpec::SHELL_LINES;
}

/// Fills in a path, and leaves `{rank}` as it is where there are ranks.
Path path_of_all_ranks(std::string_view pattern, const wire::JobSpec& spec, const TaskName& task) {
    constexpr std::string_view kRank = "{rank}";
    const auto rank = pattern.find(kRank);
    if (rank == std::string_view::npos || !shape_of(spec).starts_ranks())
        return path_for(pattern, spec, task);
    // The slash keeps the rest from being taken for the start of a path.
    const std::string rest = fmt::format("/{}", pattern.substr(rank + kRank.size()));
    return fmt::format("{}{}{}", path_text_for(pattern.substr(0, rank), spec, task), kRank,
                       path_of_all_ranks(rest, spec, task).native().substr(1));
}

}  // namespace

void TaskInputs::move_to(JobId job) {
    job_ = job;
    load_spec(journal_, job, spec_);
    tasks_per_line_ = tasks_per_line(spec_);
    lines_.reset();
    if (is_list(spec_) || !spec_.sweep().columns().empty()) lines_.emplace(journal_, job);
}

std::string_view TaskInputs::line_at(Position position) {
    return lines_ ? lines_->line_at(position / tasks_per_line_) : "";
}

void TaskInputs::add_input(Position position, wire::TaskRow& row) {
    if (is_list(spec_)) row.set_line(std::string(line_at(position)));
    for (auto& [name, value] : parameters_of(spec_, row.task(), line_at(position))) {
        wire::Label& parameter = *row.add_params();
        // A label's name must be UTF-8, which a table's header need not be.
        parameter.set_name(printable(name));
        parameter.set_value(std::move(value));
    }
}

Path TaskInputs::directory_of(Position position, std::uint32_t attempt) {
    const StoredAttempt* const success = successes_.find({job_, position});
    const auto block = journal_.sql().value<BlockId>(
        R"sql(SELECT block FROM nodes WHERE id = coalesce(?4,
                  (SELECT node FROM attempts WHERE job = ?1 AND position = ?2 AND attempt = ?3),
                  (SELECT node FROM running WHERE job = ?1 AND position = ?2)))sql",
        job_, position, attempt, success != nullptr ? std::optional(success->node) : std::nullopt);
    if (!block) return spec_.directory();
    const auto [site, is_new] = sites_.try_emplace(*block);
    if (is_new) {
        const auto stored =
            journal_.sql().value<std::string>("SELECT spec FROM blocks WHERE id = ?", *block);
        site->second = parse_stored<wire::BlockSpec>(stored.value_or("")).remote_install();
    }
    return site->second.workdir().empty() ? Path(spec_.directory())
                                          : remote_directory(spec_, site->second);
}

void TaskInputs::add_command(Position position, wire::TaskRow& row) {
    const TaskName task{.job = job_,
                        .number = row.task(),
                        .line = line_at(position),
                        .attempt = std::max(row.attempts(), 1U),
                        .position = position,
                        .node = row.node()};
    wire::TaskRow::Command& command = *row.mutable_command();
    if (spec_.kind() == wire::JobSpec::SHELL_LINES) {
        command.add_argv("bash");
        command.add_argv("-c");
        command.add_argv(std::string(task.line));
    }
    for (const std::string& word : spec_.argv()) command.add_argv(argument_for(word, spec_, task));

    Path directory = directory_of(position, row.attempts());
    if (!spec_.directory_pattern().empty())
        directory /= path_of_all_ranks(spec_.directory_pattern(), spec_, task);
    command.set_directory(directory);
    if (!spec_.stdout_path().empty())
        command.set_stdout_path(directory / path_of_all_ranks(spec_.stdout_path(), spec_, task));
    if (!spec_.stderr_path().empty())
        command.set_stderr_path(directory / path_of_all_ranks(spec_.stderr_path(), spec_, task));
}

void TaskInputs::pause(wire::Cursor& cursor) {
    if (!lines_) return;
    line_at(cursor.position());
    cursor.set_sequence(lines_->offset());
}

void TaskInputs::resume(const wire::Cursor& cursor) {
    if (lines_ && cursor.job() == job_ && cursor.sequence() > 0)
        lines_->go_to(cursor.position() / tasks_per_line_, cursor.sequence());
}

}  // namespace pilot
