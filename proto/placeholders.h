// What {} and its kin stand for: see docs/tasks.md.
#pragma once

#include <vector>

#include "common/os/file.h"
#include "proto/job.pb.h"

namespace pilot {

struct TaskName {
    std::uint64_t job = 0;
    std::uint64_t number = 0;
    std::string_view line;
    std::uint32_t rank = 0;
    std::uint32_t attempt = 0;
    // Only the paths of a job that has `slurm_variables` can name the rest.
    std::uint64_t position = 0;
    std::string_view node;
    /// The node's index among those of the step.
    std::uint32_t node_index = 0;
};

// These functions replace in one pass, so a line that looks like a placeholder stays as it is.
std::string argument_for(std::string_view pattern, const wire::JobSpec& spec, const TaskName& task);
/// Fills in the value of an `--env`.
std::string variable_for(std::string_view pattern, const wire::JobSpec& spec, const TaskName& task);
/// An empty value does not make a path absolute: `{name}/log` is then `./log`.
std::string path_text_for(std::string_view pattern, const wire::JobSpec& spec,
                          const TaskName& task);
Path path_for(std::string_view pattern, const wire::JobSpec& spec, const TaskName& task);
/// Returns where the task runs, or what its staged paths are relative to.
Path directory_for(const wire::JobSpec& spec, const TaskName& task);

/// Returns the text in a form that no placeholder changes, in a job that has `slurm_variables`.
std::string literal(std::string_view text);

/// Whether the pattern holds a placeholder for the line, or for a part of the line.
bool names_line(std::string_view pattern);

/// Whether `{name}` is `{job}`, `{task}` or one of their kin in this job's paths.
bool is_task_placeholder(std::string_view name, const wire::JobSpec& spec);

/// Leaves out a format of Python's at the end, as in `temp:.2f`, `seed:03` or `name!r`.
std::string_view without_format(std::string_view text);

/// Whether a user may expect `{text}` to be filled in: it is one word, which may have hyphens and
/// such a format. Doubled braces around it stand for plain ones.
bool is_placeholder_like(std::string_view text);

struct BracedName {
    std::string_view name;
    /// All of the pattern before the opening brace.
    std::string_view before;
};

/// Returns each `{name}` that a sweep would look up, which leaves out `${name}` and `{{name}}`.
std::vector<BracedName> braced_names(std::string_view pattern);

}  // namespace pilot
