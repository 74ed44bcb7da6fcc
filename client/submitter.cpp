#include "client/submitter.h"

#include "common/os/environment.h"
#include "common/os/spawn.h"
#include "common/os/system.h"
#include "common/text.h"

namespace pilot {
namespace {

namespace fs = std::filesystem;

Path working_directory() {
    std::error_code error;
    Path logical = value_of(current_environment(), "PWD");
    if (logical.is_absolute() && fs::equivalent(logical, ".", error)) return logical;
    Path physical = fs::current_path(error);
    if (error) fail("the current directory is gone ({}); change to another", error.message());
    return physical;
}

}  // namespace

Path state_home() {
    const Environment environment = current_environment();
    if (const Path xdg = value_of(environment, "XDG_STATE_HOME"); xdg.is_absolute())
        return xdg / "pilot";
    const Path home = value_of(environment, "HOME");
    if (home.empty()) fail("HOME is not set; name a state directory with --dir or PILOT_DIR");
    return absolute_path(home) / ".local/state/pilot";
}

Path absolute_path(const Path& path) {
    Path result = path.is_absolute() ? Path() : working_directory();
    for (const Path& part : path) {
        if (part != "." && !part.empty()) result /= part;
    }
    return result;
}

void name_caller(wire::Request& request, const Path& pilot_directory) {
    const Environment environment = current_environment();
    wire::Request::Caller& caller = *request.mutable_caller();
    if (pilot_directory.empty() || pilot_directory != value_of(environment, "PILOT_DIR")) return;
    caller.set_job(parse_number<std::uint64_t>(value_of(environment, "PILOT_JOB")).value_or(0));
    caller.set_task(parse_number<std::uint64_t>(value_of(environment, "PILOT_TASK")).value_or(0));
}

void describe_submitter(wire::Submit& submit, const Path& directory) {
    wire::JobSpec& spec = *submit.mutable_spec();
    if (directory.native().find('{') == std::string::npos) {
        spec.set_directory(absolute_path(directory));
        spec.set_named_directory(directory);
    } else {
        spec.set_directory(absolute_path(""));
        spec.set_directory_pattern(directory);
    }
    spec.set_umask(current_umask());
    for (const auto& [resource, values] : limits_of_children()) {
        wire::ResourceLimit& limit = *spec.add_limits();
        limit.set_resource(resource);
        limit.set_soft(values.rlim_cur);
    }
    submit.set_environment(pack(current_environment()));
    submit.set_token(random_token() + random_token());
}

}  // namespace pilot
