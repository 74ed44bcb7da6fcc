#include "worker/recipe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/placeholders.h"
#include "worker/task_environment.h"

namespace pilot {
namespace {

using Run = wire::ToWorker::Run;

Fd open_input(const std::string& content) {
    Fd file(::memfd_create("stdin", MFD_CLOEXEC));
    if (!file) fail_errno("cannot make the task's input");
    write_all(file.get(), content, "the task's input");
    ::lseek(file.get(), 0, SEEK_SET);
    return file;
}

Fd open_output(const Path& path) {
    std::error_code ignored;  // opening the file says it better
    std::filesystem::create_directories(path.parent_path(), ignored);
    // A pipe without a reader must not hold up the worker.
    Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_NOCTTY, 0666);
    ::fcntl(file.get(), F_SETFL, 0);
    return file;
}

}  // namespace

Recipe::Recipe(const wire::JobDefinition& job, const Seat& seat)
    : job_(job.id()), spec_(job.spec()) {
    Environment environment = inherited_environment(unpack_environment(job.environment()),
                                                    current_environment(), seat.node.setup);
    environment["PWD"] = spec_.directory();
    environment["PILOT_DIR"] = seat.node.pilot_directory;
    for (auto& [name, value] : unpack_environment(spec_.overrides()))
        environment[name] = std::move(value);
    environment["PILOT_JOB"] = std::to_string(job_);
    environment["PILOT_NODE"] = seat.node.name;
    environment["PILOT_WORKER"] = std::to_string(seat.index);
    environment["PILOT_CORES"] = std::to_string(seat.cores);
    for (const char* const of_each_task : {"PILOT_TASK", "PILOT_ATTEMPT", "PILOT_LINE"})
        environment.erase(of_each_task);

    search_path_ = value_of(environment, "PATH");
    packed_environment_ = pack(environment);
    environment_ = entries_of(packed_environment_);
    ::umask(spec_.umask());
}

pid_t Recipe::start(const Run& run, std::array<int, 3> stdio) const try {
    const std::vector<std::string> argv = argv_of(run);
    const std::string task = fmt::format("PILOT_TASK={}", run.number());
    const std::string attempt = fmt::format("PILOT_ATTEMPT={}", run.id().attempt());
    const std::string line = "PILOT_LINE=" + run.line();
    Launch launch{.program = find_program(argv.at(0), search_path_, spec_.directory()),
                  .argv = argv,
                  .environment = environment_,
                  .directory = spec_.directory(),
                  .stdio = stdio,
                  .has_default_signal_handling = true};
    launch.environment.insert(launch.environment.end(), {task.c_str(), attempt.c_str()});
    if (!run.line().empty()) launch.environment.push_back(line.c_str());

    std::array<Fd, 3> files;
    const Path out = path_of(wire::STDOUT, run);
    const Path err = path_of(wire::STDERR, run);
    if (!out.empty() || !err.empty()) check_directory(spec_.directory());  // or it would be created
    if (spec_.has_input()) files[0] = open_input(spec_.input());
    if (!out.empty()) files[1] = open_output(out);
    if (!err.empty())
        files[2] = err == out ? Fd(::fcntl(files[1].get(), F_DUPFD_CLOEXEC, 0)) : open_output(err);
    for (std::size_t stream = 0; stream < files.size(); ++stream) {
        if (files.at(stream)) launch.stdio.at(stream) = files.at(stream).get();
    }
    return spawn(launch);
} catch (const SpawnError&) {
    throw;
} catch (const Error& error) {
    throw SpawnError(SpawnError::kCannotRun, error.what());
}

Path Recipe::path_of(wire::Stream stream, const Run& run) const {
    const std::string& pattern = stream == wire::STDOUT ? spec_.stdout_path() : spec_.stderr_path();
    if (pattern.empty()) return {};
    const std::string number = std::to_string(run.number());
    const std::string& item = spec_.kind() == wire::JobSpec::EACH_LINE ? run.line() : number;
    const std::string path = fill_in(
        pattern,
        {{"{}", item}, {"{job}", std::to_string(job_)}, {"{task}", number}, {"{rank}", "0"}});
    return Path(spec_.directory()) / path;
}

std::vector<std::string> Recipe::argv_of(const Run& run) const {
    if (spec_.kind() == wire::JobSpec::SHELL_LINES) return {"/bin/sh", "-c", "--", run.line()};
    std::vector<std::string> argv(spec_.argv().begin(), spec_.argv().end());
    if (spec_.kind() == wire::JobSpec::SINGLE) return argv;
    const std::string item =
        spec_.kind() == wire::JobSpec::EACH_LINE ? run.line() : std::to_string(run.number());
    for (std::string& argument : argv) argument = fill_in(argument, {{"{}", item}});
    return argv;
}

}  // namespace pilot
