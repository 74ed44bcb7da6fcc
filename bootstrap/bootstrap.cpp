#include "bootstrap/bootstrap.h"

#include <sys/stat.h>
#include <unistd.h>

#include "bootstrap/setup.h"
#include "common/system.h"
#include "proto/block.pb.h"

namespace pilot {
namespace {

/// Becomes the command, so that signals for the job script reach it.
[[noreturn]] void become(const Command& command, const std::string& search_path) {
    const std::string program = find_program(command.argv.at(0), search_path, "");
    const std::string packed = pack(command.environment);
    std::vector<const char*> environment = entries_of(packed);
    std::vector<const char*> argv;
    argv.reserve(command.argv.size() + 1);
    for (const std::string& argument : command.argv) argv.push_back(argument.c_str());
    argv.push_back(nullptr);
    environment.push_back(nullptr);
    ::execve(program.c_str(), const_cast<char* const*>(argv.data()),
             const_cast<char* const*>(environment.data()));
    fail_errno("cannot run {}", program);
}

}  // namespace

void bootstrap(const BlockFiles& files) {
    wire::Briefing briefing;
    if (!briefing.mutable_options()->ParseFromString(read_file(files.options())))
        fail("{} is damaged", files.options().native());
    const wire::BlockOptions& options = briefing.options();

    const Environment environment = current_environment();
    const Scheduler& scheduler = find_scheduler(options.scheduler());
    const auto allocation = scheduler.allocation(environment);
    if (!allocation) fail("the job script was not started by {}", scheduler.name());

    const double started = unix_time();
    ::umask(options.umask());
    const EnvironmentChange change =
        run_setup({options.setup().begin(), options.setup().end()}, files.directory / "setup");
    briefing.set_variables_set(pack(change.set));
    briefing.set_variables_prepended(pack(change.prepended));
    for (const std::string& name : change.removed) briefing.add_variables_removed(name);

    // A site may need a setup line to find the scheduler's commands.
    Environment prepared = environment;
    change.apply_to(prepared);
    LocalHost host(prepared, ".");
    if (options.walltime_seconds() > 0) briefing.set_deadline(started + options.walltime_seconds());
    if (const auto left = scheduler.time_left(host, *allocation)) {
        const double deadline = unix_time() + to_seconds(*left);
        briefing.set_deadline(briefing.has_deadline() ? std::min(briefing.deadline(), deadline)
                                                      : deadline);
    }
    briefing.set_nodes(static_cast<std::uint32_t>(allocation->nodes.size()));
    briefing.set_scratch_token(random_token());
    briefing.set_world_token(random_token());
    std::filesystem::remove(files.remote_shell());
    std::filesystem::create_symlink(own_executable(), files.remote_shell());
    write_private_file(files.briefing(), briefing.SerializeAsString());

    const Command agent{.argv = {own_executable(), "agent", files.directory},
                        .environment = environment};
    become(scheduler.launcher(*allocation, agent), value_of(prepared, "PATH"));
}

}  // namespace pilot
