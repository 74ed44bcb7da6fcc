#include "proto/submission.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <set>
#include <span>

#include "common/os/file.h"
#include "common/text.h"
#include "proto/foreign_directives.h"
#include "proto/output_paths.h"
#include "proto/parameters.h"
#include "proto/preload.h"
#include "proto/protocol.h"
#include "proto/script.h"
#include "proto/staging.h"
#include "proto/sweep_checks.h"
#include "proto/task_lines.h"

namespace pilot {
namespace {

constexpr std::uint32_t kMaxDigits = 64;
constexpr int kMaxNamedResources = 64;
constexpr std::size_t kMaxSiteBytes = 255;

bool holds(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/// Returns the code that a shell's arguments give with -c, or an empty string.
std::string_view script_in(std::span<const std::string> arguments) {
    bool has_script = false;
    bool is_value = false;
    for (const std::string& argument : arguments) {
        if (is_value) {
            is_value = false;
            continue;
        }
        if (!argument.starts_with('-') && !argument.starts_with('+'))
            return has_script ? argument : std::string_view();
        const bool is_letters = !argument.starts_with("--");
        has_script |= is_letters && holds(argument, "c");
        is_value = is_letters ? holds(argument, "o") || holds(argument, "O")
                              : argument == "--rcfile" || argument == "--init-file";
    }
    return {};
}

/// Refuses a line or a parameter in a shell's code.
void check_splicing(const wire::JobSpec& spec) {
    const std::vector<std::string> argv(spec.argv().begin(), spec.argv().end());
    // The shell may come after a wrapper, such as env or timeout.
    for (auto word = argv.begin(); word != argv.end(); ++word) {
        const std::string_view code = is_shell(*word) ? script_in({word + 1, argv.end()}) : "";
        if (spec.kind() == wire::JobSpec::EACH_LINE && names_line(code)) {
            fail(
                "{{}} in the script of `{} -c` would run each line as shell code; write "
                "\"$PILOT_LINE\" there instead, or set a variable, as with --env 'STEM={{.}}'",
                *word);
        }
        for (const BracedName& braced : braced_names(code)) {
            if (value_of_parameter(spec, braced.name, 1, ""))
                fail("{{{}}} in the script of `{} -c` would run each value as shell code; {}",
                     printable(braced.name), *word, advise_variable(braced.name));
        }
    }
}

/// Refuses placeholders that only GNU parallel knows, since every task would get the same text.
void check_foreign_placeholders(const wire::JobSpec& spec) {
    for (const std::string& word : spec.argv()) {
        // A regular expression, a shell or a format string may hold this too.
        for (const std::string_view name : {"{1}", "{2}"}) {
            const std::size_t at = word.find(name);
            if (at != std::string::npos && !holds(word, "{0}") &&
                (at == 0 || holds("/_=", word.substr(at - 1, 1))))
                fail("{} is no placeholder of pilot; {}", name,
                     spec.has_sweep() ? "a column or a parameter goes by its name"
                                      : "{} is the whole line");
        }
        for (const std::string name : {"{#}", "{%}"}) {
            if (holds(replace_all(word, "$" + name, ""), name))
                fail("{} is no placeholder of pilot; a task has $PILOT_TASK and $PILOT_WORKER",
                     name);
        }
    }
}

void check_not_a_stream(const std::string& option, const std::string& pattern) {
    const Path path = Path(pattern).lexically_normal();
    for (const std::string_view own :
         {"/dev/stdout", "/dev/stderr", "/dev/fd/", "/dev/tty", "/proc/self/"}) {
        if (path.native().starts_with(own)) {
            fail(
                "{} {} would name a stream of the worker; to join a task's streams, run it with sh "
                "-c '... 2>&1'",
                option, pattern);
        }
    }
}

void check_staged_log(const Path& log, const std::set<Path>& outputs, const Shape& shape) {
    if (log.empty() || log.is_absolute()) return;
    if (!stays_below(log.lexically_normal()))
        fail("{} leads out of the task's scratch directory, and would be lost",
             shell_quote(log.native()));
    const auto carries = [&](const Path& output) { return lies_within(log, output); };
    if (std::ranges::none_of(outputs, carries))
        fail(
            "{0} would be lost with the task's scratch directory; leave the option out and use "
            "`pilot output`, or add --stage-out {0}",
            shell_quote(log.native()));
    const bool may_span_nodes =
        shape.starts_ranks() &&
        (shape.ranks == 0 || shape.ranks > std::max(shape.ranks_per_node, 1U));
    if (may_span_nodes && std::ranges::none_of(outputs, [&](const Path& output) {
            return carries(output) && holds(output.native(), "{rank}");
        }))
        fail(
            "{} would come back from the first node alone; put {{rank}} in it and in its "
            "--stage-out",
            shell_quote(log.native()));
}

void check_staging(const wire::JobSpec& spec) {
    if (std::ranges::count(spec.stage_in(), "") + std::ranges::count(spec.stage_out(), "") > 0)
        fail("a path to stage is empty");
    for (const auto* const patterns : {&spec.stage_in(), &spec.stage_out()}) {
        for (const std::string& pattern : *patterns) {
            if (holds(pattern, "{rank}") && !holds(name_in_scratch(pattern).native(), "{rank}"))
                fail(
                    "each rank's {} would be {} in the directory that they share; give a relative "
                    "path",
                    pattern, name_in_scratch(pattern).native());
        }
    }
    std::set<Path> names;
    for (const std::string& pattern : spec.stage_out()) {
        check_not_a_stream("--stage-out", pattern);
        const bool is_new = names.insert(name_in_scratch(pattern)).second;
        if (!is_new) fail("--stage-out names {} twice", name_in_scratch(pattern).native());
    }
    check_staged_log(spec.stdout_path(), names, shape_of(spec));
    check_staged_log(spec.stderr_path(), names, shape_of(spec));
}

void check_early_signal(const wire::JobSpec& spec) {
    const wire::EarlySignal& signal = spec.early_signal();
    const bool is_sane = signal.number() > 0 && signal.number() <= SIGRTMAX &&
                         signal.lead_seconds() > 0 &&
                         signal.lead_seconds() <= to_seconds(kMaxDuration);
    if (!is_sane) fail("--signal needs a signal and a time above zero");
    if (signal.number() == SIGKILL || signal.number() == SIGSTOP)
        fail("--signal needs a signal that a task can catch");
    if (spec.time_limit_seconds() > 0 && signal.lead_seconds() >= spec.time_limit_seconds())
        fail("--signal would come before the task has started; make its time shorter than --time");
}

void check_append(const wire::JobSpec& spec) {
    if (spec.stdout_path().empty() && spec.stderr_path().empty())
        fail(
            "--append is for the files of --stdout and --stderr; stored output is kept for every "
            "attempt anyway");
    for (const Path path : {spec.stdout_path(), spec.stderr_path()}) {
        if (is_staged(spec) && !path.empty() && path.is_relative())
            fail(
                "--append cannot add to {}, since each attempt has a new scratch directory; give "
                "an absolute path",
                path.native());
    }
}

void check_tasks(const wire::Submit& submit) {
    const wire::JobSpec& spec = submit.spec();
    if (!wire::JobSpec::Kind_IsValid(spec.kind())) fail("the job is of an unknown kind");
    const std::string& lines = submit.tasks().lines();
    const std::uint64_t tasks = numbering_of(submit.tasks()).size();
    if (tasks == 0) fail("the job has no tasks");
    std::uint64_t count = 0;
    for (std::string_view rest = lines; !rest.empty(); ++count) {
        const std::string_view line = take_line(rest, spec.kind());
        if (line.size() > kMaxLineBytes && spec.kind() != wire::JobSpec::CALL)
            fail("a task's line is longer than the limit of {} bytes", kMaxLineBytes);
    }
    if (spec.has_sweep()) {
        check_sweep(submit);
    } else if (count != (spec.kind() >= wire::JobSpec::EACH_LINE ? tasks : 0)) {
        fail("the job's lines do not match its tasks");
    }
    if (lines.size() > kMaxLineFileBytes)
        fail("the job's lines are larger than the limit of {}", format_size(kMaxLineFileBytes));
    if (spec.live_input() && tasks > 1) fail("a job with live input has one task");
}

/// The kernel would cut an argument or a path short at a NUL.
void check_no_nul(std::string_view text) {
    if (text.find('\0') != std::string_view::npos) fail("'{}' holds a NUL", printable(text));
}

void check_argv(const google::protobuf::RepeatedPtrField<std::string>& argv) {
    if (argv.empty() || argv[0].empty()) fail("there is nothing to run; give a command");
    std::ranges::for_each(argv, check_no_nul);
}

void check_variables(std::string_view packed) {
    for (const std::string_view entry : split(packed, '\0')) {
        if (entry.starts_with('=') || (!entry.empty() && !holds(entry, "=")))
            fail("'{}' is not NAME=VALUE", printable(entry));
    }
}

/// The programs of an MPMD subjob must share out its ranks in order, from rank 0 on.
void check_programs(const wire::JobSpec& spec) {
    const wire::Program* previous = nullptr;
    for (const wire::Program& program : spec.programs()) {
        check_argv(program.argv());
        check_no_nul(program.directory());
        check_variables(program.overrides());
        const bool is_in_order = previous == nullptr
                                     ? program.first_rank() == 0
                                     : program.first_rank() > previous->first_rank() &&
                                           program.first_rank() < spec.shape().ranks();
        if (!is_in_order) fail("each program needs ranks of its own");
        previous = &program;
    }
}

void check_command(const wire::Submit& submit) {
    const wire::JobSpec& spec = submit.spec();
    if (spec.kind() != wire::JobSpec::SHELL_LINES) {
        check_argv(spec.argv());
    } else if (!spec.argv().empty()) {
        fail("the job needs either a command or a list of commands");
    }
    check_programs(spec);
    check_variables(spec.overrides());
    check_variables(spec.implied_variables());
    if (spec.has_memory_variable()) check_variables(spec.memory_variable().name() + "=");
    for (const std::string* const text :
         {&submit.name(), &submit.key(), &spec.directory(), &spec.directory_pattern(),
          &spec.stdout_path(), &spec.stderr_path()})
        check_no_nul(*text);
    std::ranges::for_each(spec.stage_in(), check_no_nul);
    std::ranges::for_each(spec.stage_out(), check_no_nul);

    const bool has_own_streams = is_staged(spec) || spec.has_input() || spec.live_input() ||
                                 spec.has_terminal() ||
                                 !(spec.stdout_path() + spec.stderr_path()).empty();
    if (spec.kind() == wire::JobSpec::CALL &&
        (has_own_streams || !wire::CallContext().ParseFromString(submit.environment())))
        fail("a call needs its context, and can have no files or input of its own");
}

void check_named_resources(const WireAmounts& resources) {
    if (resources.size() > kMaxNamedResources)
        fail("a task may ask for {} named resources at most", kMaxNamedResources);
    std::set<std::string_view> names;
    for (const wire::NamedAmount& resource : resources) {
        check_resource_name(resource.name());
        if (resource.amount() == 0) fail("the amount of '{}' must be above zero", resource.name());
        if (resource.amount() > kMaxWholeAmount * kUnit)
            fail("the amount of '{}' is more than the limit of {}", resource.name(),
                 format_size(kMaxWholeAmount));
        const bool is_new = names.insert(resource.name()).second;
        if (!is_new) fail("the resource '{}' is named twice", resource.name());
    }
}

void check_resources(const wire::JobSpec& spec) {
    check_named_resources(spec.shape().resources());
    const Shape shape = shape_of(spec);
    if (std::max(shape.ranks, shape.ranks_per_node) > kMaxRanks)
        fail("a subjob may have {} ranks at most", kMaxRanks);
    if (std::max<std::uint64_t>(shape.cores, shape.gpus / kUnit) > kMaxRanks)
        fail("a task may have {} cores or GPUs at most", kMaxRanks);
    if (shape.memory > kMaxSize) fail("the job's memory is out of range");
    if (spec.shape().gpu_share() > 0 && shape.gpus >= kUnit)
        fail("--gpus {}: a share never spans two cards; ask for whole cards, or for less than one",
             format_amount(shape.gpus));
    if (spec.site().size() > kMaxSiteBytes || printable(spec.site()) != spec.site())
        fail("--on needs the name of a site");
    if (is_staged(spec) && (shape.launcher || spec.live_input()))
        fail("files cannot be staged for {}, whose ranks pilot does not start",
             spec.slurm_variables() ? "a batch script" : "a --launcher");
}

void check_limits(const wire::JobSpec& spec) {
    const bool is_sane =
        spec.time_limit_seconds() >= 0 && spec.time_limit_seconds() <= to_seconds(kMaxDuration);
    if (!is_sane) fail("the job's time limit is out of range");
    if (spec.retries() > kMaxRetries) fail("a task may have {} retries at most", kMaxRetries);
    if (spec.max_fails() > kMaxTasksPerJob) fail("--max-fails may be {} at most", kMaxTasksPerJob);
    if (spec.max_running() > kMaxTasksPerJob)
        fail("--max-running may be {} at most", kMaxTasksPerJob);
    if (spec.input().size() > kMaxInputBytes)
        fail("the job's input is larger than the limit of {}", format_size(kMaxInputBytes));
    if (spec.has_script() && (std::cmp_greater_equal(spec.script().word(), spec.argv_size()) ||
                              spec.script().text().size() > kMaxScriptBytes))
        fail("the job's script is not in its command, or is larger than the limit of {}",
             format_size(kMaxScriptBytes));
    if (spec.digits() > kMaxDigits) fail("a task's number may have {} digits at most", kMaxDigits);
    if (spec.has_early_signal()) check_early_signal(spec);
    if (spec.append()) check_append(spec);
}

}  // namespace

void check_options(const wire::JobSpec& spec) {
    check_resources(spec);
    check_limits(spec);
    if (!spec.preload().empty()) check_preload(spec);
}

void check_submission(const wire::Submit& submit) {
    check_all_but_paths(submit);
    check_paths(submit);
}

void check_all_but_paths(const wire::Submit& submit) {
    check_tasks(submit);
    check_command(submit);
    check_options(submit.spec());
    const wire::JobSpec& spec = submit.spec();
    if (spec.has_sweep()) check_parameter_names(spec);
    if (spec.kind() == wire::JobSpec::EACH_LINE || spec.has_sweep()) check_splicing(spec);
    if (spec.kind() == wire::JobSpec::EACH_LINE || spec.kind() == wire::JobSpec::ARRAY)
        check_foreign_placeholders(spec);
    if (spec.has_script() && !submit.ignores_directives())
        refuse_foreign_directives(spec.script().text(),
                                  Path(spec.script().path()).filename().native(), Source::kScript);
    if (spec.shape().launcher() && !shape_of(spec).has_ranks())
        fail("--launcher needs to know how many workers to reserve; give -n or --ranks-per-node");
    const Path program = spec.argv().empty() ? Path() : Path(spec.argv(0)).stem();
    if (shape_of(spec).starts_ranks() &&
        (program == "mpirun" || program == "mpiexec" || program == "srun")) {
        fail("every rank would run {}; leave it out, or give --launcher", spec.argv(0));
    }
    if (is_staged(spec)) check_staging(spec);
    check_not_a_stream("--stdout", spec.stdout_path());
    check_not_a_stream("--stderr", spec.stderr_path());
}

std::vector<std::string> notices_on(const wire::Submit& submit) {
    constexpr std::size_t kMaxNotices = 10;
    std::vector<std::string> notices;
    if (auto notice = notice_on_shared_directory(submit)) notices.push_back(std::move(*notice));
    if (!submit.spec().has_sweep()) return notices;
    for (ScriptFault& fault : find_faults_in_code(submit.spec())) {
        if (notices.size() < kMaxNotices) notices.push_back(std::move(fault.message));
    }
    return notices;
}

}  // namespace pilot
