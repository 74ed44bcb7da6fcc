#include "cli/target.h"

#include "bootstrap/scheduler.h"

namespace pilot {
namespace {

namespace fs = std::filesystem;

Path state_home() {
    const Environment environment = current_environment();
    if (const Path xdg = value_of(environment, "XDG_STATE_HOME"); xdg.is_absolute())
        return xdg / "pilot";
    const Path home = value_of(environment, "HOME");
    if (home.empty()) fail("HOME is not set; name a state directory with --dir or PILOT_DIR");
    return absolute_path(home) / ".local/state/pilot";
}

Path working_directory() {
    std::error_code error;
    Path logical = value_of(current_environment(), "PWD");
    if (logical.is_absolute() && fs::equivalent(logical, ".", error)) return logical;
    Path physical = fs::current_path(error);
    if (error) fail("the current directory is gone ({}); change to another", error.message());
    return physical;
}

}  // namespace

Target::Target(Options& options) {
    options.value("--dir", "DIR", "The pilot's state directory (default: $PILOT_DIR)", named_);
    options.value("--connect", "FILE", "Reach the pilot by a connection file instead",
                  connection_file_);
}

StateDirectory Target::directory() const {
    if (!connection_file_.empty())
        fail("this needs the pilot's directory; use --dir instead of --connect");
    const Environment environment = current_environment();
    StateDirectory directory{
        named().empty()
            ? state_home() / enclosing_scheduler(environment).allocation(environment).value().key
            : absolute_path(named())};
    directory.check();
    return directory;
}

Path Target::home_of_private_pilots() const {
    return named().empty() ? state_home() : directory().root;
}

std::string Target::named() const {
    return named_.empty() ? value_of(current_environment(), "PILOT_DIR") : named_;
}

Path absolute_path(const Path& path) {
    Path result = path.is_absolute() ? Path() : working_directory();
    for (const Path& part : path) {
        if (part != "." && !part.empty()) result /= part;
    }
    return result;
}

}  // namespace pilot
