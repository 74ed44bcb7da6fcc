#include "worker/recipe.h"

#include <algorithm>

#include "common/placeholders.h"
#include "common/text.h"
#include "proto/protocol.h"
#include "proto/staging.h"
#include "worker/hardware.h"
#include "worker/task_environment.h"

namespace pilot {
namespace {

void lay_over(Environment& environment, std::string_view packed) {
    for (auto& [name, value] : unpack_environment(packed)) environment[name] = std::move(value);
}

const std::string& pattern_of(const wire::JobSpec& spec, wire::Stream stream) {
    return stream == wire::STDOUT ? spec.stdout_path() : spec.stderr_path();
}

/// Whether a shell would do no more than split it at spaces and run it. A name without a slash
/// could be a built-in command or a function.
bool needs_no_shell(std::string_view line) {
    const std::string_view program = line.substr(0, line.find(' '));
    return program.find('/') != std::string_view::npos &&
           program.find_first_of("=%") == std::string_view::npos &&
           std::ranges::all_of(split(line, ' '), [](std::string_view word) {
               return word.empty() || shell_quote(word) == word;
           });
}

std::vector<std::string> words_in(std::string_view line) {
    std::vector<std::string> words;
    for (const std::string_view word : split(line, ' ')) {
        if (!word.empty()) words.emplace_back(word);
    }
    return words;
}

}  // namespace

Recipe::Recipe(const wire::JobDefinition& job, std::shared_ptr<const Environment> inherited,
               const Post& post)
    : post_(post),
      job_(job.id()),
      spec_(job.spec()),
      inherited_(std::move(inherited)),
      context_(job.context()) {
    std::error_code ignored;
    if (spec_.directory_may_be_missing() &&
        !std::filesystem::is_directory(spec_.directory(), ignored)) {
        spec_.set_directory(std::filesystem::current_path(ignored));
    }

    if (!post.index || !shape_of(spec_).is_plain()) return;

    if (spec_.kind() == wire::JobSpec::CALL) {
        interpreter_key_ = fmt::format("{} {} {}{}{}", spec_.owner(), spec_.umask(),
                                       spec_.directory(), '\0', spec_.overrides());
        for (const std::string& word : spec_.argv()) interpreter_key_.append(word).push_back('\0');
    }
    wire::Role role;
    const Cpus& cpus = post.hardware.workers.at(*post.index).cpus;
    role.mutable_cpus()->Add(cpus.begin(), cpus.end());
    const Environment environment = environment_of(role, nullptr);
    search_path_ = value_of(environment, "PATH");
    packed_environment_ = pack(environment);
    environment_ = entries_of(packed_environment_);
}

Environment Recipe::environment_of(const wire::Role& role, const wire::Program* program) const {
    Environment environment = *inherited_;
    const std::uint32_t asked = spec_.shape().cores();
    const std::string cores =
        std::to_string(asked > 0 ? asked : static_cast<std::uint32_t>(role.cpus_size()));
    environment["PWD"] = program != nullptr && !program->directory().empty() ? program->directory()
                                                                             : spec_.directory();
    if (is_staged(spec_)) environment.erase("PWD");
    environment["PILOT_DIR"] = post_.node.pilot_directory;
    if (asked > 0) environment.erase("OMP_NUM_THREADS");
    if (!post_.hardware.gpu_variables.empty()) {
        for (const std::string_view name : kGpuVariables) environment.erase(std::string(name));
        for (const std::string& name : post_.hardware.gpu_variables) environment[name] = "";
    }
    lay_over(environment, role.variables());
    lay_over(environment, spec_.overrides());
    if (program != nullptr) lay_over(environment, program->overrides());
    Environment defaults = unpack_environment(role.defaults());
    defaults["OMP_NUM_THREADS"] = cores;
    add_defaults(environment, defaults);

    environment["PILOT_NODE"] = post_.node.name;
    environment["PILOT_CORES"] = cores;
    if (post_.index) environment["PILOT_WORKER"] = std::to_string(*post_.index);
    if (spec_.has_visit()) return environment;  // a guest belongs to the task that has started it
    environment["PILOT_JOB"] = std::to_string(job_);
    for (const char* const of_each_task : {"PILOT_TASK", "PILOT_ATTEMPT", "PILOT_LINE"})
        environment.erase(of_each_task);
    return environment;
}

pid_t Recipe::start(const Run& run, Launch& launch) const {
    if (spec_.kind() == wire::JobSpec::SHELL_LINES && needs_no_shell(run.line())) {
        try {
            return start(run, words_in(run.line()), launch);
        } catch (const SpawnError&) {
            return start(run, argv_of(run), launch);  // the shell says it in its own way
        }
    }
    return start(run, argv_of(run), launch);
}

pid_t Recipe::start(const Run& run, const std::vector<std::string>& argv, Launch& launch) const {
    launch.argv = argv;
    launch.directory = directory_of(run);
    launch.has_default_signal_handling = true;
    static const bool has_yama = std::filesystem::exists("/proc/sys/kernel/yama");
    launch.debugger = has_yama ? post_.supervisor : 0;
    launch.stopped = spec_.stopped();
    launch.is_subreaper = spec_.kind() == wire::JobSpec::CALL;

    std::string packed;
    if (run.has_role()) {
        const Environment environment = environment_of(run.role(), program_of(run));
        launch.program = find_program(argv.at(0), value_of(environment, "PATH"), launch.directory);
        launch.environment = entries_of(packed = pack(environment));
    } else {
        launch.program = find_program(argv.at(0), search_path_, launch.directory);
        launch.environment.reserve(environment_.size() + 4);
        launch.environment = environment_;
    }
    const std::string task = fmt::format("PILOT_TASK={}", run.number());
    const std::string attempt = fmt::format("PILOT_ATTEMPT={}", run.id().attempt());
    const bool has_line = !run.line().empty() && spec_.kind() != wire::JobSpec::CALL;
    const std::string line = has_line ? "PILOT_LINE=" + run.line() : "";
    if (!spec_.has_visit())
        launch.environment.insert(launch.environment.end(), {task.c_str(), attempt.c_str()});
    if (has_line) launch.environment.push_back(line.c_str());
    const std::string scratch = "PWD=" + run.directory();
    if (!run.directory().empty()) launch.environment.push_back(scratch.c_str());
    return spawn(launch);
}

std::string Recipe::call_of(const Run& run) const {
    return fmt::format("{} {} {} {} {} {} {}\n", run.line().size(), context_, spec_.function_path(),
                       job_, run.number(), run.id().attempt(), run.has_role() ? "once" : "warm") +
           run.line();
}

Path Recipe::path_of(wire::Stream stream, const Run& run) const {
    const std::string& pattern = pattern_of(spec_, stream);
    if (pattern.empty()) return {};
    return Path(base_of(run)) /
           path_for(pattern, spec_, {job_, run.number(), run.line(), run.role().rank()});
}

const std::string& Recipe::directory_of(const Run& run) const {
    const wire::Program* const program = program_of(run);
    return program != nullptr && !program->directory().empty() ? program->directory()
                                                               : base_of(run);
}

const wire::Program* Recipe::program_of(const Run& run) const {
    const wire::Program* found = nullptr;
    for (const wire::Program& program : spec_.programs()) {
        if (program.first_rank() <= run.role().rank()) found = &program;
    }
    return found;
}

std::vector<std::string> Recipe::argv_of(const Run& run) const {
    if (spec_.kind() == wire::JobSpec::SHELL_LINES) return {"/bin/sh", "-c", "--", run.line()};
    const wire::Program* const program = program_of(run);
    const auto& words = program != nullptr ? program->argv() : spec_.argv();
    std::vector<std::string> argv(words.begin(), words.end());
    if (spec_.kind() == wire::JobSpec::SINGLE || spec_.kind() == wire::JobSpec::CALL) return argv;
    const std::string item =
        spec_.kind() == wire::JobSpec::EACH_LINE ? run.line() : std::to_string(run.number());
    for (std::string& argument : argv) argument = fill_in(argument, {{"{}", item}});
    return argv;
}

bool ranks_share_file(const wire::JobSpec& spec, wire::Stream stream) {
    const std::string& pattern = pattern_of(spec, stream);
    return shape_of(spec).starts_ranks() && !pattern.empty() && pattern != "/dev/null" &&
           pattern.find("{rank}") == std::string::npos;
}

}  // namespace pilot
