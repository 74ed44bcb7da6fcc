#include "client/submitter.h"

#include "common/environment.h"
#include "common/system.h"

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

void describe_submitter(wire::Submit& submit, const Path& directory) {
    submit.mutable_spec()->set_directory(absolute_path(directory));
    submit.mutable_spec()->set_umask(current_umask());
    submit.set_environment(pack(current_environment()));
    submit.set_token(random_token() + random_token());
}

}  // namespace pilot
