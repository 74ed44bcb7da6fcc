#include "worker/task/command_template.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/model/login_shells.h"
#include "common/model/task_environment.h"
#include "common/model/task_gpus.h"
#include "common/text.h"
#include "proto/parameters.h"
#include "proto/protocol.h"
#include "proto/staging.h"
#include "worker/mpi/variables.h"
#include "worker/staging/values.h"

namespace pilot {
namespace {

void lay_over(Environment& environment, std::string_view packed) {
    for (auto& [name, value] : unpack_environment(packed)) environment[name] = std::move(value);
}

/// A task that submits a job does not hand its own parameters on.
void remove_parameters(Environment& environment) {
    std::erase_if(environment, [](const auto& variable) {
        return variable.first.starts_with(kParameterPrefix);
    });
}

/// Asking bash what it would do costs as much as running this many lines in it.
constexpr int kLinesBeforeAsking = 2;

std::vector<ResourceLimit> limits_for(const wire::JobSpec& spec, const Setup& setup) {
    std::vector<ResourceLimit> changed;
    // A worker has its limits from the start, and never changes them.
    static const std::vector<ResourceLimit> ours = limits_of_children();
    for (const auto [resource, values] : ours) {
        const auto asked =
            std::ranges::find(spec.limits(), resource, &wire::ResourceLimit::resource);
        if (asked == spec.limits().end() || setup.limited.contains(resource)) continue;
        const rlim_t soft = std::min<rlim_t>(asked->soft(), values.rlim_max);
        if (soft > values.rlim_cur || (soft < values.rlim_cur && !asked->only_raises()))
            changed.push_back({resource, {soft, values.rlim_max}});
    }
    return changed;
}

/// Other tasks do without pilot's BASH_ENV, which slows the start of each bash.
bool may_call_a_launcher(const wire::JobSpec& spec) {
    const auto is_named = [&](std::string_view launcher) {
        return spec.script().text().find(launcher) != std::string::npos;
    };
    const wire::Shape& shape = spec.shape();
    return shape.launcher() || (shape.cores() > 1 && !shape_of(spec).has_ranks()) ||
           is_named("srun") || std::ranges::any_of(kMpiLaunchers, is_named);
}

}  // namespace

CommandTemplate::CommandTemplate(const wire::JobDefinition& job, const Environment& inherited,
                                 const WorkerConfig& config)
    : config_(config),
      job_(job.id()),
      is_step_(job.is_step()),
      spec_(job.spec()),
      inherited_(inherited),
      context_(job.context()),
      limits_(limits_for(spec_, config.node.setup)) {
    std::error_code ignored;
    if (spec_.directory_may_be_missing() &&
        !std::filesystem::is_directory(spec_.directory(), ignored)) {
        spec_.set_directory(std::filesystem::current_path(ignored));
    }

    const bool is_call = spec_.kind() == wire::JobSpec::CALL;
    has_one_environment_ =
        !is_staged(spec_) && spec_.directory_pattern().empty() &&
        (spec_.implied_variables() + spec_.overrides()).find('{') == std::string::npos;
    if (is_call && config.index && !shape_of(spec_).has_ranks() && !spec_.shape().launcher()) {
        interpreter_key_ =
            fmt::format("{} {} {} {}{}{}", spec_.owner(), spec_.umask(), spec_.shape().cores(),
                        directory_for(spec_, {}).native(), '\0', spec_.overrides());
        for (const std::string& word : spec_.argv()) interpreter_key_.append(word).push_back('\0');
    }
}

std::string CommandTemplate::interpreter_key(const Run& run) const {
    if (!keeps_interpreter()) return {};
    return fmt::format("{} {} {}", cores_of(run), fmt::join(run.binding().gpus(), ","),
                       interpreter_key_);
}

std::uint32_t CommandTemplate::cores_of(const Run& run) const {
    if (spec_.shape().cores() > 0) return spec_.shape().cores();
    return run.has_binding() ? run.binding().cores()
                             : config_.hardware.workers.at(config_.index.value()).cores;
}

Environment CommandTemplate::environment_of(const Run& run, Starter starter) const {
    Environment environment = inherited_;
    if (!is_step_) remove_parameters(environment);
    const wire::ProcessSetup& setup = run.setup();
    const std::uint32_t cores = cores_of(run);
    environment["PWD"] = directory_of(run);
    environment["PILOT_DIR"] = config_.node.pilot_directory;
    if (spec_.shape().cores() > 0) environment.erase("OMP_NUM_THREADS");
    if (!config_.hardware.gpu_variables.empty()) {
        for (const std::string_view name : kGpuVariables) environment.erase(std::string(name));
        for (const std::string& name : config_.hardware.gpu_variables) environment[name] = "";
    }
    Environment defaults = cap_threads(environment, cores);
    defaults.merge(unpack_environment(setup.defaults()));
    lay_over(environment, run.binding().variables());
    lay_over(environment, setup.variables());
    environment.erase(kGivenGpusVariable);
    if (!config_.hardware.gpu_variables.empty())
        environment[kGivenGpusVariable] = environment.at(config_.hardware.gpu_variables.front());
    const wire::Program* const program = program_of(run);
    for (const std::string& overrides : {spec_.implied_variables(), spec_.overrides(),
                                         program != nullptr ? program->overrides() : ""}) {
        for (const auto& [name, pattern] : unpack_environment(overrides))
            environment[name] = variable_for(pattern, spec_, name_of(run));
    }
    if (job_ != 0) confine_launchers(environment, defaults);
    add_defaults(environment, defaults);
    if (starter == Starter::kInPlaceOfBash) prelude_.value().variables.apply_to(environment);

    environment["PILOT_NODE"] = config_.node.name;
    environment["PILOT_CORES"] = std::to_string(cores);
    if (config_.index) environment["PILOT_WORKER"] = std::to_string(*config_.index);
    if (job_ == 0) return environment;
    if (spec_.kind() == wire::JobSpec::CALL) describe_values(config_.node, environment);
    environment[kLendVariable] = config_.lending_address;
    environment["PILOT_JOB"] = std::to_string(job_);
    for (const char* const of_each_task : {"PILOT_TASK", "PILOT_ATTEMPT"})
        environment.erase(of_each_task);
    if (!is_step_) environment.erase("PILOT_LINE");
    for (const std::string_view name : parameter_names(spec_))
        environment.erase(variable_of_parameter(name));
    return environment;
}

void CommandTemplate::confine_launchers(Environment& environment, Environment& defaults) const {
    const TaskCommands& commands = config_.node.commands;
    // A search path cannot name a folder with a colon.
    if (commands.directory.native().find(':') == std::string::npos) {
        std::string given = value_of(environment, "PATH");
        if (given.empty()) given = kDefaultSearchPath;
        // A real mpirun must find itself, and not the command that has started it.
        const bool is_real_mpirun = is_step_ && spec_.shape().launcher() && !spec_.has_terminal();
        std::vector<std::string> folders{given};
        if (spec_.slurm_variables()) folders.insert(folders.begin(), commands.slurm());
        folders.insert(is_real_mpirun ? folders.end() : folders.begin(), commands.launchers());
        environment["PATH"] = join(folders, ":");
        if (spec_.slurm_variables() && !is_real_mpirun) {
            use_bash_env(environment, {commands.launchers(), commands.slurm()});
        } else if (!is_step_ && may_call_a_launcher(spec_)) {
            use_bash_env(environment, {commands.launchers()});
        }
    }
    defaults.merge(single_node_launcher_defaults());
    if (environment.contains("PBS_NODEFILE") && environment.contains("PILOT_HOSTFILE"))
        environment["PBS_NODEFILE"] = environment.at("PILOT_HOSTFILE");
    environment[kRealSrunBar] =
        "this is a task of pilot, whose own srun is first in PATH; call srun without a path";
}

pid_t CommandTemplate::start(const Run& run, Launch& launch, std::optional<SubmittedScript>& script,
                             const Spawner& spawner) const {
    launch.directory = directory_of(run);
    if (spec_.kind() == wire::JobSpec::SHELL_LINES) return start_line(run, launch);
    const wire::Program* const program = program_of(run);
    std::vector<std::string> argv;
    for (const std::string& word : program != nullptr ? program->argv() : spec_.argv())
        argv.push_back(argument_for(word, spec_, name_of(run)));
    if (spec_.has_script() && program == nullptr) {
        script.emplace(spec_.script(), argv, launch.directory);
        try {
            return start(run, argv, Starter::kWorker, launch, spawner);
        } catch (const SpawnError& error) {
            // Someone may have begun to rewrite the file since it was compared with the text.
            if (!error.is_file_busy() && !script->may_have_misread(true)) throw;
            script->switch_to_copy(argv, launch.directory);
        }
    }
    return start(run, std::move(argv), Starter::kWorker, launch, spawner);
}

pid_t CommandTemplate::start_line(const Run& run, Launch& launch) const {
    std::vector<std::string> words = plain_words(run.line());
    try {
        if (!words.empty() && can_do_without_bash(run, words.front()))
            return start(run, std::move(words), Starter::kInPlaceOfBash, launch);
    } catch (const SpawnError&) {  // NOLINT(bugprone-empty-catch)
        // Bash deals with it in its own way.
    }
    if (bash_.empty()) bash_ = find_bash(value_of(environment_of(run), "PATH"));
    return start(run, bash_command(bash_, run.line()), Starter::kWorker, launch);
}

bool CommandTemplate::can_do_without_bash(const Run& run, const std::string& program) const {
    // A debugger, and the check for MPI, need the program itself to be the first process.
    const int lines_before = run.setup().has_rank() || spec_.stopped() ? 0 : kLinesBeforeAsking;
    if (plain_lines_ == lines_before)
        prelude_ = BashPrelude::ask(environment_of(run), directory_of(run));
    if (plain_lines_ <= lines_before) ++plain_lines_;
    return prelude_ && !prelude_->own_commands.contains(program);
}

pid_t CommandTemplate::start(const Run& run, std::vector<std::string> argv, Starter starter,
                             Launch& launch, const Spawner& spawner) const {
    launch.argv = argv;
    launch.limits = limits_;
    launch.may_be_script = starter == Starter::kWorker;
    launch.has_default_signal_handling = true;
    static const bool has_yama = std::filesystem::exists("/proc/sys/kernel/yama");
    launch.debugger = has_yama ? config_.supervisor : 0;
    launch.stopped = spec_.stopped();
    launch.is_subreaper = spec_.kind() == wire::JobSpec::CALL;

    std::optional<Packed> own;
    const std::tuple key(starter, run.binding().cores(), run.binding().variables());
    if (run.has_setup() || !has_one_environment_) {
        own.emplace(environment_of(run, starter));
    } else if (!environments_.contains(key)) {
        environments_.emplace(key, environment_of(run, starter));
    }
    const Packed& environment = own ? *own : environments_.at(key);
    launch.program = find_program(argv.at(0), environment.search_path, launch.directory);
    launch.environment.reserve(environment.entries.size() + 4);
    launch.environment = environment.entries;
    const std::string task = fmt::format("PILOT_TASK={}", run.number());
    const std::string attempt = fmt::format("PILOT_ATTEMPT={}", run.id().attempt());
    const bool has_line =
        !run.line().empty() && spec_.kind() != wire::JobSpec::CALL && !spec_.has_sweep();
    const std::string line = has_line ? "PILOT_LINE=" + run.line() : "";
    if (job_ != 0)
        launch.environment.insert(launch.environment.end(), {task.c_str(), attempt.c_str()});
    if (has_line) launch.environment.push_back(line.c_str());
    auto parameters = parameters_of(spec_, run.number(), run.line());
    for (auto& [name, value] : parameters) {
        value = fmt::format("{}={}", variable_of_parameter(name), value);
        launch.environment.push_back(value.c_str());
    }
    const std::string program = starter == Starter::kInPlaceOfBash ? "_=" + launch.program : "";
    if (!program.empty()) launch.environment.push_back(program.c_str());
    return spawner(launch);
}

std::string CommandTemplate::call_of(const Run& run) const {
    return fmt::format("{} {} {} {} {} {} {}\n", run.line().size(), context_, spec_.function_path(),
                       job_, run.number(), run.id().attempt(),
                       keeps_interpreter() ? "warm" : "once") +
           run.line();
}

Path CommandTemplate::path_of(wire::Stream stream, const Run& run) const {
    const std::string& pattern = output_pattern_of(spec_, stream);
    if (pattern.empty()) return {};
    return Path(base_of(run)) / path_for(pattern, spec_, name_of(run));
}

TaskName CommandTemplate::name_of(const Run& run) const {
    return {.job = job_,
            .number = run.number(),
            .line = run.line(),
            .rank = run.setup().rank(),
            .attempt = run.id().attempt(),
            .position = run.id().position(),
            .node = config_.node.name};
}

std::string CommandTemplate::base_of(const Run& run) const {
    if (!run.directory().empty()) return run.directory();
    return spec_.directory_pattern().empty() ? spec_.directory()
                                             : directory_for(spec_, name_of(run)).native();
}

void CommandTemplate::make_directory(const Run& run) const {
    if (!spec_.has_sweep() || spec_.directory_pattern().empty()) return;
    std::error_code ignored;  // entering the directory says it better
    std::filesystem::create_directories(base_of(run), ignored);
}

std::string CommandTemplate::directory_of(const Run& run) const {
    const wire::Program* const program = program_of(run);
    return program != nullptr && !program->directory().empty() ? program->directory()
                                                               : base_of(run);
}

const wire::Program* CommandTemplate::program_of(const Run& run) const {
    const wire::Program* found = nullptr;
    for (const wire::Program& program : spec_.programs()) {
        if (program.first_rank() <= run.setup().rank()) found = &program;
    }
    return found;
}

}  // namespace pilot
